//! Adding and editing an endpoint, and the preview of its filter and its template.

use askama::Template;
use axum::extract::Path;
use hooklane::v1;

use super::{
    catalogue::{self, Groups},
    fields::{self, Fields},
    parts::{self, Badge, Mood},
    viewer::{Done, Input, Screen, Viewer, decode, html},
};
use crate::{
    api::{
        auth::Access,
        error::{Error, Result},
    },
    model::{pattern, settings},
};

const PREVIEWS: i32 = 5;

#[derive(Template)]
#[template(path = "edit.html")]
struct Form {
    me: Viewer,
    /// Empty for a new one.
    id: String,
    fields: Fields,
    groups: Groups,
    most_concurrency: i32,
}

#[derive(Template)]
#[template(path = "preview.html")]
struct Previews {
    previews: Vec<v1::Preview>,
    /// There is no recent event, so a type's example was tried.
    is_example: bool,
}

pub async fn empty(me: Viewer) -> Screen {
    let (event_types, format) = (vec![pattern::EVERY_TYPE.into()], me.api.default_format.into());
    form(me, v1::Endpoint { event_types, format, ..Default::default() }).await
}

pub async fn filled(me: Viewer, Path(id): Path<String>) -> Screen {
    let endpoint = me.endpoint(&id).await?;
    form(me, endpoint).await
}

async fn form(me: Viewer, endpoint: v1::Endpoint) -> Screen {
    me.caller.require(Access::Manage)?;
    let groups = catalogue::grouped(me.event_types().await?);
    let has_box = |pattern: &str| match pattern.strip_suffix(".*") {
        Some(group) => groups.contains_key(group),
        None => groups.values().flatten().any(|it| it.name == pattern),
    };
    let fields = Fields::of(&endpoint, has_box);
    let most_concurrency = me.api.owner_concurrency.max(endpoint.concurrency);
    html(Form { me, id: endpoint.id, fields, groups, most_concurrency })
}

pub async fn create(me: Viewer, Input(fields): Input<Fields>) -> Result<Done> {
    let endpoint = Some(fields.settings()?);
    let request = v1::CreateEndpointRequest { endpoint, ..Default::default() };
    let created = me.api.create_endpoint(&me.caller, request).await.map_err(as_named)?;
    let id = created.endpoint.unwrap_or_default().id;
    Ok(Done::notice("The endpoint is added. It gets events from now on.")
        .go(format!("endpoints/{id}")))
}

/// What someone else has changed while the form was open stays changed.
pub async fn update(
    me: Viewer,
    Path(id): Path<String>,
    Input(fields): Input<Fields>,
) -> Result<Done> {
    let (before, mut after) =
        (decode::<Fields>(fields.before.as_bytes())?.settings()?, fields.settings()?);
    let (paths, back) = (settings::differences(&before, &after), format!("endpoints/{id}"));
    if paths.is_empty() {
        return Ok(Done::notice("Nothing was changed.").go(back));
    }
    let lost = fields::left_behind(&before, &fields.kind);
    if !lost.is_empty() && !fields.confirmed {
        return Ok(Done::ask(
            "Change the kind of endpoint?",
            format!("This removes its {}.", lost.join(", ")),
        ));
    }
    if fields.kind == "url" {
        // An empty value keeps a stored header.
        let stored = me.endpoint(&id).await?.headers.into_keys();
        for name in stored.filter(|it| !before.headers.contains_key(it)) {
            after.headers.entry(name).or_default();
        }
    }
    let request = v1::UpdateEndpointRequest {
        endpoint: Some(v1::Endpoint { id, ..after }),
        update_mask: Some(v1::FieldMask { paths }),
        ..Default::default()
    };
    me.api.update_endpoint(&me.caller, request).await.map_err(as_named)?;
    Ok(Done::notice("The changes are saved.").go(back))
}

pub async fn preview(me: Viewer, Input(fields): Input<Fields>) -> Result<Done> {
    let endpoint = fields.settings()?;
    let tried = async |example| {
        let request = v1::PreviewEndpointRequest {
            endpoint: Some(endpoint.clone()),
            example,
            count: PREVIEWS,
        };
        Result::<_>::Ok(
            me.api.preview_endpoint(&me.caller, request).await.map_err(as_named)?.previews,
        )
    };
    let mut previews = tried(None).await?;
    let is_example = previews.is_empty();
    if is_example {
        let takes = pattern::matcher(&endpoint.event_types);
        let types = me.event_types().await?.into_iter().filter(|it| takes(&it.name));
        for declared in types.take(PREVIEWS as usize).collect::<Vec<_>>() {
            match tried(Some(v1::Event { r#type: declared.name, ..Default::default() })).await {
                // It has no example.
                Err(error) if error.code() == tonic::Code::FailedPrecondition => {}
                found => previews.extend(found?),
            }
        }
    }
    Done::default().show(Previews { previews, is_example })
}

/// `endpoint.tls.key_pem` is the field `key_pem`.
fn as_named(error: Error) -> Error {
    error.rename_field(|field| field.rsplit('.').next().unwrap_or(field).into())
}

fn verdict(preview: &v1::Preview) -> Badge {
    let (mood, text) = match (preview.error.is_empty(), preview.matched) {
        (false, _) => (Mood::Bad, "Would fail"),
        (true, true) => (Mood::Good, "Would be sent"),
        (true, false) => (Mood::Neutral, "Would be filtered"),
    };
    Badge { mood, text: text.into() }
}
