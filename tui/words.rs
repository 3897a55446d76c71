//! Endpoints, deliveries and attempts in words, the same in the console and on the command line.

use std::time::{Duration, SystemTime};

use hooklane::{
    health::Health,
    v1::{self, DeliveryState, DisabledReason},
};

use crate::{
    settings,
    text::{self, between, moment},
};

pub type Facts = Vec<(String, String)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mood {
    Good,
    Neutral,
    Bad,
}

/// `ROLE_READ` as `read`.
pub fn last_word(name: &str) -> String {
    name.rsplit('_').next().unwrap_or(name).to_lowercase()
}

pub fn status(endpoint: &v1::Endpoint) -> v1::EndpointStatus {
    endpoint.status.clone().unwrap_or_default()
}

pub fn address(endpoint: &v1::Endpoint) -> &str {
    if endpoint.pull { "(pull)" } else { &endpoint.url }
}

pub fn state(status: &v1::EndpointStatus) -> (Mood, String) {
    match Health::of(status) {
        Health::Disabled(DisabledReason::RetriesExhausted) => {
            (Mood::Bad, "disabled: retries exhausted".into())
        }
        Health::Disabled(DisabledReason::ConsecutiveFailures) => {
            (Mood::Bad, "disabled: too many failures".into())
        }
        Health::Disabled(DisabledReason::Gone) => (Mood::Bad, "disabled: gone (410)".into()),
        Health::Disabled(_) => (Mood::Neutral, "disabled by request".into()),
        Health::Stalled => (Mood::Bad, format!("stalled: {}", status.last_error)),
        Health::Failing => (Mood::Bad, format!("failing: {}", status.last_error)),
        Health::KeyFails if status.last_error.is_empty() => (Mood::Bad, "a key fails".into()),
        Health::KeyFails => (Mood::Bad, format!("a key fails: {}", status.last_error)),
        Health::Behind => (Mood::Bad, format!("behind: {}", status.behind_cause)),
        Health::Recovering => (Mood::Neutral, "recovering".into()),
        Health::Sending => (Mood::Good, "sending".into()),
        Health::Ok => (Mood::Good, "ok".into()),
    }
}

pub fn delivery_state(delivery: &v1::Delivery, now: SystemTime) -> (Mood, String) {
    match (delivery.state(), moment(delivery.next_attempt_time)) {
        (DeliveryState::Delivered, _) => (Mood::Good, "delivered".into()),
        (DeliveryState::Failed, _) => (Mood::Bad, "failed".into()),
        (DeliveryState::Filtered, _) => (Mood::Neutral, "filtered".into()),
        (DeliveryState::Skipped, _) => (Mood::Neutral, "skipped".into()),
        (_, next @ Some(_)) => (Mood::Bad, format!("retry in {}", between(Some(now), next))),
        _ => (Mood::Neutral, "pending".into()),
    }
}

pub fn outcome(attempt: &v1::Attempt) -> (Mood, String) {
    let together = match attempt.batch_size {
        ..=1 => String::new(),
        size => format!(", 1 of {size}"),
    };
    if attempt.success {
        let how = attempt.status_code.map_or("pulled".into(), |code| format!("HTTP {code}"));
        return (Mood::Good, how + &together);
    }
    let took = attempt.duration.and_then(|it| Duration::try_from(it).ok()).unwrap_or_default();
    let ended = moment(attempt.start_time).map(|start| start + took);
    let retry =
        moment(attempt.next_attempt_time).map(|next| next.duration_since(ended.unwrap_or(next)));
    let retry = retry.map(|wait| format!("; retry in {}", text::span(wait.unwrap_or_default())));
    (Mood::Bad, format!("{}{together}{}", attempt.error, retry.unwrap_or_default()))
}

/// The batch that carried an attempt, to stand before other words.
pub fn batch(attempt: &v1::Attempt) -> String {
    if attempt.batch_id.is_empty() { String::new() } else { format!("in {} ", attempt.batch_id) }
}

/// Facts with nothing to say are left out.
pub fn endpoint_facts(endpoint: &v1::Endpoint, now: SystemTime) -> Facts {
    let status = status(endpoint);
    let mut backlog = format!("{} waiting", text::count(status.pending_count));
    if let oldest @ Some(_) = moment(status.oldest_pending_time) {
        backlog += &format!(", the oldest for {}", between(oldest, Some(now)));
    }
    if let next @ Some(_) = moment(status.next_attempt_time) {
        backlog += &format!(", next try in {}", between(Some(now), next));
    }
    let (why, help) = status.behind_cause.rsplit_once("; ").unwrap_or((&status.behind_cause, ""));
    let short = v1::EndpointStatus { behind_cause: why.into(), ..status.clone() };
    let mut facts = without_empty(vec![
        ("Id", endpoint.id.clone()),
        ("Owner", endpoint.owner.clone()),
        ("URL", endpoint.url.clone()),
        ("State", state(&short).1),
        ("Advice", help.into()),
        ("Last error", if status.disabled { status.last_error.clone() } else { String::new() }),
        ("Deliveries", format!("{backlog}; {} delivered", text::count(status.delivered_count))),
    ]);
    facts.extend(settings::details(endpoint));
    facts.extend(moment(status.certificate_expire_time).map(|end| {
        let verb = if end < now { "expired" } else { "expires" };
        ("Certificate".into(), format!("{verb} {}", text::date(status.certificate_expire_time)))
    }));
    facts.extend(
        status
            .overlap_end_time
            .map(|end| ("Old secret".into(), format!("signs too until {}", text::date(Some(end))))),
    );
    let is_changed = endpoint.update_time != endpoint.create_time;
    facts.extend(is_changed.then(|| ("Changed".into(), text::date(endpoint.update_time))));
    facts
}

