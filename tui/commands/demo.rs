//! `hooklane demo`.

use std::{pin::pin, time::Instant};

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use clap::Args;
use futures_util::StreamExt;
use hooklane::{Client, presets::Preset, v1};
use serde_json::json;

use super::{
    get_endpoint,
    receiver::{Arrival, Receiver, Way, with_receiver},
};
use crate::{output::say, words};

const EVENTS: [&str; 2] = ["order.created", "order.paid"];

#[derive(Args)]
pub struct DemoArgs {
    /// How many requests the receiver fails. From 6 on, the endpoint is disabled, then mended
    #[arg(long, default_value_t = 3, value_name = "N")]
    fail_first: u32,
    /// Open a customer's portal instead, and keep traffic in it for an hour or until Ctrl-C
    #[arg(long, conflicts_with = "fail_first")]
    portal: bool,
}

/// What a careful receiver does: it checks signatures, and handles each id once.
struct Shop {
    failures_left: u32,
    handled: Vec<String>,
}

impl Shop {
    fn answer(&mut self, arrival: &Arrival) -> StatusCode {
        let Ok(id) = &arrival.id else { return StatusCode::UNAUTHORIZED };
        if self.failures_left > 0 {
            self.failures_left -= 1;
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        if !self.handled.contains(id) {
            self.handled.push(id.clone());
        }
        StatusCode::NO_CONTENT
    }
}

impl DemoArgs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let owner = hooklane::new_id("demo");
        let retry_policy = Some(Preset::Quick.into());
        let endpoint = v1::Endpoint { owner: owner.clone(), retry_policy, ..Default::default() };
        let show = async |receiver| self.show(client, receiver).await;
        let shown = match self.portal {
            true => super::demo_portal::run(client, &owner).await.map(|()| true),
            false => with_receiver(client, (Way::Push, 0), endpoint, None, show).await,
        };
        let erased = client.endpoints().delete_owner(v1::DeleteOwnerRequest { owner }).await;
        let finished = shown?;
        erased.context("cannot remove the demo's events")?;
        say("Removed the demo's endpoints and events.")?;
        ensure!(finished, "the demo was interrupted");
        Ok(())
    }

    async fn show(
        &self,
        client: &Client,
        Receiver { endpoint, mut arrivals, .. }: Receiver,
    ) -> Result<()> {
        say(format!("Added an endpoint at {}, with the retry preset `quick`.", endpoint.url))?;
        say(format!(
            "Its receiver checks signatures, skips repeated ids, and answers 503 to the first {} requests.",
            self.fail_first
        ))?;
        let filter = v1::AttemptFilter { endpoint_id: endpoint.id.clone(), ..Default::default() };
        let mut attempts = pin!(client.watch(filter, String::new()));
        // The first heartbeat shows that the watch is in place.
        attempts.next().await.transpose()?;

        let (started, mut emitted) = (Instant::now(), Vec::new());
        for event_type in EVENTS {
            emitted.push(
                client.emit(&endpoint.owner, event_type, &json!({ "order": 4711 })).await?.event_id,
            );
        }
        say(format!("Emitted {} and then {}.", EVENTS[0], EVENTS[1]))?;

        let (mut shop, mut delivered) =
            (Shop { failures_left: self.fail_first, handled: Vec::new() }, 0);
        while delivered < EVENTS.len() {
            let message = tokio::select! {
                Some(arrival) = arrivals.recv() => {
                    let status = shop.answer(&arrival);
                    let _ = arrival.answer.send(status);
                    continue;
                }
                message = attempts.next() => message.context("the watch ended")??,
            };
            let Some(attempt) = message.attempt else { continue };
            let (time, outcome) = (started.elapsed().as_secs_f64(), words::outcome(&attempt).1);
            say(format!(
                "{time:6.1}s  {:13}  attempt {}  {outcome}",
                attempt.event_type, attempt.number
            ))?;
            delivered += usize::from(attempt.success);
            if !attempt.success && attempt.next_attempt_time.is_none() {
                ensure!(
                    attempt.status_code.is_some(),
                    "the server cannot reach this machine's loopback: {}",
                    attempt.error
                );
                shop.failures_left = 0;
                mend(client, &endpoint.id).await?;
            }
        }
        ensure!(shop.handled == emitted, "the receiver got {:?}, not {emitted:?}", shop.handled);
        say("Both events arrived, signed and in order.")
    }
}

async fn mend(client: &Client, id: &str) -> Result<()> {
    let endpoint = get_endpoint(client, id).await?;
    let status = words::status(&endpoint);
    say(format!(
        "The endpoint is {}. It keeps its {} events.",
        words::state(&status).1,
        status.pending_count
    ))?;
    say("Mending the receiver, and enabling the endpoint.")?;
    client.endpoints().enable_endpoint(v1::EnableEndpointRequest { id: id.into() }).await?;
    Ok(())
}
