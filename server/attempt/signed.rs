//! A request as it is sent, and as it is rebuilt for the record.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use hooklane::{SIGNATURE_HEADER, Secret, send::Request, v1};
use http::{HeaderMap, HeaderName};

use super::{
    Destination, Outgoing,
    body::{Body, render},
};
use crate::model::{attempt::Carried, audit::HIDDEN};

pub struct Signed<'a> {
    to: &'a Destination,
    pub body: Body,
    headers: HeaderMap,
    secrets: Cow<'a, [Secret]>,
    at: DateTime<Utc>,
}

impl<'a> Signed<'a> {
    /// It fails with a script's cause.
    pub fn new(
        to: &'a Destination,
        members: &[Outgoing],
        at: DateTime<Utc>,
    ) -> Result<Self, String> {
        let body = render(members, to.format, to.takes_batches)?;
        let traceparent = if let [only] = members { &only.event.traceparent[..] } else { "" };
        let headers = to.headers(traceparent, &body.bytes, at);
        Ok(Self { to, body, headers, secrets: to.secrets(at), at })
    }

    pub(super) fn request<'b>(&'b self, first: Option<&'b Carried>) -> Request<'b> {
        let (id, event_type) = match (&self.body.batch_id, first) {
            (None, Some(event)) => (&*event.id, &*event.r#type),
            (id, _) => (id.as_deref().unwrap_or_default(), ""),
        };
        Request {
            url: &self.to.url,
            id,
            event_type,
            timestamp: self.at.timestamp(),
            secrets: &self.secrets,
            content_type: self.body.content_type,
            headers: &self.headers,
            body: self.body.bytes.clone(),
        }
    }

    /// All of its headers by name, with credentials hidden. A signature lets its holder repeat the request.
    pub fn shown_headers(&self, first: &Carried, with_signatures: bool) -> Vec<v1::HttpHeader> {
        let request = self.request(Some(first));
        let headers = request.signed_headers().map(|make| make()).unwrap_or_default();
        let is_signature = |name: &HeaderName| {
            name == SIGNATURE_HEADER || self.to.signature_headers.iter().any(|it| it.0 == name)
        };
        let shown = headers.iter().map(|(name, value)| {
            let is_hidden = value.is_sensitive() || (is_signature(name) && !with_signatures);
            (name.as_str(), value.to_str().ok().filter(|_| !is_hidden).unwrap_or(HIDDEN))
        });
        let bearer = self.to.oauth2.as_ref().map(|_| ("authorization", HIDDEN));
        let mut all: Vec<_> = shown.chain(bearer).collect();
        all.sort_unstable();
        all.into_iter()
            .map(|(name, value)| v1::HttpHeader { name: name.into(), value: value.into() })
            .collect()
    }
}
