//! The screens of the event types.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Path;
use hooklane::v1;

use super::{
    parts,
    viewer::{Screen, Viewer, html},
};

/// Types by what stands before their first full stop. Those without one are under the empty text.
pub type Groups = BTreeMap<String, Vec<v1::EventType>>;

#[derive(Template)]
#[template(path = "catalogue.html")]
struct List {
    me: Viewer,
    groups: Groups,
}

#[derive(Template)]
#[template(path = "event_type.html")]
struct One {
    me: Viewer,
    declared: v1::EventType,
}

pub fn grouped(types: Vec<v1::EventType>) -> Groups {
    let mut groups = Groups::new();
    for declared in types {
        let group = declared.name.split_once('.').map_or("", |(first, _)| first);
        groups.entry(group.into()).or_default().push(declared);
    }
    groups
}

pub async fn list(me: Viewer) -> Screen {
    html(List { groups: grouped(me.event_types().await?), me })
}

pub async fn one(me: Viewer, Path(name): Path<String>) -> Screen {
    let found = me.api.get_event_type(&me.caller, v1::GetEventTypeRequest { name }).await?;
    html(One { me, declared: found.event_type.unwrap_or_default() })
}
