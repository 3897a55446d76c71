//! A watch misses no attempt and repeats none.

use std::pin::pin;

use futures_util::StreamExt;
use nix::sys::signal::Signal;

use crate::support::*;

#[tokio::test]
async fn a_watch_opens_with_a_heartbeat_and_goes_on_from_a_listing_or_a_cursor() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let added = server.add_endpoint(&receiver).await;
    server.emit(["listed"]).await;
    server.drained(&added.id).await;
    let listing = server
        .deliveries()
        .list_attempts(v1::ListAttemptsRequest::default())
        .await
        .unwrap()
        .into_inner();
    server.emit(["second", "third"]).await;
    server.drained(&added.id).await;

    let mut from_now = server.watch_all("").await;
    let heartbeat = from_now.message().await.unwrap().unwrap();
    assert!(heartbeat.attempt.is_none() && !heartbeat.cursor.is_empty());
    let (second, cursor) = next_attempt(&mut server.watch_all(&listing.watch_cursor).await).await;
    let (third, _) = next_attempt(&mut server.watch_all(&cursor).await).await;
    server.emit(["fourth"]).await;
    let (fourth, _) = next_attempt(&mut from_now).await;
    assert_eq!(
        [second.event_type, third.event_type, fourth.event_type],
        ["second", "third", "fourth"]
    );
    assert_refused(
        server.try_watch(Default::default(), "nonsense").await,
        Code::InvalidArgument,
        "cursor",
    );
}

#[tokio::test]
async fn a_watch_keeps_to_its_filter() {
    let (server, receiver) =
        (Server::start().await, Receiver::answering([200, 500, 200, 500, 200]).await);
    let (_, theirs) = (
        server.add_endpoint(&receiver).await,
        server.add(v1::Endpoint { owner: "other".into(), ..receiver.endpoint() }).await,
    );
    let filter =
        v1::AttemptFilter { owner: OWNER.into(), failures_only: true, ..Default::default() };
    let mut watch = server.try_watch(filter, "").await.unwrap();

    server.emit(["fine"]).await;
    receiver.next().await;
    server.emit_one(event_for("other")).await;
    server.drained(&theirs.id).await;
    server.emit(["fails"]).await;
    assert_eq!(next_attempt(&mut watch).await.0.event_type, "fails");
}

#[tokio::test]
async fn a_watcher_that_stops_reading_holds_up_nothing_and_misses_nothing() {
    let server = Server::start().await;
    let verbose = async |_| {
        axum::response::IntoResponse::into_response((
            http::StatusCode::BAD_GATEWAY,
            "x".repeat(4096),
        ))
    };
    let receiver = Receiver::new(verbose).await;
    for _ in 0..30 {
        server.add(v1::Endpoint { retry_policy: give_up_at_once(), ..receiver.endpoint() }).await;
    }
    // On a connection of its own, with 12 MB to come: more than its buffers hold.
    let mut stalled = Api::new(&server.process.url, TOKEN).watch_all("").await;
    let mut reading = server.watch_all("").await;
    server.emit_all(vec![event("order.created"); 100]).await;

    let mut seen = [Vec::new(), Vec::new()];
    for (watch, seen) in [&mut reading, &mut stalled].into_iter().zip(&mut seen) {
        while seen.len() < 3_000 {
            seen.push(next_attempt(watch).await.0.id);
        }
    }
    let log: Vec<_> =
        server.attempts(Default::default()).await.into_iter().map(|it| it.id).collect();
    assert!(seen[0] == log && seen[1] == log);
}

#[tokio::test]
async fn the_librarys_watch_and_emit_ride_out_a_restart() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    let (client, added) = (
        hooklane::Client::connect(&server.process.url, TOKEN).await.unwrap(),
        server.add_endpoint(&receiver).await,
    );
    let stream = client.watch(Default::default(), String::new());
    let mut stream = pin!(stream);
    stream.next().await.unwrap().unwrap();
    let first = client.emit(OWNER, "first", &[1, 2]).await.unwrap().event_id;
    server.drained(&added.id).await;

    server.process.end(Signal::SIGTERM).await;
    let (second, ()) = tokio::join!(client.emit(OWNER, "second", &()), server.revive());
    let ids = stream.filter_map(async |it| Some(it.ok()?.attempt?.event_id)).take(2);
    assert_eq!(
        soon("both attempts", ids.collect::<Vec<_>>()).await,
        [first, second.unwrap().event_id]
    );
    assert_eq!(receiver.next().await.json()["data"], serde_json::json!([1, 2]));
}
