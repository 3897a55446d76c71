//! From stored rows to the contract's messages, less what the caller may not see.

use std::time::Duration;

use chrono::{DateTime, Utc};
use hooklane::v1;

use super::auth::{Access, Caller};
use crate::{
    attempt::{NOT_PUBLIC, UNRESOLVED},
    model::{
        audit::{Change, HIDDEN, PORTAL_LINK},
        behind, credentials,
        event::Event,
        ids,
        url::origin,
    },
    script,
    store::{AttemptRow, AuditRow, DeliveryRow, EndpointRow, EventRow, Hour, TokenRow},
};

pub fn time(time: DateTime<Utc>) -> v1::Timestamp {
    v1::Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos().cast_signed() }
}

pub fn micros(micros: i64) -> v1::Duration {
    Duration::from_micros(micros.unsigned_abs()).try_into().unwrap_or_default()
}

fn delivery_id(seq: Option<i64>) -> String {
    seq.map(|seq| ids::DELIVERY.encode(seq)).unwrap_or_default()
}

pub fn url(caller: &Caller, url: &str) -> String {
    if caller.sees_secrets() { url.into() } else { origin(url) }
}

/// An owner gets one cause for two, or it could probe which private names exist. `routines.alert`
/// does the same, since alerts are passed on to owners.
fn cause(caller: &Caller, error: &str) -> String {
    let vague = "the host does not resolve to a public address";
    match caller.owner() {
        Some(_) => error.replace(NOT_PUBLIC, vague).replace(UNRESOLVED, vague),
        None => error.into(),
    }
}

/// A template is a part of each body, where a receiver may want a key. A preset has none.
pub fn hides_template(caller: &Caller, template: &str) -> bool {
    !caller.sees_secrets() && !template.is_empty() && !script::is_preset(template)
}

pub fn endpoint(caller: &Caller, mut row: EndpointRow) -> v1::Endpoint {
    let mut settings = row.take_settings();
    if let Some(oauth2) = settings.oauth2.as_mut().filter(|_| !caller.sees_secrets()) {
        oauth2.token_url = origin(&oauth2.token_url);
        oauth2.params.values_mut().for_each(String::clear);
    }
    if hides_template(caller, &settings.template) {
        settings.template = "(hidden)".into();
    }
    let reason =
        row.disabled_reason.as_ref().map(|it| format!("DISABLED_REASON_{}", it.to_uppercase()));
    let reason = reason.and_then(|name| v1::DisabledReason::from_str_name(&name));
    let mut endpoint = v1::Endpoint {
        id: row.id,
        owner: row.owner,
        url: url(caller, &settings.url),
        create_time: Some(time(row.created_at)),
        update_time: Some(time(row.updated_at)),
        status: Some(v1::EndpointStatus {
            disabled: row.disabled_reason.is_some(),
            disabled_reason: reason.unwrap_or_default().into(),
            pending_count: row.pending,
            delivered_count: row.delivered,
            consecutive_failures: row.consecutive_failures,
            head_delivery_id: delivery_id(row.head),
            oldest_pending_time: row.oldest_at.map(time),
            next_attempt_time: row.next_attempt_at.map(time),
            last_error: cause(caller, &row.last_error),
            failing: row.failing,
            stalled: row.stalled,
            behind: row.behind,
            behind_cause: String::new(),
            last_day: Vec::new(),
            overlap_end_time: row.overlap_end.filter(|end| *end > Utc::now()).map(time),
            certificate_expire_time: settings.tls.as_ref().and_then(credentials::expiry).map(time),
        }),
        ..settings
    };
    if let Some(oldest_at) = row.oldest_at.filter(|_| row.behind) {
        let now = Utc::now();
        let cause = behind::cause(&endpoint, &row.lately, (now - oldest_at).as_seconds_f64(), now);
        endpoint.status.get_or_insert_default().behind_cause = cause;
    }
    endpoint
}

