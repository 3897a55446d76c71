//! What can go wrong in a call, and its one mapping to gRPC codes and HTTP statuses.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde::Serialize;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    model::invalid::{Invalid, quoted},
    store::StoreError,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
    /// The field at fault, if one is.
    field: Option<String>,
}

/// An error, per RFC 9457.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Problem {
    pub title: &'static str,
    pub status: u16,
    /// The cause, and what is allowed.
    pub detail: String,
    /// The gRPC code, such as `NOT_FOUND`.
    pub code: &'static str,
    /// The field at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string(), field: None }
    }

    pub fn not_found(kind: &str, id: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no {kind} {}", quoted(id)))
    }

    pub fn precondition(message: impl Display) -> Self {
        Self::new(Code::FailedPrecondition, message)
    }

    pub fn denied(message: impl Display) -> Self {
        Self::new(Code::PermissionDenied, message)
    }

    pub fn exhausted(message: impl Display) -> Self {
        Self::new(Code::ResourceExhausted, message)
    }

    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a call failed");
        Self::new(Code::Internal, "the call failed inside the server; its log has the cause")
    }

    /// Gives the field at fault the name that the caller knows it by.
    pub fn rename_field(self, rename: impl Fn(&str) -> String) -> Self {
        let Some(field) = &self.field else { return self };
        match self.message.strip_prefix(&format!("{field}: ")) {
            Some(problem) => Invalid::new(&rename(field), problem).into(),
            None => Self { field: Some(rename(field)), ..self },
        }
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub fn code(&self) -> Code {
        self.code
    }

    fn http(&self) -> (StatusCode, &'static str) {
        match self.code {
            Code::InvalidArgument => (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT"),
            Code::OutOfRange => (StatusCode::BAD_REQUEST, "OUT_OF_RANGE"),
            Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "UNAUTHENTICATED"),
            Code::PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
            Code::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Code::Unimplemented => (StatusCode::METHOD_NOT_ALLOWED, "UNIMPLEMENTED"),
            Code::AlreadyExists => (StatusCode::CONFLICT, "ALREADY_EXISTS"),
            Code::FailedPrecondition => (StatusCode::CONFLICT, "FAILED_PRECONDITION"),
            Code::DeadlineExceeded => (StatusCode::REQUEST_TIMEOUT, "DEADLINE_EXCEEDED"),
            Code::Aborted => (StatusCode::CONFLICT, "ABORTED"),
            Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED"),
            Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL"),
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self {
            code: Code::InvalidArgument,
            message: invalid.to_string(),
            field: Some(invalid.field),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            // The cause can name a private address, and the log has it.
            StoreError::Unavailable(cause) => {
                tracing::debug!(cause, "a call found the database unavailable");
                Self::new(Code::Unavailable, "the database is unavailable; try again")
            }
            other => Self::internal(other),
        }
    }
}

impl From<Error> for Status {
    fn from(Error { code, message, field }: Error) -> Self {
        match field {
            Some(field) => {
                let details = ErrorDetails::with_bad_request_violation(field, &message);
                Self::with_error_details(code, message, details)
            }
            None => Self::new(code, message),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code) = self.http();
        let title = status.canonical_reason().unwrap_or_default();
        let problem = Problem {
            title,
            status: status.as_u16(),
            detail: self.message,
            code,
            field: self.field,
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        (status, content_type, challenge, axum::Json(problem)).into_response()
    }
}
