//! What a release has stored opens whole, and two versions run side by side.
//!
//! `tests/releases/record.py` made the dump, and wrote down what the release said of it and sent.

use std::{process::Stdio, sync::LazyLock};

use nix::sys::signal::Signal;
use serde_json::Value;
use sqlx::{Connection, PgConnection};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

static RECORD: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../releases/0.1.0/record.json")).unwrap());

const KEEP_ALL: &str = "--retention=99y";

async fn of_release() -> Database {
    let database = Database::new().await;
    let role = "DO $$ BEGIN CREATE ROLE shop LOGIN; EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$";
    database.execute(role).await;
    database.execute(include_str!("../releases/0.1.0/dump.sql")).await;
    database
}

fn recorded(name: &str) -> &'static str {
    RECORD[name].as_str().unwrap()
}

fn migrate(database: &Database) -> tokio::process::Command {
    let mut command = command(SERVER);
    command.args(["migrate", "--database-url", &database.url()]);
    command
}

/// Whether all that was said is still said. Fields may have been added. The release had not yet seen the
/// events of the owner `late`, which are in the inbox.
#[track_caller]
fn assert_says_the_same(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Array(now), Value::Array(then)) => {
            let is_known = |row: &&Value| row["owner"] != "late" && row["event"]["owner"] != "late";
            let [now, then] =
                [now, then].map(|rows| rows.iter().filter(is_known).collect::<Vec<_>>());
            assert_eq!(now.len(), then.len(), "{path}");
            now.into_iter().zip(then).for_each(|(now, then)| assert_says_the_same(now, then, path));
        }
        (_, Value::Object(then)) => then.iter().for_each(|(name, then)| {
            assert_says_the_same(&now[name], then, &format!("{path}.{name}"))
        }),
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[tokio::test]
async fn the_api_says_the_same_of_what_0_1_0_stored() {
    let server = Server::on(&of_release().await, &["--dev", KEEP_ALL]).await;
    for (words, then) in RECORD["commands"].as_object().unwrap() {
        let said = output_of(server.cli(&["--json"]).args(words.split(' '))).await;
        assert_says_the_same(&serde_json::from_str(&said).unwrap(), then, words);
    }
    for (path, then) in RECORD["paths"].as_object().unwrap() {
        let request = http_client().get(format!("{}{path}", server.process.url)).bearer_auth(TOKEN);
        let said = request.send().await.unwrap().text().await.unwrap();
        assert_says_the_same(&serde_json::from_str(&said).unwrap(), then, path);
    }

    let search = v1::ListEndpointsRequest { query: "KEYED".into(), ..Default::default() };
    let found = server.endpoints().list_endpoints(search).await.unwrap().into_inner().endpoints;
    assert_eq!(found.iter().map(|it| &it.id).collect::<Vec<_>>(), ["keyed"]);

    let customer = Api::new(&server.process.url, recorded("token"));
    assert!(customer.try_get("healthy").await.is_ok() && customer.try_get("keyed").await.is_err());
    let (mut watch, log) = (
        server.watch_all(recorded("watch_cursor")).await,
        server.attempts(Default::default()).await,
    );
    // The cursor is from just before the test ping.
    for attempt in log.into_iter().skip_while(|it| !it.delivery_id.is_empty()) {
        assert_eq!(
            next_attempt(&mut watch).await.0,
            v1::Attempt { subject: String::new(), ..attempt }
        );
    }
    let repeat = v1::Event { id: "first".into(), ..event("other") };
    assert_refused(server.try_emit(repeat).await, Code::AlreadyExists, "taken");
}

