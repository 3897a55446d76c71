//! Filters, pages and search.

use std::time::SystemTime;

use crate::support::*;

/// Follows a listing's tokens to its end, and returns the items of each page.
macro_rules! pages {
    ($client:expr, $method:ident, $field:ident, $request:expr) => {{
        let (mut request, mut pages) = ($request, Vec::new());
        loop {
            let page = $client.$method(request.clone()).await.unwrap().into_inner();
            pages.push(page.$field);
            if page.next_page_token.is_empty() {
                break pages;
            }
            request.page_token = page.next_page_token;
        }
    }};
}

#[tokio::test]
async fn endpoints_are_listed_by_age_or_by_trouble_and_can_be_searched() {
    let (server, good, bad) =
        (Server::start().await, Receiver::ok().await, Receiver::answering([500]).await);
    let named = |id: &str, endpoint| v1::Endpoint {
        id: id.into(),
        retry_policy: hour_long_waits(),
        ..endpoint
    };
    server.add(named("fine", endpoint(&format!("{}Billing_100%25", good.url)))).await;
    server.add_disabled(named("off", good.endpoint())).await;
    server.add(named("broken", bad.endpoint())).await;
    server.add(v1::Endpoint { owner: "Globex".into(), ..named("theirs", good.endpoint()) }).await;
    server.emit(["order.created"]).await;
    server.attempts_of("broken", 1).await;

    let ids = async |owner: &str, query: &str, trouble_first| {
        let request = v1::ListEndpointsRequest {
            owner: owner.into(),
            query: query.into(),
            trouble_first,
            page_size: 1,
            ..Default::default()
        };
        pages!(server.endpoints(), list_endpoints, endpoints, request)
            .concat()
            .into_iter()
            .map(|it| it.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(ids("", "", false).await, ["fine", "off", "broken", "theirs"]);
    assert_eq!(ids(OWNER, "", true).await, ["broken", "off", "fine"]);
    assert_eq!(ids("", "globex", true).await, ["theirs"]);
    assert_eq!(ids("", "billing_100%", false).await, ["fine"]);

    let request = v1::ListEndpointsRequest { page_token: "nonsense".into(), ..Default::default() };
    assert_refused(
        server.endpoints().list_endpoints(request).await,
        Code::InvalidArgument,
        "page_token",
    );
}

#[tokio::test]
async fn every_filter_of_deliveries_and_attempts_pages_through_the_same_rows() {
    let (server, receiver) = (
        Server::start().await,
        Receiver::deciding(|it| if it.index % 3 == 0 { 500 } else { 200 }).await,
    );
    let mut ids = Vec::new();
    for owner in [OWNER, OWNER, "other"] {
        ids.push(
            server
                .add(v1::Endpoint {
                    owner: owner.into(),
                    retry_policy: give_up_at_once(),
                    ..receiver.endpoint()
                })
                .await
                .id,
        );
    }
    let events = server.emit_all([OWNER, "other"].repeat(6).into_iter().map(event_for)).await;
    for id in &ids {
        server.drained(id).await;
    }
    let deliveries: Vec<_> = server.deliveries_of("").await.into_iter().rev().collect();
    let attempts: Vec<_> = server.attempts(Default::default()).await.into_iter().rev().collect();
    assert_eq!((deliveries.len(), attempts.len()), (18, 18));

    let fits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
    for choice in 0..32 {
        let pick = |bit: u32, value: &str| {
            if choice >> bit & 1 == 1 { value.to_owned() } else { String::new() }
        };
        let (owner, endpoint_id, event_id, failures_only) =
            (pick(0, OWNER), pick(1, &ids[0]), pick(2, &events[0]), choice & 8 > 0);
        let (state, delivery_id) = (
            if failures_only { DeliveryState::Failed.into() } else { 0 },
            pick(4, &deliveries[17].id),
        );

        let wanted = deliveries.iter().filter(|it| {
            let event = it.event.as_ref().unwrap();
            fits(&owner, &event.owner)
                && fits(&endpoint_id, &it.endpoint_id)
                && fits(&event_id, &event.id)
                && [0, it.state].contains(&state)
        });
        let request = v1::ListDeliveriesRequest {
            owner: owner.clone(),
            endpoint_id: endpoint_id.clone(),
            event_id: event_id.clone(),
            state,
            page_size: 4,
            ..Default::default()
        };
        assert_eq!(
            pages!(server.deliveries(), list_deliveries, deliveries, request).concat(),
            wanted.cloned().collect::<Vec<_>>()
        );

        let wanted = attempts.iter().filter(|it| {
            fits(&owner, &it.owner)
                && fits(&endpoint_id, &it.endpoint_id)
                && fits(&event_id, &it.event_id)
                && fits(&delivery_id, &it.delivery_id)
                && !(failures_only && it.success)
        });
        let wanted: Vec<_> = wanted.cloned().collect();
        let filter = Some(v1::AttemptFilter {
            owner,
            endpoint_id,
            delivery_id,
            event_id,
            failures_only,
            ..Default::default()
        });
        let request = v1::ListAttemptsRequest { filter, page_size: 4, ..Default::default() };
        assert_eq!(pages!(server.deliveries(), list_attempts, attempts, request).concat(), wanted);
    }
}

#[tokio::test]
async fn an_old_event_is_found_behind_many_others() {
    let server = Server::start().await;
    let before = Some(SystemTime::now().into());
    let wanted = server
        .emit_one(v1::Event { subject: "Orders/no4711/items/alice".into(), ..event("order.paid") })
        .await;
    let after = Some(SystemTime::now().into());
    server
        .emit_all(
            (0..10_500)
                .map(|it| v1::Event { subject: format!("users/{it}"), ..event("user.seen") }),
        )
        .await;

    let base = v1::ListEventsRequest { omit_data: true, ..Default::default() };
    for request in [
        v1::ListEventsRequest { event_id: wanted.clone(), ..base.clone() },
        v1::ListEventsRequest { subject: "Orders/no4711/items/alice".into(), ..base.clone() },
        v1::ListEventsRequest { r#type: "order.paid".into(), ..base.clone() },
        v1::ListEventsRequest { r#type: "order.paid".into(), owner: OWNER.into(), ..base.clone() },
        v1::ListEventsRequest { start_time: before, end_time: after, ..base.clone() },
        v1::ListEventsRequest { query: "order #4711".into(), ..base.clone() },
        v1::ListEventsRequest { query: "Alice".into(), ..base.clone() },
        v1::ListEventsRequest { query: wanted.clone(), ..base.clone() },
    ] {
        let found = pages!(server.deliveries(), list_events, events, request.clone()).concat();
        assert_eq!(
            found.iter().map(|it| (&*it.id, &*it.data_json)).collect::<Vec<_>>(),
            [(&*wanted, "")],
            "{request:?}"
        );
    }
    let among_matches = v1::ListEventsRequest {
        query: "user".into(),
        subject: "users/10000".into(),
        ..base.clone()
    };
    assert_eq!(server.events(among_matches).await.len(), 1);
    assert_eq!(server.events(v1::ListEventsRequest { query: "%".into(), ..base }).await, []);
}

#[tokio::test]
async fn a_page_of_large_events_ends_early() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_disabled(receiver.endpoint()).await;
    let data_json = format!("\"{}\"", "x".repeat((1 << 20) - 2));
    server.emit_all(vec![v1::Event { data_json: data_json.clone(), ..event("large") }; 7]).await;

    let events = pages!(server.deliveries(), list_events, events, v1::ListEventsRequest::default());
    let deliveries = pages!(
        server.deliveries(),
        list_deliveries,
        deliveries,
        v1::ListDeliveriesRequest::default()
    );
    assert!(
        events.len() > 1
            && events.concat().iter().filter(|it| it.data_json == data_json).count() == 7
    );
    assert!(deliveries.len() > 1 && deliveries.concat().len() == 7);
}

#[tokio::test]
async fn stats_count_attempts_and_the_backlog() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 200]).await);
    server.add_endpoint(&receiver).await;
    server.add_disabled(receiver.endpoint()).await;
    server.emit(["a", "b", "c"]).await;
    until("the statistics", async || {
        let stats = server
            .deliveries()
            .get_stats(v1::GetStatsRequest::default())
            .await
            .unwrap()
            .into_inner();
        let counts = [
            stats.delivered_per_second.iter().sum(),
            stats.failed_per_second.iter().sum(),
            stats.pending_count,
        ];
        counts == [3, 1, 3]
            && stats.latency_p99.is_some()
            && stats.oldest_pending_time.is_some()
            && stats.server_count == 1
    })
    .await;
}

