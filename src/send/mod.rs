//! Sends webhooks without a server: [`Request`] once, or [`Sender`] with retries.

mod failure;
mod sender;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
pub use reqwest::Url;
use tokio::time::{Instant, timeout_at};

pub use self::{
    failure::{Failure, FailureKind},
    sender::{Attempt, Delivery, Sender},
};
use crate::{EVENT_HEADER, ID_HEADER, SIGNATURE_HEADER, Secret, TIMESTAMP_HEADER};

const USER_AGENT: &str = concat!("hooklane/", env!("CARGO_PKG_VERSION"));
// Node closes idle connections after five seconds; let go before it does.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// `Duration::MAX` would overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(365 * 24);
const KEPT_BYTES: usize = 4 * 1024;
// A connection is reused only if its body was read to the end, which is worth this much.
const DRAINED_BYTES: usize = 64 * 1024;
const SUCCESS_BODY_WAIT: Duration = Duration::from_millis(100);
const FAILURE_BODY_WAIT: Duration = Duration::from_secs(1);

/// A client set up for webhooks: it follows no redirect and ignores `HTTP_PROXY`.
pub fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .pool_idle_timeout(IDLE_TIMEOUT)
}

/// A webhook, ready to be signed and sent.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    /// Where it goes.
    pub url: &'a Url,
    /// The `webhook-id`.
    pub id: &'a str,
    /// The `webhook-event`. Empty leaves the header out.
    pub event_type: &'a str,
    /// The `webhook-timestamp`, in Unix seconds.
    pub timestamp: i64,
    /// Each of these signs.
    pub secrets: &'a [Secret],
    /// The `content-type`.
    pub content_type: &'static str,
    /// Further headers. They can replace `user-agent`, and none of the above.
    pub headers: HeaderMap,
    /// The exact bytes that are signed and sent.
    pub body: Bytes,
}

/// What the receiver answered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Any 2xx means delivered.
    pub status: StatusCode,
    /// The wait that a valid `Retry-After` asks for.
    pub retry_after: Option<Duration>,
    /// The `Location` of a redirect.
    pub location: Option<String>,
    /// The first 4 KiB of a failed response.
    pub body: Vec<u8>,
}

impl Request<'_> {
    /// Signs and posts, once. `timeout` bounds all of it, from the look-up to the response's body.
    pub async fn send(
        &self,
        client: &reqwest::Client,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let headers = self.signed_headers().map_err(|error| Failure::of(&error))?;
        let request = client.post(self.url.clone()).headers(headers).body(self.body.clone());

        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| Failure::timeout())?
            .map_err(|error| Failure::of(&error.without_url()))?;
        Ok(Response::read(response, deadline).await)
    }

    fn signed_headers(&self) -> Result<HeaderMap, header::InvalidHeaderValue> {
        let sign = |secret: &Secret| secret.sign(self.id, self.timestamp, &self.body);
        let signatures: Vec<String> = self.secrets.iter().map(sign).collect();

        let mut headers = self.headers.clone();
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.content_type));
        headers.insert(ID_HEADER, self.id.try_into()?);
        headers.insert(TIMESTAMP_HEADER, self.timestamp.into());
        headers.insert(SIGNATURE_HEADER, signatures.join(" ").try_into()?);
        match self.event_type {
            "" => headers.remove(EVENT_HEADER),
            event_type => headers.insert(EVENT_HEADER, event_type.try_into()?),
        };
        Ok(headers)
    }
}

impl Response {
    async fn read(mut response: reqwest::Response, deadline: Instant) -> Self {
        let status = response.status();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let retry_after =
            header(header::RETRY_AFTER).and_then(|value| retry_after(value, SystemTime::now()));
        let location = header(header::LOCATION).filter(|_| status.is_redirection()).map(Into::into);

        let (keep, wait) = match status.is_success() {
            true => (0, SUCCESS_BODY_WAIT),
            false => (KEPT_BYTES, FAILURE_BODY_WAIT),
        };
        let (mut body, mut read) = (Vec::new(), 0);
        // The status has decided the outcome, so a body that breaks off or stalls changes nothing.
        let _ = timeout_at(deadline.min(Instant::now() + wait), async {
            while read <= DRAINED_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                read += chunk.len();
                body.extend(chunk.iter().take(keep - body.len()));
            }
        })
        .await;
        Self { status, retry_after, location, body }
    }
}

fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    if !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(value.parse().unwrap_or(u64::MAX)));
    }
    httpdate::parse_http_date(value).ok()?.duration_since(now).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let seconds = |value| retry_after(value, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("3"), Some(3));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:50:37 GMT"), Some(60));
        assert_eq!(seconds("99999999999999999999"), Some(u64::MAX));
        for invalid in ["-1", "abc", "", "1.5", "Sun, 06 Nov 1994 08:00:00 GMT"] {
            assert_eq!(seconds(invalid), None, "{invalid:?}");
        }
    }
}
