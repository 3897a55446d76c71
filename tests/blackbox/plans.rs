//! No statement wades through a backlog or through history, whatever Postgres's statistics say.

use nix::sys::signal::Signal;

use crate::support::*;

/// Each of these many endpoints has a backlog of `EVENTS`, and a quarter as many have as long a history.
const BACKLOGGED: usize = 20;
const EVENTS: usize = 8_000;
/// How many of its backlog one endpoint takes before it fails too.
const TAKEN: usize = 50;
/// The backlog takes over 600 pages of each index, and one endpoint's share lies on thousands of the table.
const MOST_PAGES: i64 = 550;
/// For a thousand deliveries at a time.
const MOST_PAGES_IN_BULK: i64 = 50_000;
/// For five thousand rows at a time.
const MOST_PAGES_IN_SWEEP: i64 = 200_000;

/// Records a failure and a success for all that waits for the owner `past`. Sending it would take a minute.
const MAKE_HISTORY: &str = "
    INSERT INTO hooklane.other_attempts (seq, endpoint, delivery, started_at, duration_us, number, status, success,
                                         event_id, event_type, url, error, response)
    SELECT routines.next_log_seq(), endpoint, seq, now(), 1, 1, 500, false, '', '', '', 'no', ''
    FROM hooklane.pending JOIN hooklane.endpoints ON num = endpoint WHERE owner = 'past' ORDER BY seq;
    WITH taken AS (DELETE FROM hooklane.pending USING hooklane.endpoints WHERE num = endpoint AND owner = 'past' RETURNING *)
    INSERT INTO hooklane.delivered (log_seq, endpoint, seq, event_seq, queued_at, started_at, duration_us, number, status,
                                    event_id, event_type, url)
    SELECT routines.next_log_seq(), endpoint, seq, event_seq, queued_at, now(), 1, 2, 200, '', '', '' FROM taken ORDER BY seq";
/// Has Postgres log the plan of every statement of new sessions, with the pages that it read.
const EXPLAIN_ALL: &str = "ALTER ROLE test SET auto_explain.log_min_duration = 0";
/// The tables that grow with traffic.
const LARGE_TABLES: [&str; 9] = [
    "pending",
    "delivered",
    "abandoned",
    "batches",
    "other_attempts",
    "events",
    "ledger",
    "replays",
    "event_terms",
];

#[tokio::test]
async fn size_costs_nothing_though_the_tables_were_nearly_empty_when_they_were_analyzed() {
    Large::new(&["VACUUM ANALYZE"], &[]).await.check().await;
}

/// The planner then takes the log for empty at any size, and may still walk one of its narrow indexes.
#[tokio::test]
async fn no_table_is_read_whole_though_the_log_had_only_dead_rows_when_it_was_analyzed() {
    let remove = "DELETE FROM hooklane.delivered; DELETE FROM hooklane.other_attempts; DELETE FROM hooklane.ledger";
    Large::new(&[remove, "VACUUM (ANALYZE, TRUNCATE false)"], &[]).await.check().await;
}

#[tokio::test]
async fn size_costs_nothing_before_the_tables_have_been_analyzed() {
    Large::new(&[], &[]).await.check().await;
}

#[tokio::test]
async fn size_costs_nothing_once_the_tables_have_been_analyzed() {
    Large::new(&[], &["VACUUM ANALYZE"]).await.check().await;
}

