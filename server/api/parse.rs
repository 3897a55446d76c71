//! From the contract's messages to the model.

use std::time::Duration;

use chrono::{DateTime, Utc};
use hooklane::v1;

use crate::{
    model::{
        endpoint::{Format, Scheme, SignatureHeader},
        event::Event,
        invalid::Invalid,
        retry::RetryPolicy,
    },
    store::{self, Span},
};

pub fn required<T>(field: &str, message: Option<T>) -> Result<T, Invalid> {
    message.ok_or_else(|| Invalid::new(field, "is required"))
}

pub fn known<T: TryFrom<i32>>(field: &str, number: i32) -> Result<T, Invalid> {
    T::try_from(number).map_err(|_| Invalid::new(field, format!("has the unknown value {number}")))
}

pub fn unsigned(field: &str, number: i32) -> Result<u32, Invalid> {
    u32::try_from(number).map_err(|_| Invalid::new(field, "must not be negative"))
}

pub fn duration(field: &str, duration: v1::Duration) -> Result<Duration, Invalid> {
    let nanos = u32::try_from(duration.nanos).ok().filter(|nanos| *nanos < 1_000_000_000);
    let parts = u64::try_from(duration.seconds).ok().zip(nanos);
    parts
        .map(|(seconds, nanos)| Duration::new(seconds, nanos))
        .ok_or_else(|| Invalid::new(field, "must be a valid duration that is not negative"))
}

/// To the microsecond, as Postgres keeps it, so that a first try and a retry have the same body.
pub fn time(field: &str, time: v1::Timestamp) -> Result<DateTime<Utc>, Invalid> {
    let nanos = u32::try_from(time.nanos).ok().filter(|nanos| *nanos < 1_000_000_000);
    nanos
        .and_then(|nanos| DateTime::from_timestamp(time.seconds, nanos - nanos % 1_000))
        .ok_or_else(|| Invalid::new(field, "must lie in the years 1 to 9999"))
}

pub fn span(start: Option<v1::Timestamp>, end: Option<v1::Timestamp>) -> Result<Span, Invalid> {
    let seq =
        |field, bound: Option<_>| bound.map(|it| time(field, it).map(store::seq_at)).transpose();
    let start = seq("start_time", start)?;
    let end = seq("end_time", end)?.unwrap_or(i64::MAX);
    if start.is_some_and(|start| start > end) {
        return Err(Invalid::new("start_time", "must not lie after end_time"));
    }
    Ok(Span { start: start.unwrap_or(0), end })
}

/// Fills in what was left empty, and checks the result.
pub fn event(event: v1::Event, source: &str, traceparent: &str) -> Result<Event, Invalid> {
    let or =
        |text: String, default: &dyn Fn() -> String| if text.is_empty() { default() } else { text };
    let event = Event {
        owner: event.owner,
        id: or(event.id, &|| hooklane::new_id("msg")),
        r#type: event.r#type,
        subject: event.subject,
        source: or(event.source, &|| source.into()),
        ordering_key: event.ordering_key,
        traceparent: traceparent.into(),
        time: time("time", event.time.unwrap_or_else(|| std::time::SystemTime::now().into()))?,
        data: or(event.data_json, &|| "null".into()).into_bytes(),
    };
    event.check().map(|()| event)
}

pub fn retry_policy(policy: v1::RetryPolicy) -> Result<RetryPolicy, Invalid> {
    let action: v1::ExhaustedAction = known("on_exhausted", policy.on_exhausted)?;
    Ok(RetryPolicy {
        delays: policy
            .delays
            .into_iter()
            .map(|it| duration("delays", it))
            .collect::<Result<_, _>>()?,
        max_attempts: unsigned("max_attempts", policy.max_attempts)?,
        continue_when_exhausted: action == v1::ExhaustedAction::Continue,
        disable_after_failures: unsigned("disable_after_failures", policy.disable_after_failures)?,
        stop_on_client_error: policy.stop_on_client_error,
    })
}

pub fn format(number: i32) -> Result<Format, Invalid> {
    Ok(match known("format", number)? {
        v1::PayloadFormat::Unspecified | v1::PayloadFormat::Cloudevents => Format::Cloudevents,
        v1::PayloadFormat::Plain => Format::Plain,
        v1::PayloadFormat::Raw => Format::Raw,
    })
}

pub fn signature_header(header: v1::SignatureHeader) -> Result<SignatureHeader, Invalid> {
    let field = "signature_headers.scheme";
    let scheme = match known(field, header.scheme)? {
        v1::SignatureScheme::Unspecified => return Err(Invalid::new(field, "is required")),
        v1::SignatureScheme::Stripe => Scheme::Stripe,
        v1::SignatureScheme::Github => Scheme::Github,
        v1::SignatureScheme::Hex => Scheme::Hex,
    };
    Ok(SignatureHeader { name: header.name, scheme })
}
