//! The screens that list the endpoints, and that show one.

use askama::Template;
use axum::extract::Path;
use chrono::Utc;
use hooklane::v1;
use serde::Deserialize;

use super::{
    chart::Chart,
    hold_up::{self, HoldUp},
    log::Rows,
    parts,
    viewer::{Input, Screen, Viewer, html},
    words,
};
use crate::{api::error::Result, model::pattern};

const PAGE_SIZE: i32 = 25;
/// How many deliveries an endpoint's screen has of its queue, and of its latest.
const GLANCE: i32 = 5;
const SNIPPETS: [(&str, &str); 6] = [
    ("Node.js", include_str!("snippets/verify.mjs")),
    ("Python", include_str!("snippets/verify.py")),
    ("Go", include_str!("snippets/verify.go")),
    ("Java", include_str!("snippets/Webhooks.java")),
    ("PHP", include_str!("snippets/verify.php")),
    ("Ruby", include_str!("snippets/verify.rb")),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    search: String,
    page: String,
}

#[derive(Template)]
#[template(path = "endpoints.html")]
struct List {
    me: Viewer,
    asked: Search,
    endpoints: Vec<(v1::Endpoint, v1::EndpointStatus, Chart)>,
    next_page: String,
}

#[derive(Template)]
#[template(path = "endpoint.html")]
struct One {
    me: Viewer,
    endpoint: v1::Endpoint,
    status: v1::EndpointStatus,
    hold_up: Option<HoldUp>,
    chart: Chart,
    queue: Rows,
    latest: Rows,
    /// The declared types that it takes.
    types: Vec<String>,
}

pub async fn list(me: Viewer, Input(asked): Input<Search>) -> Screen {
    let request = v1::ListEndpointsRequest {
        query: asked.search.clone(),
        page_token: asked.page.clone(),
        page_size: PAGE_SIZE,
        trouble_first: true,
        with_last_day: true,
        ..Default::default()
    };
    let page = me.api.list_endpoints(&me.caller, request).await?;
    let row = |endpoint: v1::Endpoint| {
        let status = endpoint.status.clone().unwrap_or_default();
        let chart = Chart::new(&status.last_day, Utc::now());
        (endpoint, status, chart)
    };
    let endpoints = page.endpoints.into_iter().map(row).collect();
    html(List { me, asked, endpoints, next_page: page.next_page_token })
}

pub async fn one(me: Viewer, Path(id): Path<String>) -> Screen {
    let endpoint = me.endpoint(&id).await?;
    let status = endpoint.status.clone().unwrap_or_default();
    let stats = v1::GetStatsRequest { endpoint_id: id.clone(), ..Default::default() };
    let chart = Chart::new(&me.api.get_stats(&me.caller, stats).await?.hours, Utc::now());

    let glance =
        v1::ListDeliveriesRequest { endpoint_id: id, page_size: GLANCE, ..Default::default() };
    let in_state = |state: v1::DeliveryState, oldest_first| v1::ListDeliveriesRequest {
        state: state.into(),
        oldest_first,
        ..glance.clone()
    };
    let queue = Rows::list(&me, in_state(v1::DeliveryState::Pending, true)).await?;
    let latest = Rows::list(&me, in_state(v1::DeliveryState::Delivered, false)).await?;
    let hold_up = hold_up::of(&endpoint, head_error(&me, &queue).await?.as_deref());

    let takes = pattern::matcher(&endpoint.event_types);
    let types =
        me.event_types().await?.into_iter().map(|it| it.name).filter(|it| takes(it)).collect();
    html(One { me, endpoint, status, hold_up, chart, queue, latest, types })
}

/// It changes with the secret, so one that has been revealed leaves the screen when it is rotated.
pub fn version(endpoint: &v1::Endpoint) -> String {
    endpoint.update_time.unwrap_or_default().to_string()
}

async fn head_error(me: &Viewer, queue: &Rows) -> Result<Option<String>> {
    let Some(head) = queue.first().filter(|it| it.attempt_count > 0) else { return Ok(None) };
    let filter = Some(v1::AttemptFilter { delivery_id: head.id.clone(), ..Default::default() });
    let request = v1::ListAttemptsRequest { filter, page_size: 1, ..Default::default() };
    let last = me.api.list_attempts(&me.caller, request).await?.attempts.pop();
    Ok(last.filter(|it| !it.success).map(|it| it.error))
}

impl One {
    fn pull_command(&self) -> String {
        let url = format!("{}/v1/webhooks/{}/pull", self.me.api.public_url, self.endpoint.id);
        let body = r#"{"ack": "", "wait_ms": 30000}"#;
        format!("curl {url} \\\n  -H \"authorization: Bearer $TOKEN\" \\\n  --json '{body}'")
    }

    /// The settings that are in use, in words.
    fn settings(&self) -> Vec<(&'static str, String)> {
        let it = &self.endpoint;
        let mut all = vec![
            (
                "Events",
                if it.event_types == [pattern::EVERY_TYPE] {
                    "All".into()
                } else {
                    it.event_types.join(", ")
                },
            ),
            ("Filter", it.filter.clone()),
        ];
        if !it.pull {
            let body = match &*it.template {
                "" => super::fields::format_words(it.format()).into(),
                preset if crate::script::is_preset(preset) => words::address(it),
                _ => "Made by a template".into(),
            };
            let order = match it.concurrency {
                ..=1 => "One request at a time, in order".into(),
                many => format!("{many} requests at a time, in order for each ordering key"),
            };
            let rate =
                (it.rate_limit > 0.0).then(|| format!("{} requests a second", it.rate_limit));
            let batch = it.batch.map(|it| format!("Up to {} events", it.max_events));
            all.extend([
                ("Body", body),
                ("Order", order),
                ("Rate limit", rate.unwrap_or_default()),
                ("Batches", batch.unwrap_or_default()),
                ("Headers", it.headers.keys().cloned().collect::<Vec<_>>().join(", ")),
                ("OAuth2", it.oauth2.as_ref().map(|it| it.token_url.clone()).unwrap_or_default()),
            ]);
        }
        all.retain(|(_, value)| !value.is_empty());
        all
    }
}