#[tokio::test]
async fn the_backlog_of_0_1_0_goes_out_in_order_with_the_same_ids_bodies_and_secrets() {
    // As their proxy, it gets the requests for the stored URLs.
    let receiver = Receiver::ok().await;
    let server =
        Server::on(&of_release().await, &["--dev", KEEP_ALL, "--proxy", &receiver.url]).await;
    for id in ["healthy", "failing", "keyed", "lossy", "gone", "late"] {
        server.disable(id).await;
        server.enable(id).await;
        let then = RECORD["backlog"].as_array().unwrap().iter();
        let then: Vec<_> = then.filter(|it| it["path"] == format!("/{id}")).collect();
        let secret = &RECORD["commands"][format!("endpoint secret {id}")]["secret"];
        for (arrival, then) in receiver.next_many(then.len()).await.iter().zip(then) {
            assert!(arrival.target.ends_with(id) && arrival.text() == then["body"], "{arrival:?}");
            for name in
                ["webhook-id", "content-type", "x-key", "x-hub-signature-256", "authorization"]
            {
                assert_eq!(arrival.header(name), then[name], "{name} to {id}");
            }
            assert!(secret.as_str().is_none_or(|secret| arrival.is_signed_with(secret)));
            assert_eq!(arrival.is_signed_with(recorded("old_secret")), id == "healthy");
        }
        assert!(!server.drained(id).await.failing);
    }
    assert_eq!(receiver.count(), RECORD["backlog"].as_array().unwrap().len());

    let mut shop = PgConnection::connect(&server.database.url_as("shop")).await.unwrap();
    execute(&mut shop, "SELECT hooklane.emit('late', 'order.paid', '1'::json, id => 'granted')")
        .await;
    assert_eq!(receiver.next().await.id(), "granted");
    let open_to_all = "SELECT count(*) FROM pg_proc WHERE pronamespace = 'hooklane'::regnamespace
                       AND has_function_privilege('public', oid, 'EXECUTE')";
    assert_eq!(server.database.count(open_to_all).await, 0);
}

#[tokio::test]
async fn retention_and_time_ranges_go_by_the_times_of_0_1_0() {
    let mut server = Server::on(&of_release().await, &["--dev", KEEP_ALL]).await;
    let waiting = server.deliveries_of("gone").await;
    let just_before = |at: usize| {
        waiting[at].create_time.map(|it| v1::Timestamp { nanos: it.nanos - 100_000, ..it })
    };
    let range = v1::ListEventsRequest {
        start_time: just_before(1),
        end_time: just_before(3),
        owner: OWNER.into(),
        ..Default::default()
    };
    assert_eq!(
        server.events(range).await.iter().map(|it| &*it.id).collect::<Vec<_>>(),
        ["second", "bad-1"]
    );

    server.set_flags(&["--dev", "--retention=1s"]);
    server.restart(Signal::SIGTERM).await;
    let finished = "SELECT count(*) FROM hooklane.deliveries WHERE state <> 'pending'";
    until("retention", async || server.database.count(finished).await == 0).await;
    assert_eq!(server.deliveries_of("gone").await, waiting);
}

#[tokio::test]
async fn the_step_from_0_1_0_is_refused_while_one_of_its_servers_renews_a_lease() {
    let database = of_release().await;
    database.execute("INSERT INTO hooklane.servers (expires_at) VALUES (now() + '1h')").await;
    let renew = async {
        loop {
            database.execute("UPDATE hooklane.servers SET turn = turn + 1").await;
        }
    };
    let mut migration = migrate(&database);
    let said = tokio::select! { said = failure_of(&mut migration) => said, never = renew => never };
    assert!(said.contains("a server of 0.1.0 holds a lease; stop all of them"), "{said}");

    // That of a server which was killed runs out.
    database.execute("UPDATE hooklane.servers SET expires_at = now() + '1s'").await;
    output_of(&mut migrate(&database)).await;
}

#[tokio::test]
async fn a_migration_that_waits_holds_up_no_emit_and_can_be_killed() {
    let database = of_release().await;
    let emit = |id: &str| format!("SELECT hooklane.emit('late', 'a', '1', id => '{id}')");
    let mut open = database.begin(&emit("open")).await;
    let mut migration = migrate(&database).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(migration.stderr.take().unwrap()).lines();
    while !soon("progress", log.next_line()).await.unwrap().unwrap().contains("waiting for open") {}

    for number in 0..20 {
        soon("an emit", database.execute(&emit(&format!("meanwhile-{number}")))).await;
    }
    migration.kill().await.unwrap();
    execute(&mut open, "COMMIT").await;
    assert_eq!(
        database.count("SELECT count(*) FROM hooklane.undelivered WHERE state = 3").await,
        2
    );

    let server = Server::on(&database, &["--dev", KEEP_ALL]).await;
    server.status_when("late", |it| it.pending_count == 3 + 1 + 20).await;
}

