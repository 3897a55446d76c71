//! Times listings and searches.

use std::time::Instant;

use crate::{load::Stage, report::median, support::v1};

/// Of three calls, in milliseconds.
pub struct Timed {
    /// It may have had to read from the disk.
    pub first: f64,
    pub median: f64,
}

pub async fn timed(call: impl AsyncFn()) -> Timed {
    let mut runs = Vec::new();
    for _ in 0..3 {
        let began = Instant::now();
        call().await;
        runs.push(began.elapsed().as_secs_f64() * 1e3);
    }
    Timed { first: runs[0], median: median(runs, |it| *it) }
}

/// Times the first page, and one from the middle of the log, of every kind of listing. Returns
/// the slowest, and the slowest first call of any.
pub async fn slowest_listing(stage: &Stage, oldest: &str) -> (String, Timed) {
    let (api, endpoint) = (&stage.server, &stage.endpoints[0]);
    let middle = api.database.count("SELECT (min(seq) + max(seq)) / 2 FROM hooklane.events").await;
    let mut times = Vec::new();
    macro_rules! time {
        ($service:ident . $method:ident, $request:ident, $($fields:tt)*) => {
            for page_token in [String::new(), format!("page_{middle:x}")] {
                let request = v1::$request { page_token, $($fields)* ..Default::default() };
                let name = format!("{} {}", stringify!($method), stringify!($($fields)*));
                times.push((name, timed(async || drop(api.$service().$method(request.clone()).await.unwrap())).await));
            }
        };
    }
    let owner = || "owner-0".to_owned();
    time!(endpoints.list_endpoints, ListEndpointsRequest, trouble_first: true,);
    time!(deliveries.list_events, ListEventsRequest,);
    time!(deliveries.list_events, ListEventsRequest, owner: owner(),);
    time!(deliveries.list_events, ListEventsRequest, event_id: oldest.into(),);
    time!(deliveries.list_events, ListEventsRequest, r#type: "order.rare".into(),);
    time!(deliveries.list_events, ListEventsRequest, owner: owner(), r#type: "order.rare".into(),);
    time!(deliveries.list_events, ListEventsRequest, subject: "orders/4711".into(),);
    time!(deliveries.list_events, ListEventsRequest, query: "order 4711".into(),);
    time!(deliveries.list_deliveries, ListDeliveriesRequest, event_id: oldest.into(),);
    for state in 0..=4 {
        time!(deliveries.list_deliveries, ListDeliveriesRequest, state,);
        time!(deliveries.list_deliveries, ListDeliveriesRequest, state, owner: owner(),);
        time!(deliveries.list_deliveries, ListDeliveriesRequest, state, endpoint_id: endpoint.clone(), oldest_first: true,);
    }
    for failures_only in [false, true] {
        let all = v1::AttemptFilter { failures_only, ..Default::default() };
        for filter in [
            v1::AttemptFilter { owner: owner(), ..all.clone() },
            v1::AttemptFilter { event_id: oldest.into(), ..all.clone() },
            all,
        ] {
            time!(deliveries.list_attempts, ListAttemptsRequest, filter: Some(filter.clone()),);
        }
    }
    let first = times.iter().map(|(_, it)| it.first).fold(0.0, f64::max);
    let (name, slowest) =
        times.into_iter().max_by(|a, b| a.1.median.total_cmp(&b.1.median)).unwrap();
    (name.split([':', ',']).next().unwrap().trim().into(), Timed { first, ..slowest })
}