#[tokio::test]
async fn a_page_of_endpoints_reads_few_of_them_whether_a_search_matches_one_or_all() {
    let postgres = counting_postgres();
    let database = postgres.database().await;
    let fill = "
        INSERT INTO hooklane.endpoints (id, owner, settings, key_id, sealed, version, disabled_reason)
        SELECT 'shop-' || n || '-', repeat('o', 200), settings, key_id, sealed, version, 'requested'
        FROM hooklane.endpoints, generate_series(1, 20000) n;
        INSERT INTO hooklane.tallies (endpoint) SELECT num FROM hooklane.endpoints ON CONFLICT DO NOTHING;
        ANALYZE;
        SELECT routines.note_text(num) FROM hooklane.endpoints WHERE num % 16 = 1;";
    let mut server = Server::on(&database, &[]).await;
    server.add(pulling()).await;
    database.execute(fill).await;
    database.execute(EXPLAIN_ALL).await;
    server.restart(Signal::SIGTERM).await;
    for (query, trouble_first) in
        ["", "shop", "shop-19990-"].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let request = v1::ListEndpointsRequest {
            query: query.into(),
            trouble_first,
            page_size: 1,
            ..Default::default()
        };
        assert_eq!(
            server.endpoints().list_endpoints(request).await.unwrap().get_ref().endpoints.len(),
            1
        );
    }
    let log = postgres.log();
    let listings = log.split("Query Text:").filter(|plan| plan.contains("statuses(ARRAY"));
    // The part that chooses the page. The whole counts what planning reads of the catalogue too.
    let choices = listings.filter_map(|plan| Some(plan.split_once("InitPlan")?.1));
    let worst = choices.max_by_key(|plan| pages_read(plan)).unwrap();
    assert!(pages_read(worst) <= MOST_PAGES, "{} pages:{worst}", pages_read(worst));
}

fn counting_postgres() -> Postgres {
    Postgres::start(&[
        "--autovacuum=off",
        "--shared_preload_libraries=auto_explain",
        "--auto_explain.log_analyze=on",
        "--auto_explain.log_buffers=on",
        "--auto_explain.log_timing=off",
        "--auto_explain.log_nested_statements=on",
    ])
}

/// A server with large tables, on a Postgres that counts the pages that each statement reads.
struct Large {
    server: Server,
    oldest_event: String,
    _receivers: [Receiver; 3],
    postgres: Postgres,
    /// How much of its log has been judged.
    judged: usize,
}

fn of(owner: &str, id: &str, concurrency: i32, receiver: &Receiver) -> v1::Endpoint {
    let (owner, id, retry_policy) = (owner.into(), id.into(), hour_long_waits());
    v1::Endpoint { owner, id, concurrency, retry_policy, ..receiver.endpoint() }
}

fn healthy() -> v1::Event {
    v1::Event { owner: "healthy".into(), ..keyed("key") }
}

async fn folded(server: &Server, pending: usize) {
    let sum = "SELECT /* the test's own */ coalesce(sum(pending), -1)::bigint FROM hooklane.tallies, hooklane.meta
               WHERE folded_queue = routines.queue_top() AND folded_log >= routines.log_top()
                 AND (SELECT count(*) FROM hooklane.events WHERE seq > indexed_queue) < 1000";
    until("the fold", async || server.database.count(sum).await == pending as i64).await;
}

