//! A response's headers as they are stored. Every delivery has them, and most of their text is the same
//! everywhere, so each common piece becomes one byte. No header can hold those bytes.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// The byte of the first piece. Tab and line feed lie below it, and the last piece's is below the space.
const FIRST: u8 = 11;
/// Their order is part of the stored format.
const PIECES: [&str; 21] = [
    "access-control-allow-origin: ",
    "alt-svc: ",
    "application/json",
    "cache-control: ",
    "cf-ray: ",
    "connection: keep-alive\n",
    "content-length: ",
    "content-type: ",
    "; charset=utf-8\n",
    "date: ",
    " GMT\n",
    "etag: ",
    "keep-alive: timeout=",
    "server: ",
    "strict-transport-security: max-age=",
    "transfer-encoding: chunked\n",
    "vary: ",
    "x-content-type-options: nosniff\n",
    "x-frame-options: ",
    "x-powered-by: ",
    "x-request-id: ",
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(PIECES);
    finder.expect("the pieces are few and short")
});

pub fn pack(lines: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(lines.len());
    FINDER.replace_all_with_bytes(lines, &mut packed, |found, _, packed| {
        packed.push(FIRST + found.pattern().as_usize() as u8);
        true
    });
    packed
}

pub fn unpack(packed: &[u8]) -> Vec<u8> {
    let piece = |byte: &u8| PIECES.get(usize::from(byte.checked_sub(FIRST)?));
    let parts = packed
        .iter()
        .flat_map(|byte| piece(byte).map_or(std::slice::from_ref(byte), |it| it.as_bytes()));
    parts.copied().collect()
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    #[test]
    fn common_pieces_take_a_byte_and_come_back() {
        assert_eq!(pack(b"server: a\tb\nconnection: keep-alive\n"), b"\x18a\tb\n\x10");
        let lines = [PIECES.concat().as_bytes(), b"x: \xff date:"].concat();
        assert_eq!((pack(&lines).len(), unpack(&pack(&lines))), (PIECES.len() + 10, lines));
    }

    #[test]
    fn no_header_can_hold_a_pieces_byte() {
        assert!(
            pack(PIECES.concat().as_bytes())
                .iter()
                .all(|it| HeaderValue::from_bytes(&[*it]).is_err())
        );
    }
}
