//! Takes an endpoint's credentials out of a response, since some receivers echo the request.

use foldhash::HashSet;

use crate::model::audit::HIDDEN;

/// Any run of this many bytes from a credential is hidden. So one is found even where the response
/// has escaped some of its characters, or was cut off in the middle of it.
const RUN: usize = size_of::<u64>();
/// A value shorter than this is too likely to be there by chance, and too weak to guard anything.
const SHORTEST: usize = 4;

pub struct Redactor {
    /// For each length of run that there is, those runs.
    runs: Vec<(usize, HashSet<u64>)>,
    /// For each byte value, whether any credential holds it. Other bytes need no look-up in `runs`.
    is_used: [bool; 256],
}

/// Each run of a length as a number, in order.
fn runs(bytes: &[u8], length: usize) -> impl Iterator<Item = u64> {
    let shifted = bytes.iter().scan(0, move |run: &mut u64, byte| {
        *run = *run << 8 | u64::from(*byte);
        Some(*run << (8 * (RUN - length)))
    });
    shifted.skip(length - 1)
}

impl Redactor {
    pub fn new(credentials: &[Vec<u8>]) -> Self {
        let of_length = |length: usize| {
            let fitting = credentials.iter().filter(|it| it.len().min(RUN) == length);
            (length, fitting.flat_map(|it| runs(it, length)).collect::<HashSet<_>>())
        };
        let mut is_used = [false; 256];
        credentials.iter().flatten().for_each(|byte| is_used[usize::from(*byte)] = true);
        Self {
            is_used,
            runs: (SHORTEST..=RUN).map(of_length).filter(|(_, runs)| !runs.is_empty()).collect(),
        }
    }

    /// Where the runs begin that have only bytes of credentials.
    fn suspects(&self, response: &[u8], length: usize) -> impl Iterator<Item = usize> {
        let mut streak = 0;
        response.iter().enumerate().filter_map(move |(at, byte)| {
            streak = (streak + 1) * usize::from(self.is_used[usize::from(*byte)]);
            (streak >= length).then(|| at + 1 - length)
        })
    }

    pub fn redact(&self, response: Vec<u8>) -> Vec<u8> {
        let mut is_secret = Vec::new();
        for (length, secret) in &self.runs {
            for at in self.suspects(&response, *length) {
                if !runs(&response[at..], *length).next().is_some_and(|run| secret.contains(&run)) {
                    continue;
                }
                is_secret.resize(response.len(), false);
                is_secret[at..at + length].fill(true);
            }
        }
        if is_secret.is_empty() {
            return response;
        }
        let (mut redacted, mut at) = (Vec::with_capacity(response.len()), 0);
        for stretch in is_secret.chunk_by(|a, b| a == b) {
            redacted.extend(if stretch[0] {
                HIDDEN.as_bytes()
            } else {
                &response[at..at + stretch.len()]
            });
            at += stretch.len();
        }
        redacted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(response: &[u8], credentials: &[Vec<u8>]) -> Vec<u8> {
        Redactor::new(credentials).redact(response.into())
    }

    #[test]
    fn a_credential_is_hidden_whole_escaped_or_cut_off() {
        let credentials = ["0123456789/abcdefghij", "pin42", "1"].map(Vec::from);
        for (response, redacted) in [
            ("key 0123456789/abcdefghij, pin42.", "key [hidden], [hidden]."),
            (r#""0123456789\/abcdefghij""#, r#""[hidden]\[hidden]""#),
            ("key=0123456789%2Fabcdefgh", "key=[hidden]%2F[hidden]"),
            ("pin42", "[hidden]"),
            ("24nip 98765432", "24nip 98765432"),
            ("error 1", "error 1"),
        ] {
            assert_eq!(redact(response.as_bytes(), &credentials), redacted.as_bytes());
        }
    }
}
