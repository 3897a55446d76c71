//! One delivery: its event, its attempts, and both sides of one of them.

use askama::{Template, filters::HtmlSafe};
use axum::extract::Path;
use hooklane::v1;
use serde::Deserialize;

use super::{
    parts,
    viewer::{Input, Screen, Viewer, html},
    words,
};
use crate::api::error::Result;

const PAGE_SIZE: i32 = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Chosen {
    /// Empty means the newest of the page.
    attempt: String,
    page: String,
}

#[derive(Template)]
#[template(path = "delivery.html")]
struct One {
    me: Viewer,
    delivery: v1::Delivery,
    event: v1::Event,
    endpoint: v1::Endpoint,
    page: String,
    attempts: v1::ListAttemptsResponse,
    /// The attempt whose two sides are on show.
    shown: Option<String>,
    exchange: Option<Exchange>,
}

#[derive(Template)]
#[template(path = "exchange.html")]
pub struct Exchange {
    attempt: v1::Attempt,
    sides: v1::GetAttemptResponse,
}

impl HtmlSafe for Exchange {}

impl Exchange {
    pub async fn of(me: &Viewer, id: String) -> Result<Self> {
        let mut sides = me.api.get_attempt(&me.caller, v1::GetAttemptRequest { id }).await?;
        Ok(Self { attempt: sides.attempt.take().unwrap_or_default(), sides })
    }
}

pub async fn one(me: Viewer, Path(id): Path<String>, Input(chosen): Input<Chosen>) -> Screen {
    let found = me.api.get_delivery(&me.caller, v1::GetDeliveryRequest { id }).await?;
    let mut delivery = found.delivery.unwrap_or_default();
    let request = v1::ListAttemptsRequest {
        filter: Some(v1::AttemptFilter { delivery_id: delivery.id.clone(), ..Default::default() }),
        page_size: PAGE_SIZE,
        page_token: chosen.page.clone(),
    };
    let attempts = me.api.list_attempts(&me.caller, request).await?;
    let listed = &attempts.attempts;
    let shown =
        listed.iter().find(|it| it.id == chosen.attempt).or(listed.first()).map(|it| it.id.clone());
    let event = delivery.event.take().unwrap_or_default();
    let exchange = match shown.clone().filter(|id| event.erased || !me.has_kept(id)) {
        Some(id) => Some(Exchange::of(&me, id).await?),
        None => None,
    };
    let endpoint = me.endpoint(&delivery.endpoint_id).await?;
    html(One { me, delivery, event, endpoint, page: chosen.page, attempts, shown, exchange })
}

impl One {
    fn waits(&self) -> bool {
        self.delivery.state() == v1::DeliveryState::Pending
    }

    fn is_disabled(&self) -> bool {
        self.endpoint.status.as_ref().is_some_and(|it| it.disabled)
    }

    fn is_shown(&self, attempt: &v1::Attempt) -> bool {
        self.shown.as_ref() == Some(&attempt.id)
    }

    /// Why it has not arrived, if it has not.
    fn explanation(&self) -> String {
        match self.delivery.state() {
            v1::DeliveryState::Delivered => "",
            v1::DeliveryState::Failed => "Its retries ran out.",
            v1::DeliveryState::Skipped => "It was taken out of the queue.",
            v1::DeliveryState::Filtered => "It did not match the endpoint's filter.",
            _ if self.is_disabled() => "It waits until the endpoint is enabled.",
            _ if self.endpoint.pull => "It waits to be pulled and confirmed.",
            _ if self.delivery.next_attempt_time.is_none() => "It waits for its turn.",
            _ => return words::next_try(&self.delivery.next_attempt_time),
        }
        .into()
    }
}
