//! What each screen asks the server for.

use futures_util::future::try_join_all;
use hooklane::{Client, v1};
use tonic::{Code, Status};

use super::{arrangement::Arrangement, rows::Page};
use crate::commands::get_endpoint;

pub const PAGE_SIZE: i32 = 200;
/// To sort them or filter them by state, so many endpoints are read, trouble first.
pub const ARRANGED: usize = 5_000;
const SEARCHED_EVENTS: i32 = 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Stats,
    /// `selected` is fetched even if it has moved to another page.
    Overview {
        page: String,
        selected: Option<String>,
        arrangement: Arrangement,
    },
    Attempt(String),
    Audit {
        endpoint_id: String,
        page: String,
    },
    Endpoint {
        id: String,
        queue_page: String,
        history_page: String,
        failures_only: bool,
    },
    Delivery {
        id: String,
        page: String,
    },
    /// One that matched no endpoint.
    Event {
        owner: String,
        id: String,
    },
    Search {
        text: String,
        page: String,
    },
}

pub enum Fetched {
    Stats(v1::GetStatsResponse),
    Overview(Page<v1::Endpoint>),
    Attempt(Box<v1::GetAttemptResponse>),
    Audit(Page<v1::AuditEntry>),
    Endpoint {
        endpoint: Box<v1::Endpoint>,
        queue: Page<v1::Delivery>,
        history: Page<v1::Attempt>,
    },
    /// A delivery with no id stands for an event that matched no endpoint.
    Delivery {
        delivery: v1::Delivery,
        attempts: Page<v1::Attempt>,
    },
    Search {
        endpoints: Page<v1::Endpoint>,
        deliveries: Page<v1::Delivery>,
    },
}

impl Query {
    /// Whether an answer to one fits the other. Moving the selection makes no answer stale.
    pub fn is_for_same_rows(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Overview { page, arrangement, .. },
                Self::Overview { page: other, arrangement: its, .. },
            ) => (page, arrangement) == (other, its),
            _ => self == other,
        }
    }
}

/// A silent server must show as away, and not as an old screen.
pub async fn fetch(client: &Client, query: Query) -> Result<Fetched, Status> {
    client.within(std::time::Duration::from_secs(15), answer(client, query)).await
}

async fn answer(client: &Client, query: Query) -> Result<Fetched, Status> {
    Ok(match query {
        Query::Stats => Fetched::Stats(
            client.deliveries().get_stats(v1::GetStatsRequest::default()).await?.into_inner(),
        ),
        Query::Attempt(id) => Fetched::Attempt(
            client
                .deliveries()
                .get_attempt(v1::GetAttemptRequest { id })
                .await?
                .into_inner()
                .into(),
        ),
        Query::Audit { endpoint_id, page: page_token } => {
            let request = v1::ListAuditEntriesRequest {
                endpoint_id,
                page_token,
                page_size: PAGE_SIZE,
                ..Default::default()
            };
            let page = client.endpoints().list_audit_entries(request).await?.into_inner();
            Fetched::Audit(Page { rows: page.entries, next: page.next_page_token })
        }
        Query::Overview { arrangement, .. } if !arrangement.is_the_servers() => {
            let mut page =
                endpoints(client, arrangement.text.clone(), String::new(), 1_000).await?;
            while !page.next.is_empty() && page.rows.len() < ARRANGED {
                let more = endpoints(client, arrangement.text.clone(), page.next, 1_000).await?;
                page.rows.extend(more.rows);
                page.next = more.next;
            }
            arrangement.apply(&mut page.rows);
            Fetched::Overview(Page { next: String::new(), ..page })
        }
        Query::Overview { page, selected, arrangement } => {
            let mut page = endpoints(client, arrangement.text, page, PAGE_SIZE).await?;
            if let Some(id) = selected.filter(|id| page.rows.iter().all(|row| row.id != *id)) {
                match get_endpoint(client, &id).await {
                    Err(status) if status.code() == Code::NotFound => {}
                    moved => page.rows.push(moved?),
                }
            }
            Fetched::Overview(page)
        }
        Query::Endpoint { id, queue_page, history_page, failures_only } => {
            let queue = v1::ListDeliveriesRequest {
                endpoint_id: id.clone(),
                state: v1::DeliveryState::Pending.into(),
                oldest_first: true,
                page_token: queue_page,
                ..Default::default()
            };
            let history =
                v1::AttemptFilter { endpoint_id: id.clone(), failures_only, ..Default::default() };
            let (endpoint, queue, history) = tokio::try_join!(
                get_endpoint(client, &id),
                deliveries(client, queue),
                attempts(client, history, history_page)
            )?;
            Fetched::Endpoint { endpoint: endpoint.into(), queue, history }
        }
        Query::Delivery { id, page } => {
            let filter = v1::AttemptFilter { delivery_id: id.clone(), ..Default::default() };
            let delivery = client
                .deliveries()
                .get_delivery(v1::GetDeliveryRequest { id })
                .await?
                .into_inner()
                .delivery;
            Fetched::Delivery {
                delivery: delivery.unwrap_or_default(),
                attempts: attempts(client, filter, page).await?,
            }
        }
        Query::Event { owner, id } => {
            let request = v1::ListEventsRequest { owner, event_id: id, ..Default::default() };
            let event = client.deliveries().list_events(request).await?.into_inner().events.pop();
            let event = Some(event.ok_or_else(|| Status::not_found("the event has been removed"))?);
            Fetched::Delivery {
                delivery: v1::Delivery { event, ..Default::default() },
                attempts: Page::default(),
            }
        }
        Query::Search { text, page } => {
            let (endpoints, deliveries) = tokio::try_join!(
                endpoints(client, text.clone(), String::new(), PAGE_SIZE),
                search(client, text, page)
            )?;
            // Only the events are paged. More words narrow down the endpoints.
            Fetched::Search { endpoints: Page { next: String::new(), ..endpoints }, deliveries }
        }
    })
}