#[tokio::test]
async fn each_version_has_routines_of_its_own_and_the_newest_has_emit() {
    let database = Database::new().await;
    output_of(&mut migrate(&database)).await;
    // What this version installed becomes a later one's, and three earlier ones go before it.
    let as_later = "
        DO $$ DECLARE it record; BEGIN
            FOR it IN SELECT p.oid::regprocedure AS whole, replace(proname, prefix, 'rlater_') AS name
                      FROM pg_proc p, hooklane.routine_sets WHERE starts_with(proname, prefix) LOOP
                EXECUTE format('ALTER FUNCTION %s RENAME TO %I', it.whole, it.name);
            END LOOP;
        END $$;
        UPDATE hooklane.routine_sets SET num = 3, prefix = 'rlater_', server_version = '9.0.0';
        INSERT INTO hooklane.routine_sets VALUES (1, 'rold_', '0.2.0');
        CREATE FUNCTION hooklane.rold_fold() RETURNS integer LANGUAGE sql RETURN 1;
        CREATE OR REPLACE FUNCTION hooklane.new_event_id() RETURNS text LANGUAGE sql RETURN 'later'";
    database.execute(as_later).await;
    let named = async |prefix: &str| {
        database
            .count(&format!("SELECT count(*) FROM pg_proc WHERE starts_with(proname, '{prefix}')"))
            .await
    };
    let later = named("rlater_").await;

    let (server, receiver) = (Server::on(&database, &["--dev"]).await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    database.execute("SELECT hooklane.emit('acme', 'a', '1')").await;
    assert_eq!(receiver.next().await.id(), "later");
    assert_eq!([named("rlater_").await, named("rold_").await], [later, 0]);
}

#[tokio::test]
async fn a_setting_of_a_later_version_is_neither_erased_nor_ignored() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let added = server.add_disabled(receiver.endpoint()).await;
    let later = r#"'{"later": [1], "format": "PAYLOAD_FORMAT_LATER"}'"#;
    server
        .database
        .execute(&format!("UPDATE hooklane.endpoints SET settings = settings || {later}"))
        .await;

    let described = v1::Endpoint { description: "Ours".into(), ..Default::default() };
    assert_eq!(
        server.try_update(&added.id, "description", described).await.unwrap().description,
        "Ours"
    );
    server.rotate(&added.id, None).await;
    assert_refused(
        server.try_update(&added.id, "format", Default::default()).await,
        Code::FailedPrecondition,
        "newer server",
    );
    let kept = format!("SELECT count(*) FROM hooklane.endpoints WHERE settings @> {later}");
    assert_eq!(server.database.count(&kept).await, 1);

    server.enable(&added.id).await;
    server.emit(["waits"]).await;
    let status = server.status_when(&added.id, |it| it.stalled).await;
    assert!(status.last_error.contains("needs a newer server") && status.pending_count == 1);
    assert_refused(server.try_ping(&added.id).await, Code::FailedPrecondition, "newer server");
    assert_eq!(receiver.count(), 0);
}

#[tokio::test]
async fn a_running_server_takes_no_harm_from_columns_that_a_later_version_adds() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 200]).await);
    let added = server.add_endpoint(&receiver).await;
    for (round, tables) in
        [&[][..], &["endpoints", "events", "pending", "delivered", "inbox", "leases", "meta"]]
            .iter()
            .enumerate()
    {
        for table in *tables {
            server
                .database
                .execute(&format!("ALTER TABLE hooklane.{table} ADD later integer"))
                .await;
        }
        server.database.execute("SELECT hooklane.emit('acme', 'by.sql', '1')").await;
        server.emit(["by.grpc"]).await;
        server.drained(&added.id).await;
        server.try_retry(&server.deliveries_of(&added.id).await[0].id).await.map(drop).unwrap();
        assert_eq!(server.drained(&added.id).await.delivered_count, 3 * (round as i64 + 1));
    }
    assert!(!server.process.log().contains("ERROR"), "{}", server.process.log());
}
