//! What the buttons on an endpoint and on a delivery do.

use askama::Template;
use axum::extract::Path;
use hooklane::v1;
use serde::Deserialize;

use super::{
    delivery::Exchange,
    endpoints::version,
    viewer::{Done, Input, Viewer},
};
use crate::api::error::Result;

type Id = Path<String>;

#[derive(Template)]
#[template(path = "secret.html")]
struct Secret {
    label: &'static str,
    text: String,
    version: String,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<div id="example" data-keep tabindex="-1">{{ exchange }}</div>"#
)]
struct Example {
    exchange: Exchange,
}

#[derive(Deserialize)]
pub struct Test {
    #[serde(default)]
    event_type: String,
}

#[derive(Deserialize)]
pub struct Rotation {
    overlap_hours: u16,
}

#[derive(Deserialize)]
pub struct Deletion {
    /// The customer has been told that events wait.
    #[serde(default)]
    confirmed: bool,
}

pub async fn enable(me: Viewer, Path(id): Id) -> Result<Done> {
    me.api.enable_endpoint(&me.caller, v1::EnableEndpointRequest { id }).await?;
    Ok(Done::notice("The endpoint is enabled."))
}

pub async fn disable(me: Viewer, Path(id): Id) -> Result<Done> {
    me.api.disable_endpoint(&me.caller, v1::DisableEndpointRequest { id }).await?;
    Ok(Done::notice("The endpoint is disabled. Its events wait for it."))
}

pub async fn delete(me: Viewer, Path(id): Id, Input(asked): Input<Deletion>) -> Result<Done> {
    let request = v1::DeleteEndpointRequest { id, force: asked.confirmed };
    match me.api.delete_endpoint(&me.caller, request).await {
        Err(error) if error.code() == tonic::Code::FailedPrecondition => Ok(Done::ask(
            "Delete it with its new events?",
            "Events have just come for it. They would never be sent.".into(),
        )),
        deleted => deleted.map(|_| Done::notice("The endpoint is deleted.").go("endpoints".into())),
    }
}

pub async fn test(me: Viewer, Path(id): Id, Input(asked): Input<Test>) -> Result<Done> {
    let request = v1::TestEndpointRequest { id, event_type: asked.event_type };
    let attempt = me.api.test_endpoint(&me.caller, request).await?.attempt.unwrap_or_default();
    Done::default().show(Example { exchange: Exchange::of(&me, attempt.id).await? })
}

pub async fn reveal_secret(me: Viewer, Path(id): Id) -> Result<Done> {
    let version = version(&me.endpoint(&id).await?);
    let text = me.api.get_secret(&me.caller, v1::GetSecretRequest { id }).await?.secret;
    Done::default().show(Secret { label: "Signing secret", text, version })
}

pub async fn rotate_secret(
    me: Viewer,
    Path(id): Id,
    Input(asked): Input<Rotation>,
) -> Result<Done> {
    let overlap = Some(v1::Duration { seconds: i64::from(asked.overlap_hours) * 3_600, nanos: 0 });
    let request = v1::RotateSecretRequest { id: id.clone(), overlap, ..Default::default() };
    let text = me.api.rotate_secret(&me.caller, request).await?.secret;
    let version = version(&me.endpoint(&id).await?);
    Done::notice("The secret is rotated.").show(Secret { label: "Signing secret", text, version })
}

pub async fn reset_pull_token(me: Viewer, Path(endpoint_id): Id) -> Result<Done> {
    let request = v1::ResetPullTokenRequest { endpoint_id };
    let text = me.api.reset_pull_token(&me.caller, request).await?.token;
    Done::notice("Copy the token now. It is not shown again.").show(Secret {
        label: "Token",
        text,
        version: String::new(),
    })
}

pub async fn retry(me: Viewer, Path(id): Id) -> Result<Done> {
    let request = v1::RetryDeliveryRequest { id: id.clone() };
    let queued = me.api.retry_delivery(&me.caller, request).await?.delivery.unwrap_or_default();
    Ok(match queued.id == id {
        true => Done::notice("Trying it now."),
        false => Done::notice("It is queued again, last in line.").go(format!("log/{}", queued.id)),
    })
}

pub async fn skip(me: Viewer, Path(id): Id) -> Result<Done> {
    me.api.skip_delivery(&me.caller, v1::SkipDeliveryRequest { id }).await?;
    Ok(Done::notice("It is skipped. You can send it later from Recover."))
}
