//! `hooklane demo --portal`: a shop's events, one receiver that takes them, and one that is to be mended.

use std::{io::IsTerminal, time::Duration};

use anyhow::Result;
use axum::http::StatusCode;
use hooklane::{Client, v1};
use serde_json::{Value, json};

use super::receiver::{Arrival, Receiver, Way, with_receiver};
use crate::output::say;

const TYPES: [(&str, &str); 3] = [
    ("order.created", "A customer has placed an order."),
    ("order.paid", "The payment for an order has arrived."),
    ("shipment.sent", "An order has left the warehouse."),
];
const KEY_HEADER: &str = "X-Api-Key";
/// The first of them go at once, so that there is a backlog to look at.
const EVENTS: usize = 3_600;
const BACKLOG: usize = 60;

pub async fn run(client: &Client, owner: &str) -> Result<()> {
    // A catalogue that is in use is not ours to change.
    let listed =
        client.event_types().list_event_types(v1::ListEventTypesRequest::default()).await?;
    let types = if listed.get_ref().event_types.is_empty() { &TYPES[..] } else { &[] };
    for (name, description) in types {
        let event_type = Some(declared(name, description));
        client
            .event_types()
            .declare_event_type(v1::DeclareEventTypeRequest { event_type, validate_only: false })
            .await?;
    }

    let endpoint = |description: &str| v1::Endpoint {
        owner: owner.into(),
        description: description.into(),
        ..Default::default()
    };
    let warehouse = endpoint(&format!("Warehouse, which wants the header {KEY_HEADER}"));
    let shown =
        with_receiver(client, (Way::Push, 0), endpoint("Accounting"), None, async |healthy| {
            let show = async |failing| {
                tokio::select! {
                    () = answer(healthy, |_| true) => Ok(()),
                    () = answer(failing, |it| it.headers.contains_key(KEY_HEADER)) => Ok(()),
                    result = traffic(client, owner) => result,
                }
            };
            with_receiver(client, (Way::Push, 0), warehouse, None, show).await.map(drop)
        })
        .await;
    for (name, _) in types {
        client
            .event_types()
            .delete_event_type(v1::DeleteEventTypeRequest { name: (*name).into() })
            .await?;
    }
    shown.map(drop)
}

async fn answer(mut receiver: Receiver, accepts: impl Fn(&Arrival) -> bool) {
    while let Some(arrival) = receiver.arrivals.recv().await {
        let is_accepted = arrival.id.is_ok() && accepts(&arrival);
        let _ = arrival.answer.send(if is_accepted {
            StatusCode::NO_CONTENT
        } else {
            StatusCode::UNAUTHORIZED
        });
    }
}

async fn traffic(client: &Client, owner: &str) -> Result<()> {
    for (number, (name, _)) in TYPES.iter().cycle().take(EVENTS).enumerate() {
        let id = 4711 + number / TYPES.len();
        let (subject, data_json) = (format!("orders/{id}"), order(id).to_string());
        client
            .emit_event(v1::Event {
                owner: owner.into(),
                r#type: (*name).into(),
                subject,
                data_json,
                ..Default::default()
            })
            .await?;
        if number == BACKLOG {
            open_portal(client, owner).await?;
        } else if number > BACKLOG {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    Ok(())
}

async fn open_portal(client: &Client, owner: &str) -> Result<()> {
    let request = v1::CreatePortalLinkRequest {
        owner: owner.into(),
        actor: "Demo".into(),
        ..Default::default()
    };
    let url = client.tokens().create_portal_link(request).await?.into_inner().url;
    say(format!("The portal is at {url}"))?;
    say(format!(
        "The warehouse answers 401. Edit it, add the header {KEY_HEADER} with any value, and retry. Ctrl-C ends the demo."
    ))?;
    if std::io::stdout().is_terminal() {
        // Without a browser, the link above will do.
        let _ = open::that_detached(url);
    }
    Ok(())
}

fn order(id: usize) -> Value {
    json!({ "id": id, "total": 500 + id * 37 % 2_000, "currency": "EUR" })
}

fn declared(name: &str, description: &str) -> v1::EventType {
    let properties = json!({
        "id": { "type": "integer" },
        "total": { "type": "integer", "description": "In cents" },
        "currency": { "type": "string" },
    });
    v1::EventType {
        name: name.into(),
        description: description.into(),
        schema_json: json!({ "type": "object", "properties": properties }).to_string(),
        example_json: order(4711).to_string(),
        deprecated: false,
    }
}
