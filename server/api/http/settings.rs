//! An endpoint's settings in JSON.

use std::collections::BTreeMap;

use hooklane::v1;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

/// Settings to give an endpoint. In a change, one that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Only when creating. An owner's token implies it.
    pub owner: Option<String>,
    /// Required when creating.
    #[schema(example = "https://example.com/webhooks")]
    url: Option<String>,
    /// `order.created`, `order.*` or `*`. Empty means `*`.
    events: Option<Vec<String>>,
    description: Option<String>,
    pub enabled: Option<bool>,
    /// Replaces all headers. An empty value keeps the stored one, but never for another origin.
    headers: Option<BTreeMap<String, String>>,
    format: Option<Format>,
    /// `null` means the server's.
    #[serde(default, deserialize_with = "present")]
    retry_policy: Option<Option<RetryPolicy>>,
    /// `null` means the server's.
    #[serde(default, deserialize_with = "present")]
    timeout_ms: Option<Option<u32>>,
    concurrency: Option<i32>,
    /// Requests per second. 0 means no limit.
    rate_limit: Option<f64>,
    signature_headers: Option<Vec<SignatureHeader>>,
}

/// Tells a `null` from a field that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Cloudevents = 1,
    Plain = 2,
    Raw = 3,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryPolicy {
    /// The wait after each failure. The last one repeats.
    delays_ms: Vec<u32>,
    /// 0 means one more than there are delays.
    #[serde(default)]
    max_attempts: i32,
    #[serde(default)]
    on_exhausted: ExhaustedAction,
    #[serde(default)]
    disable_after_failures: i32,
    #[serde(default)]
    stop_on_client_error: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ExhaustedAction {
    #[default]
    Disable = 1,
    Continue = 2,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureHeader {
    name: String,
    scheme: Scheme,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    Stripe = 1,
    Github = 2,
    Hex = 3,
}

pub fn from_millis(millis: impl Into<u64>) -> v1::Duration {
    std::time::Duration::from_millis(millis.into()).try_into().unwrap_or_default()
}

pub fn to_millis(duration: v1::Duration) -> u32 {
    (duration.seconds * 1_000 + i64::from(duration.nanos / 1_000_000)) as u32
}

impl Settings {
    /// The message, and the fields of it that were given.
    pub fn into_message(self, id: String) -> (v1::Endpoint, Vec<String>) {
        let given = [
            ("url", self.url.is_some()),
            ("event_types", self.events.is_some()),
            ("description", self.description.is_some()),
            ("headers", self.headers.is_some()),
            ("format", self.format.is_some()),
            ("retry_policy", self.retry_policy.is_some()),
            ("timeout", self.timeout_ms.is_some()),
            ("concurrency", self.concurrency.is_some()),
            ("rate_limit", self.rate_limit.is_some()),
            ("signature_headers", self.signature_headers.is_some()),
        ];
        let signature =
            |it: SignatureHeader| v1::SignatureHeader { name: it.name, scheme: it.scheme as i32 };
        let endpoint = v1::Endpoint {
            id,
            owner: self.owner.unwrap_or_default(),
            url: self.url.unwrap_or_default(),
            event_types: self.events.unwrap_or_default(),
            description: self.description.unwrap_or_default(),
            headers: self.headers.unwrap_or_default(),
            format: self.format.map_or(0, |format| format as i32),
            retry_policy: self.retry_policy.flatten().map(Into::into),
            timeout: self.timeout_ms.flatten().map(from_millis),
            concurrency: self.concurrency.unwrap_or_default(),
            rate_limit: self.rate_limit.unwrap_or_default(),
            signature_headers: self
                .signature_headers
                .into_iter()
                .flatten()
                .map(signature)
                .collect(),
            ..v1::Endpoint::default()
        };
        (
            endpoint,
            given.into_iter().filter(|(_, given)| *given).map(|(field, _)| field.into()).collect(),
        )
    }
}

impl From<v1::PayloadFormat> for Format {
    fn from(format: v1::PayloadFormat) -> Self {
        match format {
            v1::PayloadFormat::Unspecified | v1::PayloadFormat::Cloudevents => Self::Cloudevents,
            v1::PayloadFormat::Plain => Self::Plain,
            v1::PayloadFormat::Raw => Self::Raw,
        }
    }
}

impl From<RetryPolicy> for v1::RetryPolicy {
    fn from(policy: RetryPolicy) -> Self {
        Self {
            delays: policy.delays_ms.into_iter().map(from_millis).collect(),
            max_attempts: policy.max_attempts,
            on_exhausted: policy.on_exhausted as i32,
            disable_after_failures: policy.disable_after_failures,
            stop_on_client_error: policy.stop_on_client_error,
        }
    }
}

impl From<v1::RetryPolicy> for RetryPolicy {
    fn from(policy: v1::RetryPolicy) -> Self {
        let continues = policy.on_exhausted() == v1::ExhaustedAction::Continue;
        Self {
            on_exhausted: if continues {
                ExhaustedAction::Continue
            } else {
                ExhaustedAction::Disable
            },
            delays_ms: policy.delays.into_iter().map(to_millis).collect(),
            max_attempts: policy.max_attempts,
            disable_after_failures: policy.disable_after_failures,
            stop_on_client_error: policy.stop_on_client_error,
        }
    }
}

impl From<v1::SignatureHeader> for SignatureHeader {
    fn from(header: v1::SignatureHeader) -> Self {
        let scheme = match header.scheme() {
            v1::SignatureScheme::Stripe => Scheme::Stripe,
            v1::SignatureScheme::Github => Scheme::Github,
            v1::SignatureScheme::Hex | v1::SignatureScheme::Unspecified => Scheme::Hex,
        };
        Self { name: header.name, scheme }
    }
}
