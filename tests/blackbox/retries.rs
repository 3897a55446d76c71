//! Backoff, disabling, and what an operator can do about one delivery.

use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;

use crate::support::*;

pub fn wait_after(attempt: &v1::Attempt) -> Duration {
    let start = SystemTime::try_from(attempt.start_time.unwrap()).unwrap();
    SystemTime::try_from(attempt.next_attempt_time.unwrap()).unwrap().duration_since(start).unwrap()
}

#[tokio::test]
async fn the_servers_preset_applies_where_an_endpoint_has_no_policy() {
    let (server, receiver) =
        (Server::with(&["--dev", "--retry=patient"]).await, Receiver::answering([500]).await);
    let added = server.add(v1::Endpoint { retry_policy: None, ..receiver.endpoint() }).await;
    server.emit(["order.created"]).await;
    assert!((30..60).contains(&wait_after(&server.attempts_of(&added.id, 1).await[0]).as_secs()));
}

#[tokio::test]
async fn backoff_and_the_count_of_tries_survive_a_restart() {
    let (mut server, receiver) = (Server::start().await, Receiver::answering([500]).await);
    let added =
        server.add(v1::Endpoint { retry_policy: policy(2_000, 2), ..receiver.endpoint() }).await;
    server.emit(["order.created"]).await;
    server.attempts_of(&added.id, 1).await;
    server.restart(Signal::SIGTERM).await;

    let tries = receiver.next_many(2).await;
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(2));
    assert_eq!(server.status_when(&added.id, |it| it.disabled).await.consecutive_failures, 2);
}

#[tokio::test]
async fn disabling_keeps_every_event_and_enabling_resumes_with_fresh_retries() {
    let (server, receiver) =
        (Server::start().await, Receiver::answering([500, 500, 500, 500, 500, 200]).await);
    let added =
        server.add(v1::Endpoint { retry_policy: policy(20, 3), ..receiver.endpoint() }).await;
    let [first, second] = server.emit(["order.created", "order.paid"]).await;

    let status = server.status_when(&added.id, |it| it.disabled).await;
    assert_eq!(
        (status.disabled_reason(), status.pending_count),
        (DisabledReason::RetriesExhausted, 2)
    );
    assert_eq!(
        (&*status.last_error, status.next_attempt_time),
        ("HTTP 500 Internal Server Error", None)
    );
    assert_eq!(status.head_delivery_id, server.deliveries_of(&added.id).await[0].id);

    server.enable(&added.id).await;
    let status = server.drained(&added.id).await;
    assert_eq!(
        (status.delivered_count, status.consecutive_failures, &*status.last_error),
        (2, 0, "")
    );
    assert_eq!(receiver.ids(), [vec![first; 6], vec![second]].concat());
    let attempts = server.attempts_of(&added.id, 7).await;
    assert_eq!(attempts.iter().map(|it| it.number).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 6, 1]);
    assert!(attempts[1].next_attempt_time.is_some() && attempts[2].next_attempt_time.is_none());
}

#[tokio::test]
async fn a_policy_that_continues_marks_failures_until_too_many_in_a_row_disable() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 200, 500]).await);
    let retry_policy =
        give_up_at_once().map(|it| v1::RetryPolicy { disable_after_failures: 2, ..it });
    let added = server.add(v1::Endpoint { retry_policy, ..receiver.endpoint() }).await;
    server.emit(["a", "b", "c", "d"]).await;

    assert_eq!(
        server.status_when(&added.id, |it| it.disabled).await.disabled_reason(),
        DisabledReason::ConsecutiveFailures
    );
    let states: Vec<_> =
        server.deliveries_of(&added.id).await.iter().map(|it| it.state()).collect();
    assert_eq!(
        states,
        [
            DeliveryState::Failed,
            DeliveryState::Delivered,
            DeliveryState::Failed,
            DeliveryState::Pending
        ]
    );
}

#[tokio::test]
async fn gone_disables_at_once() {
    let (server, receiver) = (Server::start().await, Receiver::answering([410]).await);
    let added = server.add_endpoint(&receiver).await;
    server.emit(["order.created"]).await;
    let status = server.status_when(&added.id, |it| it.disabled).await;
    assert_eq!(
        (status.disabled_reason(), status.pending_count, receiver.count()),
        (DisabledReason::Gone, 1, 1)
    );
}