/// A delivery with no id stands for an event that matched no endpoint.
pub fn delivery_facts(delivery: &v1::Delivery, now: SystemTime) -> Facts {
    let Some(event) = &delivery.event else { return Vec::new() };
    let state = match delivery.id.as_str() {
        "" => "no endpoint took this event".into(),
        id => {
            let attempts = text::counted(delivery.attempt_count.into(), "attempt", "attempts");
            format!("{id}: {}, {attempts}", delivery_state(delivery, now).1)
        }
    };
    without_empty(vec![
        ("Delivery", state),
        ("Event", format!("{} {}", event.r#type, event.id)),
        ("Data", if event.erased { "erased".into() } else { String::new() }),
        ("Subject", event.subject.clone()),
        ("Key", event.ordering_key.clone()),
        ("To", format!("{} {}", event.owner, delivery.endpoint_id)),
        ("Time", text::date(event.time)),
    ])
}

pub fn without_empty(facts: Vec<(&str, String)>) -> Facts {
    facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// What came of retrying the delivery with this id.
pub fn retried(id: &str, response: &v1::RetryDeliveryResponse) -> String {
    match response.delivery.as_ref().filter(|delivery| delivery.id != id) {
        Some(new) => format!("Queued again, last in line, as {}.", new.id),
        None => format!("Trying {id} now."),
    }
}

/// An attempt's two sides, line by line, as they went over the wire.
pub fn exchange(got: &v1::GetAttemptResponse) -> Vec<String> {
    let attempt = got.attempt.clone().unwrap_or_default();
    let (at, took) = (text::date(attempt.start_time), text::duration(attempt.duration));
    let mut lines = vec![format!(
        "{}, try {} at {at}, took {took}: {}",
        attempt.id,
        attempt.number,
        outcome(&attempt).1
    )];
    lines.extend((!got.note.is_empty()).then(|| format!("Not all can be shown: {}.", got.note)));
    let request = got.request.iter().map(|it| (format!("POST {}", it.url), &it.headers, &it.body));
    let response =
        got.response.iter().map(|it| (format!("HTTP {}", it.status_code), &it.headers, &it.body));
    for (first, headers, body) in request.chain(response) {
        lines.extend([String::new(), first]);
        lines.extend(headers.iter().map(|it| format!("{}: {}", it.name, it.value)));
        lines.extend(
            (!body.is_empty()).then(String::new).into_iter().chain(body.lines().map(String::from)),
        );
    }
    lines
}

pub fn who(entry: &v1::AuditEntry) -> String {
    match (&*entry.actor, &*entry.token_id) {
        ("", "") => "Hooklane".into(),
        ("", token) => token.into(),
        (actor, token) => format!("{actor} ({token})"),
    }
}

pub fn details(entry: &v1::AuditEntry) -> Vec<String> {
    let many = (entry.count > 0 && !entry.action.starts_with("delivery."))
        .then(|| text::counted(entry.count, "delivery", "deliveries"));
    let change = |it: &v1::AuditChange| match &*it.before {
        "null" => format!("{}: {}", it.field, it.after),
        before => format!("{}: {before} → {}", it.field, it.after),
    };
    let target = Some(entry.target.clone()).filter(|it| !it.is_empty());
    target.into_iter().chain(many).chain(entry.changes.iter().map(change)).collect()
}

/// For how long skipped deliveries can be sent after all.
pub fn kept_for(stats: Option<&v1::GetStatsResponse>) -> String {
    match stats.and_then(|it| it.retention) {
        Some(time) if time.seconds % 86_400 == 0 => {
            text::counted(time.seconds / 86_400, "day", "days")
        }
        Some(time) => text::duration(Some(time)),
        None => "the retention period".into(),
    }
}

/// What a replay that found nothing would find with another scope, if anything.
pub fn other_scopes(response: &v1::ReplayDeliveriesResponse) -> Option<String> {
    let names: Vec<String> =
        response.other_scopes().map(|it| last_word(it.as_str_name())).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

/// What became of one event in a preview, and its body or cause.
pub fn preview(preview: &v1::Preview) -> (&'static str, &str) {
    match (&*preview.error, preview.matched) {
        ("", true) => ("sent", &preview.body),
        ("", false) => ("filtered", ""),
        (cause, _) => ("fails", cause),
    }
}

/// The mean of the last few whole seconds.
pub fn rate(per_second: &[i64]) -> String {
    const SECONDS: usize = 3;
    match per_second.iter().rev().take(SECONDS).sum::<i64>() as f64 / SECONDS as f64 {
        rate @ 0.01..10.0 => format!("{rate:.1}/s"),
        rate => format!("{}/s", text::count(rate.round() as i64)),
    }
}

pub fn latencies(stats: &v1::GetStatsResponse) -> String {
    let [p50, p95, p99] =
        [stats.latency_p50, stats.latency_p95, stats.latency_p99].map(text::duration);
    format!("p50 {p50}  p95 {p95}  p99 {p99}")
}

pub fn backlog(stats: &v1::GetStatsResponse, now: SystemTime) -> String {
    let oldest = moment(stats.oldest_pending_time)
        .map(|it| format!(", oldest {}", between(Some(it), Some(now))));
    let behind =
        (stats.behind_count > 0).then(|| format!(", {} behind", text::count(stats.behind_count)));
    text::count(stats.pending_count) + &oldest.unwrap_or_default() + &behind.unwrap_or_default()
}