/// The deliveries of the events that a text finds, or the one that it is the id of.
async fn search(
    client: &Client,
    query: String,
    page_token: String,
) -> Result<Page<v1::Delivery>, Status> {
    if query.starts_with("dlv_")
        && let Ok(found) =
            client.deliveries().get_delivery(v1::GetDeliveryRequest { id: query.clone() }).await
    {
        return Ok(Page {
            rows: found.into_inner().delivery.into_iter().collect(),
            next: String::new(),
        });
    } else if query.len() > 255 {
        return Ok(Page::default());
    }
    let request = v1::ListEventsRequest {
        query,
        page_token,
        page_size: SEARCHED_EVENTS,
        omit_data: true,
        ..Default::default()
    };
    let events = match client.deliveries().list_events(request.clone()).await {
        // An owner's token sees deliveries, but no events.
        Err(status) if status.code() == Code::PermissionDenied => {
            return deliveries(
                client,
                v1::ListDeliveriesRequest { event_id: request.query, ..Default::default() },
            )
            .await;
        }
        events => events?.into_inner(),
    };
    let of_event = |event: v1::Event| async {
        let request = v1::ListDeliveriesRequest {
            owner: event.owner.clone(),
            event_id: event.id.clone(),
            ..Default::default()
        };
        let rows = deliveries(client, request).await?.rows;
        Ok::<_, Status>(if rows.is_empty() {
            vec![v1::Delivery { event: Some(event), ..Default::default() }]
        } else {
            rows
        })
    };
    Ok(Page {
        rows: try_join_all(events.events.into_iter().map(of_event)).await?.concat(),
        next: events.next_page_token,
    })
}

async fn endpoints(
    client: &Client,
    query: String,
    page_token: String,
    page_size: i32,
) -> Result<Page<v1::Endpoint>, Status> {
    let request = v1::ListEndpointsRequest {
        query,
        page_token,
        page_size,
        trouble_first: true,
        ..Default::default()
    };
    let page = client.endpoints().list_endpoints(request).await?.into_inner();
    Ok(Page { rows: page.endpoints, next: page.next_page_token })
}

async fn deliveries(
    client: &Client,
    request: v1::ListDeliveriesRequest,
) -> Result<Page<v1::Delivery>, Status> {
    let request = v1::ListDeliveriesRequest { page_size: PAGE_SIZE, omit_data: true, ..request };
    let page = client.deliveries().list_deliveries(request).await?.into_inner();
    Ok(Page { rows: page.deliveries, next: page.next_page_token })
}

async fn attempts(
    client: &Client,
    filter: v1::AttemptFilter,
    page_token: String,
) -> Result<Page<v1::Attempt>, Status> {
    let request =
        v1::ListAttemptsRequest { filter: Some(filter), page_size: PAGE_SIZE, page_token };
    let page = client.deliveries().list_attempts(request).await?.into_inner();
    Ok(Page { rows: page.attempts, next: page.next_page_token })
}
