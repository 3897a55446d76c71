//! Names the root cause of a request that got no response.

use std::{error::Error, io, iter};

use rustls::CertificateError;

/// `EMFILE` and `ENFILE`, which have no `io::ErrorKind`, and these numbers on every Unix.
const OUT_OF_DESCRIPTORS: [i32; 2] = [24, 23];

/// A request that got no response. Its text never holds the URL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Failure {
    /// What sort of failure it was.
    pub kind: FailureKind,
    /// The root cause in plain words, such as `connection refused`.
    pub cause: String,
}

/// The failures that a sender may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The time ran out.
    Timeout,
    /// The receiver closed the connection without answering.
    Closed,
    /// This machine is out of file descriptors. The receiver is not at fault.
    Local,
    /// Anything else.
    Other,
}

impl Failure {
    pub(super) fn timeout() -> Self {
        Self::new(FailureKind::Timeout, "timed out")
    }

    /// Finds the root cause in a chain of errors.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let chain = || iter::successors(Some(error), |&error| cause_of(error));
        chain().find_map(recognize).unwrap_or_else(|| {
            Self::new(FailureKind::Other, &chain().last().unwrap_or(error).to_string())
        })
    }

    pub(super) fn new(kind: FailureKind, cause: &str) -> Self {
        Self { kind, cause: cause.into() }
    }
}

/// `io::Error::source` skips the error that it wraps, which is where rustls puts its own.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn recognize(error: &(dyn Error + 'static)) -> Option<Failure> {
    let closed = || Failure::new(FailureKind::Closed, "connection closed before a response");
    if let Some(error) = error.downcast_ref::<rustls::Error>() {
        return Some(Failure::new(FailureKind::Other, &tls_cause(error)));
    }
    if let Some(error) = error.downcast_ref::<hyper::Error>() {
        return (error.is_incomplete_message() || error.is_canceled() || error.is_closed())
            .then(closed);
    }
    let error = error.downcast_ref::<io::Error>()?;
    if error.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code)) {
        return Some(Failure::new(FailureKind::Local, "the sender is out of file descriptors"));
    }
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof => Some(closed()),
        TimedOut => Some(Failure::timeout()),
        kind @ (ConnectionRefused | HostUnreachable | NetworkUnreachable) => {
            Some(Failure::new(FailureKind::Other, &kind.to_string()))
        }
        _ => None,
    }
}

fn tls_cause(error: &rustls::Error) -> String {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            Expired | ExpiredContext { .. } => "certificate expired".into(),
            NotValidYet | NotValidYetContext { .. } => "certificate not valid yet".into(),
            UnknownIssuer => "certificate from an unknown authority".into(),
            NotValidForName | NotValidForNameContext { .. } => {
                "certificate is for another host name".into()
            }
            other => format!("certificate not trusted: {other}"),
        },
        rustls::Error::InvalidMessage(_) => "TLS failed: the receiver does not speak TLS".into(),
        other => format!("TLS failed: {other}"),
    }
}
