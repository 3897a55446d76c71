//! Sending many events again, after a look at how many they are.

use askama::Template;
use chrono::{TimeDelta, Utc};
use hooklane::v1::{self, ReplayScope as Scope};
use serde::Deserialize;

use super::{
    viewer::{Done, Input, Screen, Viewer, html, instant},
    words,
};
use crate::{
    api::error::Result,
    model::invalid::{self, Invalid},
};

struct Choice {
    scope: Scope,
    name: &'static str,
    label: &'static str,
    hint: &'static str,
}

static CHOICES: [Choice; 5] = [
    Choice {
        scope: Scope::Failed,
        name: "failed",
        label: "Failed",
        hint: "Their retries ran out.",
    },
    Choice {
        scope: Scope::Skipped,
        name: "skipped",
        label: "Skipped",
        hint: "They were taken out of the queue.",
    },
    Choice {
        scope: Scope::Filtered,
        name: "filtered",
        label: "Filtered",
        hint: "The filter kept them back. Its present form applies.",
    },
    Choice {
        scope: Scope::Missing,
        name: "missing",
        label: "Never sent",
        hint: "They happened before the endpoint was added, or before it took their type.",
    },
    Choice {
        scope: Scope::All,
        name: "all",
        label: "All that have finished",
        hint: "Delivered ones too, as after you have lost data.",
    },
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    endpoint_id: String,
    scope: String,
    start_time: String,
    end_time: String,
}

#[derive(Template)]
#[template(path = "recover.html")]
struct Form {
    me: Viewer,
    asked: Asked,
    endpoints: Vec<v1::Endpoint>,
    choices: Vec<&'static Choice>,
    kept_for: String,
}

#[derive(Template)]
#[template(path = "count.html")]
struct Count {
    asked: Asked,
    endpoint: v1::Endpoint,
    waiting: i64,
    count: i64,
    label: &'static str,
    /// The choices that would find something.
    others: Vec<&'static str>,
}

pub async fn form(me: Viewer, Input(mut asked): Input<Asked>) -> Screen {
    if asked.start_time.is_empty() {
        asked.start_time = (Utc::now() - TimeDelta::days(1)).to_rfc3339();
    }
    let endpoints = me.endpoints(&asked.endpoint_id).await?;
    let is_offered = |it: &&Choice| it.scope != Scope::Missing || me.api.may_backfill(&me.caller);
    let choices = CHOICES.iter().filter(is_offered).collect();
    let kept_for = crate::model::span::words(me.api.retention.as_secs_f64());
    html(Form { me, asked, endpoints, choices, kept_for })
}

pub async fn count(me: Viewer, Input(mut asked): Input<Asked>) -> Result<Done> {
    // What is replayed later must not include events that were never counted.
    if asked.end_time.is_empty() {
        asked.end_time = Utc::now().to_rfc3339();
    }
    let found = asked.run(&me, true).await?;
    let would_find = |it: &&Choice| found.other_scopes().any(|scope| scope == it.scope);
    let others = CHOICES.iter().filter(would_find).map(|it| it.label).collect();
    let endpoint = me.endpoint(&asked.endpoint_id).await?;
    let waiting = endpoint.status.as_ref().map_or(0, |it| it.pending_count);
    Done::default().show(Count {
        label: asked.choice()?.label,
        asked,
        endpoint,
        waiting,
        count: found.count,
        others,
    })
}

pub async fn replay(me: Viewer, Input(asked): Input<Asked>) -> Result<Done> {
    let count = asked.run(&me, false).await?.count;
    let notice = format!("Queued {}.", words::events(&count));
    Ok(Done::notice(notice).go(format!("endpoints/{}", asked.endpoint_id)))
}

impl Asked {
    fn choice(&self) -> Result<&'static Choice, Invalid> {
        CHOICES.iter().find(|it| it.name == self.scope).ok_or(Invalid::new("scope", "is required"))
    }

    async fn run(&self, me: &Viewer, dry_run: bool) -> Result<v1::ReplayDeliveriesResponse> {
        invalid::required("start_time", &self.start_time)?;
        let request = v1::ReplayDeliveriesRequest {
            endpoint_id: self.endpoint_id.clone(),
            scope: self.choice()?.scope.into(),
            start_time: instant("start_time", &self.start_time)?,
            end_time: instant("end_time", &self.end_time)?,
            dry_run,
        };
        me.api.replay_deliveries(&me.caller, request).await
    }
}
