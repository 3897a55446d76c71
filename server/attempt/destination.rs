//! An endpoint, parsed once for many requests.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, Utc};
use hooklane::{
    Secret,
    payload::foreign_signature,
    v1::{self, PayloadFormat, SignatureScheme as Scheme},
};
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use sha2::{Digest, Sha256};
use url::Url;

use super::{oauth2::Grant, redact::Redactor};
use crate::model::{endpoint::Endpoint, invalid::quoted, settings, url::origin};

/// Stands for one endpoint with its origin and its credentials, in the caches of clients and tokens.
pub type Fingerprint = [u8; 32];

pub struct Destination {
    pub(super) url: Url,
    pub(super) url_text: Arc<str>,
    pub(super) format: PayloadFormat,
    pub(super) takes_batches: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) oauth2: Option<Grant>,
    pub(super) tls: Option<v1::Tls>,
    pub(super) fingerprint: Fingerprint,
    /// The current one first and the oldest last.
    secrets: Vec<Secret>,
    /// When each of them stops signing.
    secrets_end: Vec<DateTime<Utc>>,
    headers: HeaderMap,
    pub(super) signature_headers: Vec<(HeaderName, Scheme)>,
    redactor: OnceLock<Arc<Redactor>>,
}

impl Destination {
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        if let Some(name) = endpoint.unknown.names().next() {
            bail!("its setting {} needs a newer server", quoted(name));
        }
        let settings = &endpoint.settings;
        let secrets = || endpoint.secrets.all();
        let headers = settings.headers.iter().map(|(name, value)| {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(name)?, value))
        });
        let signatures = settings.signature_headers.iter();
        let (oauth2, tls) = (settings.oauth2.clone(), settings.tls.clone());
        let (id, owner) = (endpoint.id.clone(), endpoint.owner.clone());
        let caller = v1::Endpoint {
            id,
            owner,
            url: origin(&settings.url),
            oauth2,
            tls,
            ..Default::default()
        };
        Ok(Self {
            fingerprint: Sha256::digest(caller.encode_to_vec()).into(),
            oauth2: caller.oauth2.as_ref().map(Grant::new).transpose()?,
            tls: caller.tls,
            redactor: OnceLock::new(),
            url: settings.url.parse()?,
            url_text: settings.url.as_str().into(),
            format: settings.format(),
            takes_batches: settings.batch.is_some(),
            timeout: settings::timeout(settings)?,
            secrets: secrets().map(|(text, _)| text.parse()).collect::<Result<_, _>>()?,
            secrets_end: secrets().map(|(_, end)| end).collect(),
            headers: headers.collect::<Result<_>>()?,
            signature_headers: signatures
                .map(|it| Ok((it.name.parse()?, it.scheme())))
                .collect::<Result<_>>()?,
        })
    }

    pub fn for_a_test(mut self) -> Self {
        self.headers.insert(hooklane::TEST_HEADER, HeaderValue::from_static("true"));
        self
    }

    pub(super) fn secrets(&self, now: DateTime<Utc>) -> Cow<'_, [Secret]> {
        if self.secrets_end.iter().all(|end| *end > now) {
            return Cow::Borrowed(&self.secrets);
        }
        let signing = self.secrets.iter().zip(&self.secrets_end).filter(|(_, end)| **end > now);
        signing.map(|(secret, _)| secret.clone()).collect()
    }

    /// For the response to a request that had these bearer tokens.
    pub(super) fn redactor(&self, tokens: &[HeaderValue]) -> Arc<Redactor> {
        let make = || Arc::new(Redactor::new(&self.credentials(tokens)));
        if tokens.is_empty() { self.redactor.get_or_init(make).clone() } else { make() }
    }

    /// All that a response must not give away.
    pub(super) fn credentials(&self, tokens: &[HeaderValue]) -> Vec<Vec<u8>> {
        let of_grant = || self.oauth2.iter().map(|grant| &grant.basic).chain(tokens);
        let own = || self.headers.values().filter(|value| value.is_sensitive());
        let values = || own().chain(of_grant()).map(HeaderValue::as_bytes);
        // A receiver may name the token without its scheme, or the password that it has decoded.
        let tokens = values().filter_map(|value| value.rsplit(|byte| *byte == b' ').next());
        let pairs = values().filter_map(|it| STANDARD.decode(it.strip_prefix(b"Basic ")?).ok());
        let passwords = pairs.filter_map(|it| Some(it.splitn(2, |it| *it == b':').nth(1)?.into()));
        let secrets = self.secrets.iter().map(|secret| secret.expose().as_bytes());
        let secrets =
            secrets.chain(self.oauth2.iter().map(|it| it.settings.client_secret.as_bytes()));
        values().chain(tokens).chain(secrets).map(Vec::from).chain(passwords).collect()
    }

    /// All headers but the standard ones.
    pub(super) fn headers(&self, traceparent: &str, body: &[u8], now: DateTime<Utc>) -> HeaderMap {
        let mut headers = self.headers.clone();
        let signatures = self.signature_headers.iter().map(|(name, scheme)| {
            (name.clone(), foreign_signature(*scheme, &self.secrets(now), now.timestamp(), body))
        });
        let trace = (!traceparent.is_empty())
            .then(|| (HeaderName::from_static("traceparent"), traceparent.to_owned()));
        headers.extend(
            signatures
                .chain(trace)
                .filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))),
        );
        headers
    }
}
