//! Who changed what.

use askama::Template;
use hooklane::{contract::Setting, v1};
use serde::Deserialize;

use super::{
    parts,
    viewer::{Input, Screen, Viewer, html},
    words,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    endpoint: String,
    links: bool,
    page: String,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity {
    me: Viewer,
    filter: Filter,
    endpoints: Vec<v1::Endpoint>,
    found: v1::ListAuditEntriesResponse,
}

pub async fn list(me: Viewer, Input(filter): Input<Filter>) -> Screen {
    let request = v1::ListAuditEntriesRequest {
        endpoint_id: filter.endpoint.clone(),
        page_token: filter.page.clone(),
        omit_portal_links: !filter.links,
        ..Default::default()
    };
    let found = me.api.list_audit_entries(&me.caller, request).await?;
    html(Activity { endpoints: me.endpoints(&filter.endpoint).await?, me, filter, found })
}

impl Activity {
    /// None if it has been deleted.
    fn endpoint_name(&self, entry: &v1::AuditEntry) -> Option<String> {
        self.endpoints.iter().find(|it| it.id == entry.endpoint_id).map(words::name)
    }
}

/// What an endpoint that is gone was called, as far as an entry tells.
fn former_name(entry: &v1::AuditEntry) -> String {
    let told = |field: &&str| entry.changes.iter().find(|it| it.field == **field);
    let change = ["description", "url"].iter().find_map(told);
    change.map_or(entry.endpoint_id.clone(), |it| {
        value(if it.after == "null" { &it.before } else { &it.after })
    })
}

fn who(entry: &v1::AuditEntry) -> String {
    match (&*entry.actor, &*entry.token_id) {
        ("", "") => "The service".into(),
        ("", "admin") => "An administrator".into(),
        ("", token) => format!("The holder of {token}"),
        (actor, _) => actor.into(),
    }
}

/// It goes on with the endpoint, if the entry has one.
fn did(entry: &v1::AuditEntry) -> String {
    let events = words::events(&entry.count);
    match (&*entry.action, entry.endpoint_id.is_empty()) {
        ("endpoint.created", _) => "added".into(),
        ("endpoint.updated", _) => "changed".into(),
        ("endpoint.deleted", _) => "deleted".into(),
        ("endpoint.enabled", _) => "enabled".into(),
        ("endpoint.disabled", _) => "disabled".into(),
        ("secret.read", _) => "revealed the secret of".into(),
        ("secret.rotated", _) => "rotated the secret of".into(),
        ("delivery.retried", _) => "retried a delivery to".into(),
        ("delivery.skipped", _) => "skipped a delivery to".into(),
        ("deliveries.replayed", _) => format!("replayed {events} to"),
        ("deliveries.skipped", _) => format!("skipped {events} to"),
        ("event.erased", _) => format!("erased the event {}", entry.target),
        ("portal_link.created", _) => {
            let holder = entry.changes.iter().find(|it| it.field == "actor");
            let holder = holder.map(|it| format!(" for {}", value(&it.after)));
            format!("made a link to this portal{}", holder.unwrap_or_default())
        }
        ("pull_token.reset", _) => "made a new pull token for".into(),
        ("token.created", true) => "made an access token".into(),
        ("token.created", false) => "made a pull token for".into(),
        ("token.revoked", true) => "revoked an access token".into(),
        ("token.revoked", false) => "revoked a pull token of".into(),
        (other, _) => other.into(),
    }
}

/// The settings that an edit has changed: each one's label, and its value before and after.
fn changes(entry: &v1::AuditEntry) -> Vec<(String, String, String)> {
    let change = |it: &v1::AuditChange| {
        Some((Setting::named(&it.field)?.label(), value(&it.before), value(&it.after)))
    };
    entry.changes.iter().filter(|_| entry.action == "endpoint.updated").filter_map(change).collect()
}

fn value(json: &str) -> String {
    match (json, serde_json::from_str::<String>(json), serde_json::from_str::<Vec<String>>(json)) {
        ("null", ..) => "none".into(),
        (_, Ok(text), _) => {
            text.strip_prefix("PAYLOAD_FORMAT_").map_or(text.clone(), str::to_lowercase)
        }
        (_, _, Ok(list)) => list.join(", "),
        _ => json.into(),
    }
}
