//! Endpoints, deliveries and attempts in a customer's words.

use chrono::{DateTime, Utc};
use hooklane::{
    health::Health,
    v1::{self, DeliveryState, DisabledReason},
};
use thousands::Separable;

use super::parts::{Badge, Mood};
use crate::{api::parse, model::span, script};

/// `1,234,567`.
pub fn count(number: &i64) -> String {
    number.separate_with_commas()
}

/// `1 event`, `2 events`.
pub fn events(number: &i64) -> String {
    format!("{} event{}", count(number), if *number == 1 { "" } else { "s" })
}

pub fn moment(time: Option<v1::Timestamp>) -> Option<DateTime<Utc>> {
    parse::time("", time?).ok()
}

/// How far a time is from now, either way. It is at least a second.
pub fn distance(time: DateTime<Utc>) -> String {
    span::words((Utc::now() - time).as_seconds_f64().abs().max(1.0))
}

pub fn seconds(duration: v1::Duration) -> f64 {
    duration.seconds as f64 + f64::from(duration.nanos) / 1e9
}

pub fn took(duration: &Option<v1::Duration>) -> String {
    span::words(seconds(duration.unwrap_or_default()))
}

/// `failed` as `Failed`.
pub fn capital(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// A chat service's URL is its password, so it is no name.
pub fn name(endpoint: &v1::Endpoint) -> String {
    let name = match endpoint.description.lines().find(|line| !line.trim().is_empty()) {
        Some(line) => line.into(),
        None if endpoint.pull => format!("Pull endpoint {}", endpoint.id),
        None => address(endpoint),
    };
    askama::filters::truncate(name, 100).map(|it| it.to_string()).unwrap_or_default()
}

pub fn address(endpoint: &v1::Endpoint) -> String {
    if endpoint.pull {
        "Pulled by your consumer".into()
    } else if script::is_preset(&endpoint.template) {
        format!("{} message", capital(&endpoint.template))
    } else {
        endpoint.url.clone()
    }
}

pub fn subscription(endpoint: &v1::Endpoint) -> String {
    match &endpoint.event_types[..] {
        [every] if every == "*" => "All events".into(),
        [first, second, rest @ ..] if rest.len() > 1 => {
            format!("{first}, {second} and {} more", rest.len())
        }
        all => all.join(", "),
    }
}

pub fn health(endpoint: &v1::Endpoint) -> Badge {
    let status = endpoint.status.clone().unwrap_or_default();
    let (mood, text) = match Health::of(&status) {
        Health::Disabled(DisabledReason::Requested) => (Mood::Neutral, "Disabled"),
        Health::Disabled(_) => (Mood::Bad, "Disabled after failures"),
        Health::Stalled => (Mood::Bad, "Stalled"),
        Health::Failing => (Mood::Bad, "Failing"),
        Health::KeyFails => (Mood::Bad, "Partly failing"),
        Health::Behind => (Mood::Wary, "Falling behind"),
        Health::Recovering => (Mood::Wary, "Recovering"),
        Health::Sending if endpoint.pull => (Mood::Neutral, "Ready to be pulled"),
        Health::Ok if status.delivered_count == 0 => (Mood::Neutral, "No events yet"),
        Health::Sending | Health::Ok => (Mood::Good, "Healthy"),
    };
    Badge { mood, text: text.into() }
}

pub fn state(delivery: &v1::Delivery) -> Badge {
    let (mood, text) = match delivery.state() {
        DeliveryState::Delivered => (Mood::Good, "Delivered"),
        DeliveryState::Failed => (Mood::Bad, "Failed"),
        DeliveryState::Skipped => (Mood::Neutral, "Skipped"),
        DeliveryState::Filtered => (Mood::Neutral, "Filtered"),
        _ if delivery.attempt_count > 0 => (Mood::Bad, "Failing"),
        _ => (Mood::Wary, "Waiting"),
    };
    Badge { mood, text: text.into() }
}

pub fn outcome(attempt: &v1::Attempt) -> Badge {
    let text = match attempt.status_code {
        Some(status) => status.to_string(),
        None if attempt.success => "Pulled".into(),
        None => "No answer".into(),
    };
    Badge { mood: if attempt.success { Mood::Good } else { Mood::Bad }, text }
}

/// What [`outcome`] leaves unsaid.
pub fn cause(attempt: &v1::Attempt) -> &str {
    let status = attempt.status_code.map(|it| format!("HTTP {it}"));
    status.and_then(|it| attempt.error.strip_prefix(&it)).unwrap_or(&attempt.error)
}

/// What a failed attempt ran into, to follow `which`.
pub fn failure(error: &str) -> String {
    match error.strip_prefix("HTTP ") {
        Some(status) => format!("gets {status}"),
        None => format!("fails with “{error}”"),
    }
}

pub fn next_try(time: &Option<v1::Timestamp>) -> String {
    match moment(*time) {
        Some(time) if time > Utc::now() => format!("The next try is in {}.", distance(time)),
        Some(_) => "The next try is due now.".into(),
        None => String::new(),
    }
}
