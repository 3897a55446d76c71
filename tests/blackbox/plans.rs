//! No statement wades through a backlog, whatever Postgres's statistics say.

use nix::sys::signal::Signal;

use crate::support::*;

const BACKLOGGED: usize = 20;
/// How many of its backlog one endpoint takes before it fails too.
const TAKEN: usize = 50;
const EVENTS: usize = 8_000;
/// The backlog takes over 600 pages of each index, and one endpoint's share lies on thousands of the table.
const MOST_PAGES: i64 = 550;
/// For a thousand deliveries at a time.
const MOST_PAGES_IN_BULK: i64 = 40_000;

#[tokio::test]
async fn a_backlog_costs_nothing_though_the_queue_was_empty_when_it_was_analyzed() {
    check("VACUUM ANALYZE", "SELECT").await;
}

#[tokio::test]
async fn a_backlog_costs_nothing_once_it_has_been_analyzed() {
    check("SELECT", "VACUUM ANALYZE").await;
}

/// Runs one statement before the backlog is made and one after, and then counts the pages that work reads.
async fn check(before: &str, after: &str) {
    let postgres = Postgres::start(&[
        "--autovacuum=off",
        "--shared_preload_libraries=pg_stat_statements",
        "--pg_stat_statements.track=all",
    ]);
    let database = postgres.database().await;
    let mut server = Server::on(&database, &["--dev"]).await;
    let (good, bad) = (Receiver::ok().await, Receiver::answering([500]).await);
    let fickle = Receiver::deciding(|it| if it.index < TAKEN { 200 } else { 500 }).await;
    let folded = async |pending: usize| {
        let sum = "SELECT sum(pending)::bigint FROM hooklane.lanes, hooklane.meta
                   WHERE folded_queue = hooklane.queue_top() AND folded_log >= hooklane.attempts_top()";
        let sum = format!("SELECT coalesce(({sum}), -1)");
        until("the fold", async || database.count(&sum).await == pending as i64).await;
    };

    let of = |owner: &str, id: &str, concurrency, endpoint| v1::Endpoint {
        owner: owner.into(),
        id: id.into(),
        concurrency,
        retry_policy: hour_long_waits(),
        ..endpoint
    };
    // With several endpoints, outcomes share commits.
    for (id, concurrency) in [("strict", 1), ("keyed", 4), ("third", 1), ("fourth", 1)] {
        server.add(of("healthy", id, concurrency, good.endpoint())).await;
    }
    let healthy = || v1::Event { owner: "healthy".into(), ..keyed("key") };
    server.emit_all(vec![healthy(); 20]).await;
    folded(0).await;
    database.execute(before).await;

    server.add_disabled(of(OWNER, "fickle", 4, fickle.endpoint())).await;
    for index in 1..BACKLOGGED {
        server.add_disabled(of(OWNER, &format!("stuck-{index}"), 1, bad.endpoint())).await;
    }
    // A long key makes its index the tallest.
    let event = v1::Event { ordering_key: "k".repeat(255), ..event("order.created") };
    for _ in 0..EVENTS / 1_000 {
        server.emit_all(vec![event.clone(); 1_000]).await;
    }
    folded(BACKLOGGED * EVENTS).await;
    database.execute(after).await;
    server.process.end(Signal::SIGTERM).await;
    database
        .execute("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
        .await;
    server.revive().await;

    for _ in 0..8 {
        server.emit_all(vec![healthy(); 2]).await;
    }
    let event_id = server.emit_one(healthy()).await;
    server.drained("strict").await;
    server.try_retry(&server.deliveries_of("strict").await[0].id).await.unwrap();

    server.enable("fickle").await;
    let head = server.attempts_of("fickle", TAKEN + 1).await.remove(TAKEN).delivery_id;
    server.try_retry(&head).await.unwrap();
    assert_refused(server.try_delete("fickle", false).await, Code::FailedPrecondition, "force");

    server.enable("stuck-7").await;
    let head = server.attempts_of("stuck-7", 1).await.remove(0).delivery_id;
    server.try_retry(&head).await.unwrap();
    server.attempts_of("stuck-7", 2).await;
    server.try_skip(&head).await.unwrap();
    server.attempts_of("stuck-7", 3).await;
    server.try_retry(&head).await.unwrap();
    assert_eq!(server.status("stuck-7").await.pending_count, EVENTS as i64);

    for (endpoint_id, event_id) in [("", ""), ("stuck-7", ""), ("keyed", ""), ("", &*event_id)] {
        let page = v1::ListDeliveriesRequest {
            endpoint_id: endpoint_id.into(),
            event_id: event_id.into(),
            page_size: 2,
            ..Default::default()
        };
        for oldest_first in [false, true] {
            let page = v1::ListDeliveriesRequest { oldest_first, ..page.clone() };
            server.deliveries().list_deliveries(page).await.unwrap();
        }
    }
    folded(BACKLOGGED * EVENTS - TAKEN).await;

    assert_no_statement_reads_over(MOST_PAGES, &database).await;

    let (endpoint_id, scope) = (String::from("stuck-9"), v1::ReplayScope::All.into());
    let skip = v1::SkipDeliveriesRequest { endpoint_id: endpoint_id.clone(), ..Default::default() };
    let replay = v1::ReplayDeliveriesRequest { endpoint_id, scope, ..Default::default() };
    for _ in 0..2 {
        server.deliveries().skip_deliveries(skip.clone()).await.unwrap();
        let replayed = server.deliveries().replay_deliveries(replay.clone()).await.unwrap();
        assert_eq!(replayed.into_inner().count, EVENTS as i64);
    }
    assert_no_statement_reads_over(MOST_PAGES_IN_BULK, &database).await;
}

async fn assert_no_statement_reads_over(most_pages: i64, database: &Database) {
    let costs: Vec<(i64, String)> = sqlx::query_as(
        "SELECT (shared_blks_hit + shared_blks_read) / calls, query FROM pg_stat_statements
         WHERE query ~ 'hooklane\\.(undelivered|deliver|attempts\\M|other_attempts)' ORDER BY 1 DESC",
    )
    .fetch_all(&mut database.connect().await)
    .await
    .unwrap();
    let wading: Vec<_> = costs.iter().filter(|(pages, _)| *pages > most_pages).collect();
    assert!(costs.len() > 20 && wading.is_empty(), "of {}: {wading:#?}", costs.len());
}
