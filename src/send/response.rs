//! Keeps what matters of a response.

use std::time::{Duration, SystemTime};

use encoding_rs::Encoding;
use http::{HeaderMap, StatusCode, header};
use mime::Mime;
use tokio::time::{Instant, timeout_at};

use super::retry_after;

const KEPT_BYTES: usize = 4 * 1024;
const KEPT_OF_A_SUCCESS: usize = 1024;
const HEADER_BYTES: usize = 2 * 1024;
// A connection is reused only if its body was read to the end, which is worth this much.
const DRAINED_BYTES: usize = 64 * 1024;

/// What the receiver answered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Any 2xx means delivered.
    pub status: StatusCode,
    /// The wait that a failed response asks for, in `Retry-After` or one of its like.
    pub retry_after: Option<Duration>,
    /// The `Location` of a redirect.
    pub location: Option<String>,
    /// Those that fit in 2 KiB, but for cookies and credentials. Each is a line: `name: value`.
    pub headers: Vec<u8>,
    /// The first 4 KiB of a failed response or 1 KiB of a success, as UTF-8 if it names its charset.
    pub body: Vec<u8>,
}

impl Response {
    pub(super) fn new(status: StatusCode, headers: &HeaderMap) -> Self {
        let retry_after = retry_after::of(status, headers, SystemTime::now());
        let location = headers.get(header::LOCATION).filter(|_| status.is_redirection());
        let location = location.and_then(|it| it.to_str().ok()).map(Into::into);
        Self { status, retry_after, location, headers: as_lines(headers), body: Vec::new() }
    }

    pub(super) async fn read(
        &mut self,
        incoming: &mut reqwest::Response,
        deadline: Instant,
        is_wanted: bool,
    ) {
        let keep = match self.status.is_success() {
            true if is_wanted => DRAINED_BYTES,
            true => KEPT_OF_A_SUCCESS,
            false => KEPT_BYTES,
        };
        let mut read = 0;
        while read <= DRAINED_BYTES
            && let Ok(Ok(Some(chunk))) = timeout_at(deadline, incoming.chunk()).await
        {
            read += chunk.len();
            self.body.extend(chunk.iter().take(keep - self.body.len()));
        }
        if !self.body.is_empty()
            && let Some(encoding) = declared_encoding(incoming.headers())
        {
            let text = encoding.decode(&self.body).0;
            self.body = text[..text.floor_char_boundary(keep)].into();
        }
    }
}

fn as_lines(headers: &HeaderMap) -> Vec<u8> {
    let mut lines = Vec::with_capacity(48 * headers.len().min(16));
    for (name, value) in headers {
        let line = [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\n"];
        let is_secret = ["cookie", "authorization"].iter().any(|it| name.as_str().contains(it));
        if !is_secret && lines.len() + line.iter().map(|it| it.len()).sum::<usize>() <= HEADER_BYTES
        {
            line.iter().for_each(|part| lines.extend_from_slice(part));
        }
    }
    lines
}

fn declared_encoding(headers: &HeaderMap) -> Option<&'static Encoding> {
    let content_type: Mime = headers.get(header::CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
    Encoding::for_label(content_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}
