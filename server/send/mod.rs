//! One attempt to an endpoint: body, headers and the address guard.

mod body;
mod destination;
mod guard;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use chrono::Utc;
use hooklane::send::{Connector, Failure, FailureKind, HttpClient, Request, Response, Url};
use tokio::time::Instant;

pub use self::{
    destination::Destination,
    guard::{Guard, NOT_PUBLIC, Refusal, UNRESOLVED},
};
use crate::{
    config::read_certificates,
    model::{address::AddressPolicy, attempt::Tried, event::Event, retry::Outcome},
};

pub struct Sender {
    client: HttpClient,
    guard: Guard,
    proxied: bool,
    timeout: Duration,
}

/// This machine could not make the request, and the receiver knows nothing of it.
#[derive(Debug)]
pub struct Postponed(pub String);

/// Why there is no response.
enum Fault {
    Refused(Refusal),
    Failed(Failure),
}

impl Sender {
    pub fn new(
        policy: AddressPolicy,
        timeout: Duration,
        ca_file: Option<&Path>,
        proxy: Option<&str>,
        idle_connections: usize,
    ) -> anyhow::Result<Self> {
        let guard = Guard::new(policy);
        let authorities = ca_file
            .map(|path| read_certificates("--ca-file", path))
            .transpose()?
            .unwrap_or_default();
        // Behind a proxy a resolver would see only the proxy's name, which may well be private.
        let connector = match proxy {
            Some(proxy) => Connector::proxied(proxy, authorities).context("cannot use --proxy")?,
            None => Connector::direct(guard.clone(), authorities)?,
        };
        let client = HttpClient::with(connector, idle_connections);
        Ok(Self { client, proxied: proxy.is_some(), guard, timeout })
    }

    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    pub async fn attempt(
        &self,
        to: &Destination,
        event: Arc<Event>,
    ) -> Result<(Tried, Outcome), Postponed> {
        let (started_at, started) = (Utc::now(), Instant::now());
        let (content_type, body) = body::render(&event, to.format);
        let headers = to.headers(&event, &body, started_at);
        let (event_id, event_type) = (event.id.clone(), event.r#type.clone());
        drop(event);

        let request = Request {
            target: &to.target,
            id: &event_id,
            event_type: &event_type,
            timestamp: started_at.timestamp(),
            secrets: &to.secrets(started_at),
            content_type,
            headers: &headers,
            body,
        };
        let timeout = to.timeout.unwrap_or(self.timeout);
        let (outcome, error, response) = match self
            .exchange(&to.url, &request, started + timeout)
            .await
        {
            Ok(response) => {
                let status = Some(response.status.as_u16());
                (
                    Outcome { status, retry_after: response.retry_after },
                    cause(&response),
                    response.body,
                )
            }
            Err(Fault::Failed(Failure { kind: FailureKind::Local, cause, .. })) => {
                return Err(Postponed(cause));
            }
            Err(Fault::Failed(Failure { kind: FailureKind::Timeout, .. })) => {
                let error = format!("timed out after {}", humantime::format_duration(timeout));
                (Outcome::default(), error, Vec::new())
            }
            Err(Fault::Failed(failure)) => {
                (Outcome::default(), failure.cause.replace(char::is_control, " "), Vec::new())
            }
            Err(Fault::Refused(refusal)) => (Outcome::default(), refusal.to_string(), Vec::new()),
        };
        let (url, duration, status) = (to.url_text.clone(), started.elapsed(), outcome.status);
        Ok((
            Tried { event_id, event_type, url, started_at, duration, status, error, response },
            outcome,
        ))
    }

    async fn exchange(
        &self,
        url: &Url,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Result<Response, Fault> {
        // The resolver is asked neither about an IP literal nor about a host behind a proxy.
        let checked = match self.proxied {
            true => Box::pin(self.guard.check(url, deadline)).await,
            false => self.guard.check_literally(url),
        };
        checked.map_err(|refusal| match refusal {
            Refusal::Local(error) => Fault::Failed(Failure::of(&error)),
            refusal => Fault::Refused(refusal),
        })?;

        let left = deadline.saturating_duration_since(Instant::now());
        request.send(&self.client, left).await.map_err(Fault::Failed)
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
