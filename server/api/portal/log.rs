//! The log of deliveries, and the table that shows them.

use std::time::{Duration, Instant};

use askama::{Template, filters::HtmlSafe};
use hooklane::v1::{self, DeliveryState};
use serde::{Deserialize, Serialize};

use super::{
    parts,
    viewer::{Input, Screen, Viewer, html, instant},
    words,
};
use crate::{
    api::error::{Error, Result},
    model::ids,
};

const PAGE_SIZE: i32 = 50;
/// A listing gives short pages while it passes over many rows. A screen goes on with it for so long.
const SEARCH_TIME: Duration = Duration::from_millis(80);
const STATES: [(&str, &str, DeliveryState); 5] = [
    ("delivered", "Delivered", DeliveryState::Delivered),
    ("pending", "Waiting or failing", DeliveryState::Pending),
    ("failed", "Failed", DeliveryState::Failed),
    ("skipped", "Skipped", DeliveryState::Skipped),
    ("filtered", "Filtered", DeliveryState::Filtered),
];

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Filter {
    search: String,
    endpoint: String,
    state: String,
    event_types: String,
    start_time: String,
    end_time: String,
    page: String,
}

#[derive(Template)]
#[template(path = "log.html")]
struct Log {
    me: Viewer,
    filter: Filter,
    types: Vec<v1::EventType>,
    rows: Rows,
}

#[derive(Default, Template)]
#[template(path = "rows.html")]
pub struct Rows {
    deliveries: Vec<v1::Delivery>,
    next_page: String,
    /// With none, the table has no column for them.
    endpoints: Vec<v1::Endpoint>,
}

impl HtmlSafe for Rows {}

pub async fn list(me: Viewer, Input(filter): Input<Filter>) -> Screen {
    let state = STATES.iter().find(|(name, ..)| *name == filter.state);
    let search = filter.search.trim();
    let request = v1::ListDeliveriesRequest {
        query: search.into(),
        endpoint_id: filter.endpoint.clone(),
        state: state.map(|it| it.2).unwrap_or_default().into(),
        event_types: super::fields::patterns(&filter.event_types).collect(),
        start_time: instant("start_time", &filter.start_time)?,
        end_time: instant("end_time", &filter.end_time)?,
        page_token: filter.page.clone(),
        page_size: PAGE_SIZE,
        ..Default::default()
    };
    let rows = match ids::DELIVERY.decode(search) {
        Some(_) => Rows::only(&me, search).await?,
        None => Rows::list(&me, request).await?,
    };
    let rows = Rows { endpoints: me.endpoints(&filter.endpoint).await?, ..rows };
    html(Log { types: me.event_types().await?, me, filter, rows })
}

impl Filter {
    fn is_set(&self) -> bool {
        Self { page: String::new(), ..self.clone() } != Self::default()
    }

    fn address(&self, page: &str) -> String {
        let query = serde_html_form::to_string(Self { page: page.into(), ..self.clone() });
        format!("log?{}", query.unwrap_or_default())
    }
}

impl Rows {
    pub async fn list(me: &Viewer, request: v1::ListDeliveriesRequest) -> Result<Self> {
        let (began, mut rows) = (Instant::now(), Self::default());
        let mut request = v1::ListDeliveriesRequest { omit_data: true, ..request };
        loop {
            let page =
                me.api.list_deliveries(&me.caller, request.clone()).await.map_err(as_named)?;
            request.page_size -= page.deliveries.len() as i32;
            request.page_token = page.next_page_token;
            rows.deliveries.extend(page.deliveries);
            if request.page_size <= 0
                || request.page_token.is_empty()
                || began.elapsed() > SEARCH_TIME
            {
                return Ok(Self { next_page: request.page_token, ..rows });
            }
        }
    }

    async fn only(me: &Viewer, id: &str) -> Result<Self> {
        match me.api.get_delivery(&me.caller, v1::GetDeliveryRequest { id: id.into() }).await {
            Err(error) if error.code() == tonic::Code::NotFound => Ok(Self::default()),
            found => {
                Ok(Self { deliveries: found?.delivery.into_iter().collect(), ..Self::default() })
            }
        }
    }

    pub fn first(&self) -> Option<&v1::Delivery> {
        self.deliveries.first()
    }

    fn endpoint_name(&self, id: &str) -> String {
        self.endpoints.iter().find(|it| it.id == id).map_or_else(|| id.into(), words::name)
    }
}

fn as_named(error: Error) -> Error {
    error.rename_field(|field| if field == "query" { "search" } else { field }.into())
}