#[tokio::test]
async fn waiting_deliveries_are_listed_and_counted_between_two_folds() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let added = server.add_disabled(receiver.endpoint()).await;
    let [waiting] = server.emit(["waits"]).await;
    let counted = async || server.database.count("SELECT pending FROM hooklane.tallies").await;
    until("the fold", async || counted().await == 1).await;

    let _blocker = server.database.begin("SELECT routines.lock_fold()").await;
    let [skipped] = server.emit(["is.skipped"]).await;
    let mut deliveries = server.deliveries_of(&added.id).await;
    deliveries.retain(|it| it.event.as_ref().unwrap().id == skipped);
    server.try_skip(&deliveries[0].id).await.unwrap();
    let [newest] = server.emit(["waits"]).await;
    assert_eq!((counted().await, server.status(&added.id).await.pending_count), (1, 2));

    let state = v1::DeliveryState::Pending.into();
    let request = v1::ListDeliveriesRequest { state, ..Default::default() };
    let listed = server.deliveries().list_deliveries(request).await.unwrap().into_inner();
    let events: Vec<_> = listed.deliveries.into_iter().map(|it| it.event.unwrap().id).collect();
    assert_eq!(events, [newest, waiting]);
}

#[tokio::test]
async fn a_search_of_all_endpoints_follows_creations_edits_and_deletions() {
    let server = Server::start().await;
    let mut ids = Vec::new();
    for number in 0..40 {
        ids.push(
            server
                .add(v1::Endpoint { description: format!("Shop {number}!"), ..pulling() })
                .await
                .id,
        );
    }
    let search = async |query: &str| {
        let request = v1::ListEndpointsRequest {
            query: query.into(),
            trouble_first: true,
            ..Default::default()
        };
        let found =
            server.endpoints().list_endpoints(request).await.unwrap().into_inner().endpoints;
        found.into_iter().map(|it| it.id).collect::<Vec<_>>()
    };
    assert_eq!(search("SHOP").await, ids);
    assert_eq!(search("7!").await, [7, 17, 27, 37].map(|at| ids[at].clone()));

    let renamed = v1::Endpoint { description: "Depot".into(), ..Default::default() };
    server.try_update(&ids[17], "description", renamed).await.unwrap();
    server.try_delete(&ids[27], false).await.unwrap();
    assert_eq!(search("7!").await, [7, 37].map(|at| ids[at].clone()));
    assert_eq!(search("depot").await, [ids[17].clone()]);
    let kept = "SELECT count(*) FROM hooklane.endpoint_texts WHERE haystacks LIKE '%shop 27!%'";
    assert_eq!(server.database.count(kept).await, 0);
}
