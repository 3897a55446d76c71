//! Sign, verify and emit webhooks.
//!
//! With no features the crate signs and verifies per
//! [Standard Webhooks](https://www.standardwebhooks.com), and reads and writes CloudEvents:
//!
//! ```
//! use hooklane::{Secret, Verifier};
//!
//! let secret: Secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse()?;
//! let headers = [
//!     ("Webhook-Id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
//!     ("Webhook-Timestamp", "1614265330"),
//!     ("Webhook-Signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
//! ];
//! let body = br#"{"test": 2432232314}"#;
//!
//! // A receiver calls `verify`, which takes the time from the clock.
//! let verified = Verifier::new(secret).verify_at(headers, body, 1614265330)?;
//! assert_eq!(verified.id, "msg_p5jXN8AQM9LWM0D4loKWxJek");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `client` | `Client` and the generated gRPC types in `v1` |
//! | `send` | `send`: signed HTTP requests, with or without retries |
//! | `axum` | `receive`: a handler that verifies requests |
//! | `server`, `tui` | The two programs. They are on by default; turn them off in a dependency |

#![warn(missing_docs)]

mod cloudevent;
mod id;
mod secret;
mod verify;

#[cfg(feature = "client")]
mod client;
#[cfg(any(feature = "server", feature = "tui"))]
#[doc(hidden)]
pub mod contract;
#[cfg(any(feature = "server", feature = "tui"))]
#[doc(hidden)]
pub mod health;
#[cfg(any(feature = "server", feature = "tui"))]
#[doc(hidden)]
pub mod local;
#[cfg(any(feature = "server", feature = "tui"))]
#[doc(hidden)]
pub mod payload;
#[cfg(feature = "client")]
pub mod presets;
#[cfg(feature = "axum")]
pub mod receive;
#[cfg(feature = "send")]
pub mod send;
#[cfg(feature = "client")]
pub mod v1;

#[cfg(feature = "client")]
pub use client::{Bearer, Client, ConnectError, ConnectOptions, Transport, is_loopback};
pub use cloudevent::{CloudEvent, CloudEventError};
pub use id::new_id;
pub use secret::{Secret, SecretError};
pub use verify::{ParseError, Verified, Verifier, VerifyError};

/// The header that carries the event's id, which is the same on every try.
pub const ID_HEADER: &str = "webhook-id";
/// The header that carries the time of sending, in Unix seconds.
pub const TIMESTAMP_HEADER: &str = "webhook-timestamp";
/// The header that carries the signatures, separated by spaces.
pub const SIGNATURE_HEADER: &str = "webhook-signature";
/// The header that carries the event's type. The signature does not cover it.
pub const EVENT_HEADER: &str = "webhook-event";
/// The header that is `true` on a test event. The signature does not cover it.
pub const TEST_HEADER: &str = "webhook-test";
/// With this header, a call that has an admin's token gets no more than the role `read` would.
pub const READ_ONLY_HEADER: &str = "hooklane-read-only";
