//! An axum handler that verifies webhooks and passes them to a callback.
//!
//! ```
//! use hooklane::{Verifier, receive::{Receiver, Webhook}};
//!
//! let verifier = Verifier::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse()?);
//! let handler = Receiver::new(verifier).handler(|webhook: Webhook| async move {
//!     println!("{} is a {}", webhook.id, webhook.event()?.r#type);
//!     Ok::<(), hooklane::CloudEventError>(())
//! });
//! let app: axum::Router = axum::Router::new().route("/webhooks", handler);
//! # Ok::<(), hooklane::SecretError>(())
//! ```
//!
//! | Answer | When |
//! |---|---|
//! | 204 | The callback returned `Ok(())`. It may return a response of its own instead |
//! | 400 | The body is not a JSON object |
//! | 401 | A header is missing, no signature matches, or the timestamp is stale |
//! | 405 | The method is not POST |
//! | 413 | The body is over the limit |
//! | 500 | The callback returned an error, which is not shown to the sender |

use axum::{
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::{CloudEvent, CloudEventError, Verifier};

/// The largest event that a server sends, with room for its envelope.
const DEFAULT_LIMIT: usize = (1 << 20) + (64 << 10);

/// Builds the handler.
#[derive(Debug, Clone)]
pub struct Receiver {
    verifier: Verifier,
    limit: usize,
}

/// A verified request whose body is a JSON object.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Webhook {
    /// The `webhook-id`. Delivery is at least once, so skip an id that you have handled.
    pub id: String,
    /// All headers. The signature covers only the id and the timestamp.
    pub headers: HeaderMap,
    /// The bytes that were signed.
    pub body: Bytes,
}

/// What a callback can return on success.
pub trait Reply {
    /// The response to send.
    fn reply(self) -> Response;
}

impl Reply for () {
    fn reply(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

impl Reply for StatusCode {
    fn reply(self) -> Response {
        self.into_response()
    }
}

impl Reply for Response {
    fn reply(self) -> Response {
        self
    }
}

impl Webhook {
    /// Reads the body as a CloudEvent, which is the default format.
    pub fn event(&self) -> Result<CloudEvent, CloudEventError> {
        CloudEvent::parse(&self.body)
    }

    /// Reads the body as a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_slice(&self.body)
    }
}

impl Receiver {
    /// A receiver that takes bodies of up to 1 MiB and 64 KiB.
    pub fn new(verifier: Verifier) -> Self {
        Self { verifier, limit: DEFAULT_LIMIT }
    }

    /// Changes the largest body that is read.
    #[must_use]
    pub fn limit(self, bytes: usize) -> Self {
        Self { limit: bytes, ..self }
    }

    /// The handler, to give to `Router::route`.
    pub fn handler<S, F, Fut, R, E>(self, callback: F) -> MethodRouter<S>
    where
        S: Clone + Send + Sync + 'static,
        F: Fn(Webhook) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, E>> + Send,
        R: Reply,
    {
        let limit = DefaultBodyLimit::max(self.limit);
        let handle = move |headers: HeaderMap, body: Bytes| async move {
            let id = match self.verifier.verify(&headers, &body) {
                Ok(verified) => verified.id,
                Err(error) => return (StatusCode::UNAUTHORIZED, error.to_string()).into_response(),
            };
            if !body.trim_ascii_start().starts_with(b"{")
                || serde_json::from_slice::<IgnoredAny>(&body).is_err()
            {
                return (StatusCode::BAD_REQUEST, "the body is not a JSON object").into_response();
            }
            let handled = callback(Webhook { id, headers, body }).await;
            handled.map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), Reply::reply)
        };
        post(handle).layer(limit)
    }
}
