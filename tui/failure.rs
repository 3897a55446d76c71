//! Turns an error into its cause and the next step.

use std::{error::Error, io, iter};

use tonic::{Code, Status};

use crate::{connection::ConnectionArgs, text::safe};

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Whether the call never got an answer from the server.
pub fn is_unreachable(status: &Status) -> bool {
    status.source().is_some()
}

/// What the server said, or else why it could not be reached.
pub fn cause(status: &Status) -> String {
    match iter::successors(status.source(), |&error| error.source()).last() {
        Some(root) => format!("cannot reach the server: {root}"),
        None if status.message().is_empty() => status.code().description().into(),
        None => status.message().into(),
    }
}

pub fn report(error: &anyhow::Error, connection: &ConnectionArgs) -> String {
    let Some(status) = error.downcast_ref::<Status>() else {
        return format!("error: {}", safe(&format!("{error:#}")));
    };
    let context =
        error.chain().take_while(|link| !link.is::<Status>()).map(|link| format!("{link}: "));
    let next = match status.code() {
        _ if is_unreachable(status) => format!(
            "Check that a server runs at {}. `hooklane-server --dev` starts a local one, and --server names another.",
            connection.address()
        ),
        Code::Unauthenticated => "Give a valid token with --token or HOOKLANE_TOKEN.".into(),
        Code::PermissionDenied => {
            "Use a token with more rights; an admin makes one with `hooklane token create`.".into()
        }
        Code::NotFound => {
            "Check the id: `hooklane endpoint list` and `hooklane delivery list` show them.".into()
        }
        Code::FailedPrecondition => {
            "`hooklane endpoint get` and `hooklane delivery get` show the state.".into()
        }
        Code::AlreadyExists => "Choose another id.".into(),
        Code::Unavailable | Code::ResourceExhausted | Code::Aborted => "Try again shortly.".into(),
        Code::Internal | Code::Unknown => "Look at the server's log.".into(),
        _ => "Add --help to see the command's options.".to_owned(),
    };
    format!("error: {}\n{}", safe(&(context.collect::<String>() + &cause(status))), safe(&next))
}