impl Large {
    /// Runs some statements before the tables are filled, and some after.
    async fn new(before: &[&str], after: &[&str]) -> Self {
        let postgres = counting_postgres();
        let database = postgres.database().await;
        let mut server = Server::on(&database, &["--dev"]).await;
        let (good, bad) = (Receiver::ok().await, Receiver::answering([500]).await);
        let fickle = Receiver::deciding(|it| if it.index < TAKEN { 200 } else { 500 }).await;

        // With several endpoints, outcomes share commits.
        for (id, concurrency) in [("strict", 1), ("keyed", 4), ("third", 1), ("fourth", 1)] {
            server.add(of("healthy", id, concurrency, &good)).await;
        }
        server.emit_all(vec![healthy(); 20]).await;
        server.try_ping("strict").await.unwrap();
        folded(&server, 0).await;
        for sql in before {
            database.execute(sql).await;
        }

        let rare = v1::Event { r#type: "rare".into(), subject: "rare".into(), ..healthy() };
        let oldest_event = server.emit_one(rare).await;
        server.add_disabled(of(OWNER, "fickle", 4, &fickle)).await;
        for index in 1..BACKLOGGED {
            server.add_disabled(of(OWNER, &format!("stuck-{index}"), 1, &bad)).await;
        }
        for index in 0..BACKLOGGED / 4 {
            server.add_disabled(of("past", &format!("past-{index}"), 1, &good)).await;
        }
        for owner in ["past", OWNER] {
            // A long key makes its index the tallest.
            let event = v1::Event {
                ordering_key: "k".repeat(255),
                subject: "common".into(),
                ..event_for(owner)
            };
            server.emit_all(vec![event; EVENTS]).await;
        }
        database.execute(MAKE_HISTORY).await;
        folded(&server, BACKLOGGED * EVENTS).await;
        // A search reads up to 1,000 events that are not indexed yet. These many leave none.
        server.emit_all(vec![event_for("nobody"); 1_000]).await;
        folded(&server, BACKLOGGED * EVENTS).await;
        for sql in after {
            database.execute(sql).await;
        }

        server.process.end(Signal::SIGTERM).await;
        database.execute(EXPLAIN_ALL).await;
        server.revive().await;
        Self { server, oldest_event, _receivers: [good, bad, fickle], postgres, judged: 0 }
    }

    async fn check(mut self) {
        self.deliver().await;
        self.has_read_at_most(MOST_PAGES, "INSERT INTO hooklane.delivered").await;
        self.mend().await;
        self.has_read_at_most(MOST_PAGES, "INSERT INTO hooklane.abandoned").await;
        self.batch_and_pull().await;
        self.has_read_at_most(MOST_PAGES, "page.seqs").await;
        self.list().await;
        self.has_read_at_most(MOST_PAGES, "judged").await;
        let erase = v1::DeleteOwnerRequest { owner: "healthy".into() };
        self.server.endpoints().delete_owner(erase).await.unwrap();
        self.has_read_at_most(MOST_PAGES, "DELETE FROM hooklane.events").await;
        self.skip_and_replay().await;
        self.has_read_at_most(MOST_PAGES_IN_BULK, "INSERT INTO hooklane.replays").await;
        self.sweep().await;
        self.has_read_at_most(MOST_PAGES_IN_SWEEP, "FROM needed").await;
    }

    async fn deliver(&self) {
        for _ in 0..8 {
            self.server.emit_all(vec![healthy(); 2]).await;
        }
        self.server.drained("strict").await;
        self.server.enable("fickle").await;
        self.server.attempts_of("fickle", TAKEN + 1).await;
        folded(&self.server, BACKLOGGED * EVENTS - TAKEN).await;
    }

    async fn mend(&self) {
        let server = &self.server;
        server.try_retry(&server.deliveries_of("strict").await[0].id).await.unwrap();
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
        folded(server, BACKLOGGED * EVENTS - TAKEN).await;
    }

    async fn batch_and_pull(&self) {
        let server = &self.server;
        let in_pairs = v1::Endpoint { batch: batch(2), ..Default::default() };
        server.try_update("stuck-5", "batch", in_pairs).await.unwrap();
        server.enable("stuck-5").await;
        server.attempts_of("stuck-5", 2).await;
        server.disable("stuck-5").await;

        server.try_update("stuck-6", "pull", pulling()).await.unwrap();
        server.enable("stuck-6").await;
        let receipt = server.try_pull("stuck-6", "", 2, true).await.unwrap().receipt;
        server.try_pull("stuck-6", &receipt, 2, true).await.unwrap();
        for pulled in server.attempts_of("stuck-6", 2).await {
            server.try_retry(&pulled.delivery_id).await.unwrap();
        }
    }

    async fn list(&self) {
        let mut api = self.server.deliveries();
        let by_endpoint = ["", "stuck-7", "keyed", "past-0"].map(|id| (id, ""));
        for (endpoint, event) in by_endpoint.into_iter().chain([("", &*self.oldest_event)]) {
            let (endpoint_id, event_id) = (String::from(endpoint), String::from(event));
            for flag in [false, true] {
                let (endpoint_id, event_id, page_size) = (endpoint_id.clone(), event_id.clone(), 2);
                let filter = Some(v1::AttemptFilter {
                    endpoint_id: endpoint_id.clone(),
                    event_id: event_id.clone(),
                    failures_only: flag,
                    ..Default::default()
                });
                let attempts = v1::ListAttemptsRequest { filter, page_size, ..Default::default() };
                api.list_attempts(attempts).await.unwrap();
                let deliveries = v1::ListDeliveriesRequest {
                    endpoint_id,
                    event_id,
                    page_size,
                    oldest_first: flag,
                    ..Default::default()
                };
                api.list_deliveries(deliveries).await.unwrap();
            }
        }
        let page = || v1::ListEventsRequest { page_size: 1, ..Default::default() };
        for request in [
            v1::ListEventsRequest { event_id: self.oldest_event.clone(), ..page() },
            v1::ListEventsRequest { r#type: "rare".into(), ..page() },
            v1::ListEventsRequest { subject: "rare".into(), ..page() },
            v1::ListEventsRequest { subject: "common".into(), ..page() },
            v1::ListEventsRequest { owner: "healthy".into(), ..page() },
            v1::ListEventsRequest { owner: "past".into(), ..page() },
            page(),
        ] {
            assert_eq!(api.list_events(request).await.unwrap().into_inner().events.len(), 1);
        }
    }

    async fn skip_and_replay(&self) {
        let (endpoint_id, scope) = (String::from("stuck-9"), v1::ReplayScope::All.into());
        let skip =
            v1::SkipDeliveriesRequest { endpoint_id: endpoint_id.clone(), ..Default::default() };
        let replay = v1::ReplayDeliveriesRequest { endpoint_id, scope, ..Default::default() };
        for _ in 0..2 {
            self.server.deliveries().skip_deliveries(skip.clone()).await.unwrap();
            let replayed = self.server.deliveries().replay_deliveries(replay.clone()).await;
            assert_eq!(replayed.unwrap().into_inner().count, EVENTS as i64);
        }
        folded(&self.server, BACKLOGGED * EVENTS - TAKEN).await;
    }

    async fn sweep(&mut self) {
        self.server.set_flags(&["--dev", "--retention=1s"]);
        self.server.restart(Signal::SIGTERM).await;
        let left = "SELECT /* the test's own */ count(*) FROM hooklane.events WHERE owner = 'past'";
        until("the history to go", async || self.server.database.count(left).await == 0).await;
    }

    /// Judges each call of each statement since the last time. One of them must hold `sign`.
    async fn has_read_at_most(&mut self, most_pages: i64, sign: &str) {
        let log = self.postgres.log();
        let plans = log[std::mem::replace(&mut self.judged, log.len())..].split("Query Text:");
        let on_large_table = |plan: &&str| {
            LARGE_TABLES.iter().any(|table| plan.contains(&format!(" on {table} ")))
                && !plan.contains("the test's own")
        };
        let plans: Vec<&str> = plans.filter(on_large_table).collect();
        assert!(plans.iter().any(|plan| plan.contains(sign)), "{sign} has not run");
        let worst = plans.into_iter().max_by_key(|plan| pages_read(plan)).unwrap();
        assert!(pages_read(worst) <= most_pages, "{} pages:{worst}", pages_read(worst));
    }
}

/// A node's count includes those of the nodes below it.
fn pages_read(plan: &str) -> i64 {
    let of_node = |line: &str| {
        let counts = line
            .split([' ', ','])
            .filter_map(|it| it.strip_prefix("hit=").or(it.strip_prefix("read=")));
        counts.filter_map(|count| count.parse::<i64>().ok()).sum()
    };
    plan.lines().filter(|line| line.contains("Buffers:")).map(of_node).max().unwrap_or(0)
}
