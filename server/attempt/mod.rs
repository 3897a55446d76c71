//! One attempt to an endpoint: its body, its headers and its token, and what the answer means.

mod body;
mod destination;
mod guard;
mod network;
mod oauth2;
mod proxy;
mod redact;
mod signed;

use std::time::Duration;

use chrono::Utc;
use hooklane::send::{Request, Response, Url};
use http::{HeaderValue, StatusCode, header::AUTHORIZATION};
use tokio::time::Instant;

pub use self::{
    body::{Outgoing, render},
    destination::Destination,
    guard::{Guard, NOT_PUBLIC, Refusal, UNRESOLVED},
    network::Network,
    signed::Signed,
};
use self::{
    network::{Deadline, Fault},
    oauth2::Tokens,
};
use crate::model::attempt::{Attempt, Carried, Class, Excess, Outcome};

pub struct Sender {
    network: Network,
    tokens: Tokens,
}

/// This machine could not make the request, and the receiver knows nothing of it.
#[derive(Debug)]
pub struct Postponed(pub String);

impl Sender {
    pub fn new(network: Network) -> Self {
        Self { network, tokens: Tokens::default() }
    }

    pub fn guard(&self) -> &Guard {
        &self.network.guard
    }

    pub async fn attempt(
        &self,
        to: &Destination,
        members: Vec<Outgoing>,
    ) -> Result<(Attempt, Outcome), Postponed> {
        let (started_at, started) = (Utc::now(), Instant::now());
        let signed = Signed::new(to, &members, started_at);
        let carried =
            |it: Outgoing| Carried { id: it.event.id.clone(), r#type: it.event.r#type.clone() };
        let mut attempt = Attempt {
            events: members.into_iter().map(carried).collect(),
            batch_id: None,
            url: to.url_text.clone(),
            started_at,
            duration: Duration::ZERO,
            status: None,
            error: String::new(),
            response_headers: Vec::new(),
            response: Vec::new(),
        };
        let signed = match signed {
            Ok(signed) => signed,
            Err(error) => return Ok((Attempt { error, ..attempt }, Class::Retry.into())),
        };

        let request = signed.request(attempt.events.first());
        let (length, mut tokens) = (to.timeout.unwrap_or(self.network.timeout), Vec::new());
        let result =
            self.send(to, &request, Deadline { at: started + length, length }, &mut tokens).await;

        let outcome;
        (outcome, attempt.error) = match result {
            Ok(response) => {
                let (error, redactor) = (cause(&response), to.redactor(&tokens));
                let Response { status, retry_after, headers, body, .. } = response;
                attempt.status = Some(status.as_u16());
                (attempt.response_headers, attempt.response) =
                    (redactor.redact(headers), redactor.redact(body));
                (Outcome { class: class_of(status), retry_after, excess: excess_of(status) }, error)
            }
            Err(Fault::Theirs(cause)) => (Class::Unavailable.into(), cause),
            Err(Fault::Unfinished(cause)) => {
                (Outcome { excess: Some(Excess::Work), ..Class::Unavailable.into() }, cause)
            }
            Err(Fault::Ours(cause)) => (Class::OurFault.into(), cause),
            Err(Fault::Postponed(cause)) => return Err(Postponed(cause)),
        };
        Ok((
            Attempt { batch_id: signed.body.batch_id, duration: started.elapsed(), ..attempt },
            outcome,
        ))
    }

    /// Adds each bearer token that it has sent to `tokens`. A 401 gets one more request, with a new token.
    async fn send(
        &self,
        to: &Destination,
        request: &Request<'_>,
        deadline: Deadline,
        tokens: &mut Vec<HeaderValue>,
    ) -> Result<Response, Fault> {
        let (network, client) = (&self.network, &self.network.client(to)?);
        let Some(grant) = &to.oauth2 else {
            return network.exchange(&to.url, deadline, |left| request.send(client, left)).await;
        };
        Box::pin(async {
            loop {
                let token = self.tokens.get(network, to, grant, tokens.last(), deadline).await?;
                let mut headers = request.headers.clone();
                headers.insert(AUTHORIZATION, token.clone());
                tokens.push(token);
                let request = Request { headers: &headers, ..request.clone() };
                let response =
                    network.exchange(&to.url, deadline, |left| request.send(client, left)).await?;
                if response.status != StatusCode::UNAUTHORIZED || tokens.len() > 1 {
                    return Ok(response);
                }
            }
        })
        .await
    }
}

/// Why a response is a failure, or nothing if it is none.
fn cause(response: &Response) -> String {
    let status = response.status;
    if status.is_success() {
        return String::new();
    }
    let words =
        format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    if !status.is_redirection() {
        return words.trim_end().into();
    }
    // A path can hold a secret, and a cause is shown to those who may see none.
    let target = response.location.as_deref().and_then(|location| Url::parse(location).ok());
    let target = target.map(|url| format!(" to {}", url.origin().ascii_serialization()));
    format!("{}: the redirect{} is not followed", words.trim_end(), target.unwrap_or_default())
}

fn class_of(status: StatusCode) -> Class {
    match status.as_u16() {
        200..300 => Class::Accepted,
        410 => Class::Gone,
        408 | 429 | 502..=504 => Class::Unavailable,
        400..500 => Class::Rejected,
        _ => Class::Retry,
    }
}

fn excess_of(status: StatusCode) -> Option<Excess> {
    match status.as_u16() {
        413 => Some(Excess::Size),
        408 | 502 | 504 => Some(Excess::Work),
        429 => Some(Excess::Rate),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_2xx_is_accepted_and_only_a_lasting_4xx_is_a_rejection() {
        let class = |status| class_of(StatusCode::from_u16(status).unwrap());
        assert!((100..600).all(|it| (class(it) == Class::Accepted) == (it / 100 == 2)));
        assert_eq!([404, 410].map(class), [Class::Rejected, Class::Gone]);
        assert_eq!([408, 429, 502, 503, 504].map(class), [Class::Unavailable; 5]);
        assert_eq!([500, 301].map(class), [Class::Retry; 2]);
    }
}