#[tokio::test]
async fn retry_ends_a_backoff_and_queues_a_finished_delivery_last() {
    let (server, receiver) = (Server::start().await, Receiver::answering([200, 500, 200]).await);
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..receiver.endpoint() }).await;
    let [done, stuck, behind] = server.emit(["a", "b", "c"]).await;
    server.attempts_of(&added.id, 2).await;
    let deliveries = server.deliveries_of(&added.id).await;

    assert_refused(
        server.try_retry(&deliveries[2].id).await,
        Code::FailedPrecondition,
        "behind another",
    );
    assert_ne!(server.try_retry(&deliveries[0].id).await.unwrap().id, deliveries[0].id);
    assert_eq!(server.try_retry(&deliveries[1].id).await.unwrap().id, deliveries[1].id);
    assert_eq!(receiver.next_ids(5).await, [&*done, &stuck, &stuck, &behind, &done]);

    server.disable(&added.id).await;
    assert_refused(server.try_retry(&deliveries[0].id).await, Code::FailedPrecondition, "disabled");
    assert_refused(server.try_retry("dlv_1").await, Code::NotFound, "dlv_1");
}

#[tokio::test]
async fn after_a_skip_the_next_goes_at_once() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 200]).await);
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..receiver.endpoint() }).await;
    let ids = server.emit(["poison", "fine"]).await;
    let head =
        server.status_when(&added.id, |it| it.next_attempt_time.is_some()).await.head_delivery_id;

    assert_eq!(server.try_skip(&head).await.unwrap().state(), DeliveryState::Skipped);
    assert_eq!(receiver.next_ids(2).await, ids);
    assert_eq!(server.drained(&added.id).await.delivered_count, 1);
    let delivered = &server.deliveries_of(&added.id).await[1];
    assert_refused(server.try_skip(&delivered.id).await, Code::FailedPrecondition, "finished");
}

#[tokio::test]
async fn a_skip_waits_for_the_request_under_way_and_spares_what_was_read_ahead() {
    let (server, (receiver, release)) = (Server::start().await, Receiver::hanging().await);
    let added = server.add_endpoint(&receiver).await;
    let [under_way, _, last] = server.emit(["a", "b", "c"]).await;
    receiver.next().await;
    for delivery in &server.deliveries_of(&added.id).await[..2] {
        server.try_skip(&delivery.id).await.unwrap();
    }
    server.round_trip().await;
    assert_eq!(receiver.count(), 1);

    release.open();
    assert_eq!(server.drained(&added.id).await.delivered_count, 2);
    let states: Vec<_> =
        server.deliveries_of(&added.id).await.iter().map(|it| it.state()).collect();
    assert_eq!(
        states,
        [DeliveryState::Delivered, DeliveryState::Skipped, DeliveryState::Delivered]
    );
    assert_eq!(receiver.ids(), [under_way, last]);
}

#[tokio::test]
async fn a_new_url_is_tried_at_once() {
    let (server, broken, mended) =
        (Server::start().await, Receiver::answering([500]).await, Receiver::ok().await);
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..broken.endpoint() }).await;
    let ids = server.emit(["order.created"]).await;
    server.attempts_of(&added.id, 1).await;
    server.try_update(&added.id, "url", mended.endpoint()).await.unwrap();
    assert_eq!(mended.next_ids(1).await, ids);
}

#[tokio::test]
async fn a_rate_limit_spaces_requests_and_is_no_failure() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 500, 200]).await);
    let added =
        server.add(v1::Endpoint { rate_limit: 10.0, concurrency: 8, ..receiver.endpoint() }).await;
    let began = std::time::Instant::now();
    server.emit_all(vec![event("order.created"); 10]).await;

    for arrival in receiver.next_many(12).await {
        assert!(arrival.at - began >= Duration::from_millis(100) * arrival.index as u32);
    }
    server.drained(&added.id).await;
    assert_eq!(server.attempts_of(&added.id, 12).await.iter().filter(|it| !it.success).count(), 2);
}
