//! Times listings and searches.

use std::time::Instant;

use crate::{load::Stage, report::median, support::v1};

/// Of three calls, in milliseconds.
pub struct Timed {
    /// It may have had to read from the disk.
    pub first: f64,
    pub median: f64,
}

impl Timed {
    /// The one with the highest median, and the slowest first call of any.
    pub fn slowest(times: Vec<(String, Self)>) -> (String, Self) {
        let first = times.iter().map(|(_, it)| it.first).fold(0.0, f64::max);
        let (name, slowest) =
            times.into_iter().max_by(|a, b| a.1.median.total_cmp(&b.1.median)).unwrap();
        (name, Self { first, ..slowest })
    }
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
    let rare = || vec!["order.rare".to_owned()];
    let halfway =
        "SELECT extract(epoch FROM min(at) + (max(at) - min(at)) / 2)::bigint FROM hooklane.ledger";
    let end_time = Some(v1::Timestamp { seconds: api.database.count(halfway).await, nanos: 0 });
    time!(deliveries.list_events, ListEventsRequest, query: owner(),);
    for owner in [String::new(), owner()] {
        time!(endpoints.list_audit_entries, ListAuditEntriesRequest, owner: owner.clone(),);
        time!(deliveries.list_deliveries, ListDeliveriesRequest, end_time, owner: owner.clone(),);
        time!(deliveries.list_deliveries, ListDeliveriesRequest, event_types: rare(), owner: owner.clone(),);
        let request = v1::GetStatsRequest { owner, ..Default::default() };
        let stats =
            timed(async || drop(api.deliveries().get_stats(request.clone()).await.unwrap()));
        times.push(("get_stats".into(), stats.await));
    }
    for failures_only in [false, true] {
        let all = v1::AttemptFilter { failures_only, ..Default::default() };
        for filter in [
            v1::AttemptFilter { owner: owner(), ..all.clone() },
            v1::AttemptFilter { event_id: oldest.into(), ..all.clone() },
            v1::AttemptFilter { event_types: rare(), ..all.clone() },
            v1::AttemptFilter { end_time, ..all.clone() },
            all,
        ] {
            time!(deliveries.list_attempts, ListAttemptsRequest, filter: Some(filter.clone()),);
        }
    }
    let (name, slowest) = Timed::slowest(times);
    (name.split([':', ',']).next().unwrap().trim().into(), slowest)
}
