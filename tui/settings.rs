//! An endpoint's settings as a person types them, in flags or in the console's form.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use hooklane::{presets::Preset, v1};

/// The word that puts a setting back to the server's.
pub const DEFAULT: &str = "default";

#[derive(Args, Default)]
pub struct SettingsArgs {
    /// The types to send, such as `order.created,invoice.*`; `*` is all
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    pub events: Option<Vec<String>>,
    /// What the endpoint is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// The body: cloudevents (as in a new endpoint), plain or raw
    #[arg(long)]
    pub format: Option<String>,
    /// A header to send, as `Name: value`. Repeat it for more. It replaces all; '' leaves none
    #[arg(long, value_name = "HEADER")]
    pub header: Option<Vec<String>>,
    /// standard, quick, patient, the waits such as `5s,1m,1h`, or `default` for the server's
    #[arg(long, value_name = "POLICY")]
    pub retry: Option<String>,
    /// Tries per delivery, the first included; 0 is one more than there are waits
    #[arg(long, value_name = "N")]
    max_attempts: Option<i32>,
    /// What follows the last try: disable or continue
    #[arg(long, value_name = "ACTION")]
    on_exhausted: Option<String>,
    /// Disable the endpoint after this many failures in a row
    #[arg(long, value_name = "N")]
    disable_after: Option<i32>,
    /// A 4xx other than 408 and 429 ends the retries at once
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    stop_on_client_error: Option<bool>,
    /// Bounds one attempt, such as `30s`, or `default` for the server's
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// Requests at once, up to 256. Above 1, order holds within each ordering key
    #[arg(long, value_name = "N")]
    pub concurrency: Option<i32>,
    /// Requests per second, or 0 for no limit
    #[arg(long, value_name = "N")]
    pub rate_limit: Option<f64>,
    /// An extra signature, as `Name=stripe`, `Name=github` or `Name=hex`. It replaces all; '' leaves none
    #[arg(long, value_name = "NAME=SCHEME")]
    signature_header: Option<Vec<String>>,
}

impl SettingsArgs {
    /// The message, and the fields of it that were given. `current` is the policy that is being changed.
    pub fn into_message(
        self,
        url: Option<String>,
        current: Option<v1::RetryPolicy>,
    ) -> Result<(v1::Endpoint, Vec<String>)> {
        let given = [
            ("url", url.is_some()),
            ("event_types", self.events.is_some()),
            ("description", self.description.is_some()),
            ("format", self.format.is_some()),
            ("headers", self.header.is_some()),
            ("retry_policy", self.retry.is_some() || self.tunes_retries()),
            ("timeout", self.timeout.is_some()),
            ("concurrency", self.concurrency.is_some()),
            ("rate_limit", self.rate_limit.is_some()),
            ("signature_headers", self.signature_header.is_some()),
        ];
        let endpoint = v1::Endpoint {
            url: url.unwrap_or_default(),
            event_types: entries(&self.events).map(Into::into).collect(),
            format: self.format.as_deref().map(format).transpose()?.unwrap_or_default().into(),
            headers: entries(&self.header).map(header).collect::<Result<_>>()?,
            retry_policy: self.retry_policy(current)?,
            timeout: unless_default(&self.timeout)
                .map(duration)
                .transpose()
                .context("the timeout")?,
            concurrency: self.concurrency.unwrap_or_default(),
            rate_limit: self.rate_limit.unwrap_or_default(),
            signature_headers: entries(&self.signature_header)
                .map(signature_header)
                .collect::<Result<_>>()?,
            description: self.description.unwrap_or_default(),
            ..v1::Endpoint::default()
        };
        Ok((
            endpoint,
            given.into_iter().filter(|(_, given)| *given).map(|(field, _)| field.into()).collect(),
        ))
    }

    fn tunes_retries(&self) -> bool {
        self.max_attempts.or(self.disable_after).is_some()
            || self.on_exhausted.is_some()
            || self.stop_on_client_error.is_some()
    }

    /// A preset replaces the whole policy. Waits and the other options change only themselves.
    fn retry_policy(&self, current: Option<v1::RetryPolicy>) -> Result<Option<v1::RetryPolicy>> {
        let policy = match self
            .retry
            .as_deref()
            .map(|retry| (retry.trim(), retry.trim().parse::<Preset>()))
        {
            None => current,
            Some((DEFAULT, _)) => None,
            Some((_, Ok(preset))) => Some(preset.into()),
            Some((waits, Err(_))) => {
                let wrong = |_| {
                    anyhow!(
                        "the retry policy is standard, quick, patient, default, or waits such as 5s,1m,1h"
                    )
                };
                let delays =
                    waits.split(',').map(duration).collect::<Result<_>>().map_err(wrong)?;
                let mut policy = current.unwrap_or_default();
                // A preset's count of tries belongs to its own waits, and could cut these short.
                if Preset::of(&policy).is_some() {
                    policy.max_attempts = 0;
                }
                Some(v1::RetryPolicy { delays, ..policy })
            }
        };
        let Some(mut policy) = policy else {
            ensure!(
                !self.tunes_retries(),
                "the server's retry policy takes no options; give --retry a preset or waits"
            );
            return Ok(None);
        };
        policy.max_attempts = self.max_attempts.unwrap_or(policy.max_attempts);
        policy.disable_after_failures = self.disable_after.unwrap_or(policy.disable_after_failures);
        policy.stop_on_client_error =
            self.stop_on_client_error.unwrap_or(policy.stop_on_client_error);
        if let Some(action) = &self.on_exhausted {
            let action = v1::ExhaustedAction::from_str_name(&enum_name("EXHAUSTED_ACTION", action));
            policy.set_on_exhausted(action.context("--on-exhausted is disable or continue")?);
        }
        Ok(Some(policy))
    }
}

/// `raw` as `PAYLOAD_FORMAT_RAW`. The long name passes too.
pub fn enum_name(prefix: &str, word: &str) -> String {
    format!(
        "{prefix}_{}",
        word.trim().to_uppercase().trim_start_matches(prefix).trim_start_matches('_')
    )
}

pub fn duration(text: &str) -> Result<v1::Duration> {
    Ok(humantime::parse_duration(text.trim())?.try_into()?)
}

fn entries(list: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    list.iter().flatten().map(|entry| entry.trim()).filter(|entry| !entry.is_empty())
}

fn unless_default(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| *text != DEFAULT)
}

fn format(word: &str) -> Result<v1::PayloadFormat> {
    v1::PayloadFormat::from_str_name(&enum_name("PAYLOAD_FORMAT", word))
        .context("the format is cloudevents, plain or raw")
}

fn header(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once(':').context("a header is written `Name: value`")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn signature_header(text: &str) -> Result<v1::SignatureHeader> {
    let parse = |(name, scheme): (&str, &str)| {
        let scheme = v1::SignatureScheme::from_str_name(&enum_name("SIGNATURE_SCHEME", scheme))?;
        Some(v1::SignatureHeader { name: name.trim().into(), scheme: scheme.into() })
    };
    text.split_once('=')
        .and_then(parse)
        .context("a signature header is `Name=stripe`, `Name=github` or `Name=hex`")
}