pub fn event(event: Event) -> v1::Event {
    v1::Event {
        id: event.id,
        owner: event.owner,
        r#type: event.r#type,
        data_json: String::from_utf8(event.data).unwrap_or_default(),
        subject: event.subject,
        source: event.source,
        time: Some(time(event.time)),
        ordering_key: event.ordering_key,
        ..Default::default()
    }
}

pub fn stored_event(row: EventRow) -> v1::Event {
    v1::Event { erased: row.size == 0, unmatched: row.unmatched, ..event(row.event) }
}

pub fn delivery(row: DeliveryRow) -> v1::Delivery {
    v1::Delivery {
        id: delivery_id(Some(row.seq)),
        endpoint_id: row.endpoint_id,
        event: Some(stored_event(row.event)),
        state: row.state as i32,
        attempt_count: row.attempt_count,
        next_attempt_time: row.next_attempt_at.map(time),
        create_time: Some(time(row.queued_at)),
    }
}

pub fn attempt(caller: &Caller, row: &AttemptRow) -> v1::Attempt {
    let response = if caller.sees_secrets() && !row.success { &row.response[..] } else { &[] };
    v1::Attempt {
        id: ids::ATTEMPT.encode(row.seq),
        delivery_id: delivery_id(row.delivery),
        endpoint_id: row.endpoint_id.clone().unwrap_or_default(),
        owner: row.owner.clone(),
        event_id: row.event_id.clone(),
        event_type: row.event_type.clone(),
        number: row.number,
        success: row.success,
        status_code: row.status.map(i32::from),
        error: cause(caller, &row.error),
        response_body: String::from_utf8_lossy(response).into_owned(),
        start_time: Some(time(row.started_at)),
        duration: Some(micros(row.duration_us)),
        next_attempt_time: row.next_attempt_at.map(time),
        url: url(caller, &row.url),
        batch_id: row.batch_id.clone().unwrap_or_default(),
        batch_size: row.batch_size.unwrap_or_default(),
        subject: String::new(),
    }
}

pub fn token(row: TokenRow) -> v1::TokenInfo {
    v1::TokenInfo {
        id: row.id,
        role: row.role.into(),
        owner: row.owner,
        endpoint_id: row.endpoint_id,
        description: row.description,
        actor: row.actor,
        read_only: row.read_only,
        create_time: Some(time(row.created_at)),
        expire_time: row.expires_at.map(time),
    }
}

pub fn hour(hour: Hour) -> v1::HourStats {
    v1::HourStats {
        start_time: Some(time(hour.start)),
        success_count: hour.delivered,
        failure_count: hour.failed,
        latency_mean: Some(micros(hour.mean_us)),
        latency_max: Some(micros(hour.longest_us)),
    }
}

pub fn audit_entry(caller: &Caller, mut row: AuditRow) -> v1::AuditEntry {
    // Only admins may list tokens.
    if (row.action.contains("token.") || row.action == PORTAL_LINK)
        && caller.require(Access::Admin).is_err()
    {
        row.changes.retain(|it| it.field == "actor" && row.action == PORTAL_LINK);
    }
    let change = |Change { field, before, after }| {
        let shown = |value: serde_json::Value| match (&*field, value.as_str()) {
            _ if caller.sees_secrets() || value.is_null() => value,
            ("url", Some(url)) => origin(url).into(),
            ("template" | "oauth2", _) => HIDDEN.into(),
            _ => value,
        };
        let [before, after] = [before, after].map(|it| shown(it).to_string());
        v1::AuditChange { field, before, after }
    };
    v1::AuditEntry {
        id: ids::AUDIT.encode(row.seq),
        time: Some(time(row.at)),
        token_id: row.token_id,
        actor: row.actor,
        action: row.action,
        owner: row.owner,
        endpoint_id: row.endpoint_id,
        target: row.target,
        changes: row.changes.into_iter().map(change).collect(),
        count: row.count,
    }
}
