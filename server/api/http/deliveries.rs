//! The routes that emit events, and read and retry their deliveries.

use axum::Json;
use chrono::{DateTime, Utc};
use hooklane::v1;
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{
    endpoints::in_json,
    extract::{Body, Call, Id, Params},
    views::{Attempt, Delivery, DeliveryState, Endpoint, Status, unless_empty},
};
use crate::api::{error::Result, present};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeliveryParams {
    /// An owner's token implies it. Otherwise, leaving it out means all owners.
    owner: Option<String>,
    event_id: Option<String>,
    state: Option<DeliveryState>,
    page_size: Option<i32>,
    page_token: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Deliveries {
    deliveries: Vec<Delivery>,
    next_page_token: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AttemptParams {
    delivery_id: Option<String>,
    failures_only: Option<bool>,
    page_size: Option<i32>,
    page_token: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Attempts {
    attempts: Vec<Attempt>,
    status: Status,
    next_page_token: Option<String>,
    /// On the first page: where `WatchAttempts` goes on.
    watch_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Retried {
    delivery: Delivery,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    owner: String,
    #[schema(example = "order.created")]
    r#type: String,
    /// Any JSON value. It is delivered byte for byte.
    #[schema(value_type = Value, required = false)]
    data: Option<Box<RawValue>>,
    /// Set it to make the call safe to repeat.
    id: Option<String>,
    subject: Option<String>,
    source: Option<String>,
    ordering_key: Option<String>,
    time: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
pub struct Emitted {
    event_id: String,
    delivery_count: i32,
    duplicate: bool,
}

/// Lists deliveries with their payloads, newest first
#[utoipa::path(get, path = "/v1/webhooks/deliveries", params(DeliveryParams), responses((status = OK, body = Deliveries)))]
pub async fn list_deliveries(
    call: Call,
    Params(params): Params<DeliveryParams>,
) -> Result<Json<Deliveries>> {
    list(call, String::new(), params).await
}

/// Lists one endpoint's deliveries with their payloads, newest first
#[utoipa::path(get, path = "/v1/webhooks/{id}/deliveries", params(("id" = String, Path), DeliveryParams),
    responses((status = OK, body = Deliveries)))]
pub async fn list_webhook_deliveries(
    call: Call,
    Id(id): Id,
    Params(params): Params<DeliveryParams>,
) -> Result<Json<Deliveries>> {
    call.0.get_endpoint(&call.1, v1::GetEndpointRequest { id: id.clone() }).await?;
    list(call, id, params).await
}

async fn list(
    Call(api, caller): Call,
    endpoint_id: String,
    params: DeliveryParams,
) -> Result<Json<Deliveries>> {
    let request = v1::ListDeliveriesRequest {
        endpoint_id,
        owner: params.owner.unwrap_or_default(),
        event_id: params.event_id.unwrap_or_default(),
        state: params.state.map_or(0, |state| state as i32),
        page_size: params.page_size.unwrap_or_default(),
        page_token: params.page_token.unwrap_or_default(),
        ..Default::default()
    };
    let page = api.list_deliveries(&caller, request).await?;
    let deliveries = page.deliveries.into_iter().map(Into::into).collect();
    Ok(Json(Deliveries { deliveries, next_page_token: unless_empty(page.next_page_token) }))
}

/// Lists an endpoint's attempts, newest first, with its status
#[utoipa::path(get, path = "/v1/webhooks/{id}/attempts", params(("id" = String, Path), AttemptParams),
    responses((status = OK, body = Attempts)))]
pub async fn list_attempts(
    Call(api, caller): Call,
    Id(id): Id,
    Params(params): Params<AttemptParams>,
) -> Result<Json<Attempts>> {
    let endpoint =
        api.get_endpoint(&caller, v1::GetEndpointRequest { id: id.clone() }).await?.endpoint;
    let request = v1::ListAttemptsRequest {
        filter: Some(v1::AttemptFilter {
            endpoint_id: id,
            delivery_id: params.delivery_id.unwrap_or_default(),
            failures_only: params.failures_only == Some(true),
            ..Default::default()
        }),
        page_size: params.page_size.unwrap_or_default(),
        page_token: params.page_token.unwrap_or_default(),
    };
    let page = api.list_attempts(&caller, request).await?;
    Ok(Json(Attempts {
        attempts: page.attempts.into_iter().map(Into::into).collect(),
        status: Endpoint::from(endpoint.unwrap_or_default()).status,
        next_page_token: unless_empty(page.next_page_token),
        watch_cursor: unless_empty(page.watch_cursor),
    }))
}

/// Tries a delivery that is in backoff now, or queues a finished one again
#[utoipa::path(post, path = "/v1/webhooks/deliveries/{id}/retry", params(("id" = String, Path)),
    responses((status = OK, body = Retried)))]
pub async fn retry_delivery(Call(api, caller): Call, Id(id): Id) -> Result<Json<Retried>> {
    let retried = api.retry_delivery(&caller, v1::RetryDeliveryRequest { id }).await?;
    Ok(Json(Retried { delivery: retried.delivery.unwrap_or_default().into() }))
}

/// Stores an event, and queues it for each subscribed endpoint of its owner
#[utoipa::path(post, path = "/v1/events", request_body = NewEvent, responses((status = OK, body = Emitted)))]
pub async fn emit(
    Call(api, caller): Call,
    headers: HeaderMap,
    Body(new): Body<NewEvent>,
) -> Result<Json<Emitted>> {
    let event = v1::Event {
        id: new.id.unwrap_or_default(),
        owner: new.owner,
        r#type: new.r#type,
        data_json: new.data.map(|data| Box::<str>::from(data).into()).unwrap_or_default(),
        subject: new.subject.unwrap_or_default(),
        source: new.source.unwrap_or_default(),
        time: new.time.map(present::time),
        ordering_key: new.ordering_key.unwrap_or_default(),
    };
    let traceparent =
        headers.get("traceparent").and_then(|it| it.to_str().ok()).unwrap_or_default();
    let v1::EmitResponse { event_id, delivery_count, duplicate } = api
        .emit(&caller, v1::EmitRequest { event: Some(event) }, traceparent)
        .await
        .map_err(in_json)?;
    Ok(Json(Emitted { event_id, delivery_count, duplicate }))
}
