//! An endpoint's settings.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    credentials::Credentials,
    headers,
    invalid::{self, Invalid},
    pattern::Patterns,
    retry::RetryPolicy,
};

const MOST_CONCURRENCY: u32 = 256;
const MOST_SIGNATURE_HEADERS: usize = 8;

/// All that a user sets on an endpoint, secrets included.
#[derive(Clone)]
pub struct Config {
    pub num: i64,
    pub version: i64,
    pub id: String,
    pub owner: String,
    pub url: String,
    pub description: String,
    pub patterns: Patterns,
    pub settings: Settings,
    pub credentials: Credentials,
}

/// They are stored as JSON, so the names here are a format. `hooklane.retry_now` reads `concurrency`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub retry_policy: Option<RetryPolicy>,
    pub timeout: Option<Duration>,
    pub format: Format,
    pub concurrency: u32,
    /// Requests per second. Zero means no limit.
    pub rate_limit: f64,
    pub signature_headers: Vec<SignatureHeader>,
    /// So that a listing needs no decryption.
    pub header_names: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Cloudevents,
    Plain,
    Raw,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignatureHeader {
    pub name: String,
    pub scheme: Scheme,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    Stripe,
    Github,
    Hex,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retry_policy: None,
            timeout: None,
            format: Format::default(),
            concurrency: 1,
            rate_limit: 0.0,
            signature_headers: Vec::new(),
            header_names: Vec::new(),
        }
    }
}

pub fn check_timeout(timeout: Duration) -> Result<(), Invalid> {
    invalid::duration("timeout", timeout, Duration::from_millis(1)..=Duration::from_mins(2))
}

impl Settings {
    pub fn check(&self) -> Result<(), Invalid> {
        if let Some(policy) = &self.retry_policy {
            policy.check().map_err(|error| error.within("retry_policy"))?;
        }
        self.timeout.map(check_timeout).transpose()?;
        if !(1..=MOST_CONCURRENCY).contains(&self.concurrency) {
            return Err(Invalid::new(
                "concurrency",
                format!("must be from 1 to {MOST_CONCURRENCY}"),
            ));
        }
        if self.rate_limit != 0.0 && !(0.001..=1e6).contains(&self.rate_limit) {
            return Err(Invalid::new("rate_limit", "must be from 0.001 to 1000000, or 0 for none"));
        }

        invalid::count("signature_headers", self.signature_headers.len(), MOST_SIGNATURE_HEADERS)?;
        let signatures = self.signature_headers.iter().map(|header| header.name.as_str());
        signatures.clone().try_for_each(|name| invalid::name("signature_headers", name))?;
        let custom = self.header_names.iter().map(String::as_str);
        headers::check_names("signature_headers", custom.chain(signatures))
    }

    /// The least time between the starts of two requests.
    pub fn pace(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(1.0 / self.rate_limit).ok()
    }
}
