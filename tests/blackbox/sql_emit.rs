//! Emitting inside the application's transaction.

use nix::sys::signal::Signal;
use sqlx::{Connection, PgConnection};

use crate::{emit::bad_events, support::*};

async fn emit(connection: &mut PgConnection, event: &v1::Event) -> sqlx::Result<String> {
    let sql = r#"SELECT hooklane.emit($1, $2, nullif($3, '')::json, id => $4, subject => $5, source => $6,
                                      ordering_key => $7, "time" => to_timestamp($8))"#;
    let texts = [
        &event.owner,
        &event.r#type,
        &event.data_json,
        &event.id,
        &event.subject,
        &event.source,
        &event.ordering_key,
    ];
    let query =
        texts.into_iter().fold(sqlx::query_scalar(sql), |query, text| query.bind(text.clone()));
    query.bind(event.time.map(|it| it.seconds as f64)).fetch_one(connection).await
}

async fn begin(database: &Database) -> PgConnection {
    let mut connection = database.connect().await;
    execute(&mut connection, "BEGIN").await;
    connection
}

#[tokio::test]
async fn an_open_transaction_blocks_nobody_and_a_rollback_sends_nothing() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    let [mut one, mut two, mut three] = [
        begin(&server.database).await,
        begin(&server.database).await,
        begin(&server.database).await,
    ];

    let a = emit(&mut one, &event("a")).await.unwrap();
    let b = emit(&mut two, &event("b")).await.unwrap();
    execute(&mut two, "COMMIT").await;
    assert_eq!(receiver.next().await.id(), b);
    // The inbox's floor would have risen past the open transaction's row by now, were it to.
    for _ in 0..3 {
        let folded = "SELECT folded_queue FROM hooklane.meta";
        let (before, [id]) = (server.database.count(folded).await, server.emit(["grpc"]).await);
        assert_eq!(receiver.next().await.id(), id);
        until("a round of upkeep", async || server.database.count(folded).await > before).await;
    }

    execute(&mut one, "COMMIT").await;
    emit(&mut three, &event("c")).await.unwrap();
    execute(&mut three, "ROLLBACK").await;
    let [last] = server.emit(["last"]).await;
    assert_eq!(receiver.next_ids(2).await, [a, last]);
    until("the floor to rise", async || {
        let behind = "SELECT last_value - routines.inbox_floor() FROM hooklane.inbox_num_seq";
        server.database.count(behind).await == 0
    })
    .await;
}

#[tokio::test]
async fn events_keep_their_order_across_sql_and_grpc() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    let (mut connection, mut ids) = (server.database.connect().await, Vec::new());
    for _ in 0..30 {
        let mut transaction = connection.begin().await.unwrap();
        ids.push(emit(&mut transaction, &event("first")).await.unwrap());
        ids.push(emit(&mut transaction, &event("second")).await.unwrap());
        transaction.commit().await.unwrap();
        ids.extend(server.emit(["third"]).await);
    }
    assert_eq!(receiver.next_ids(90).await, ids);
}

#[tokio::test]
async fn what_is_committed_while_no_server_runs_arrives_whole() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    server.process.end(Signal::SIGTERM).await;
    let data_json = r#"{"z":1.10, "a":"\u0000é"}"#.into();
    let given = v1::Event {
        id: "e:1".into(),
        data_json,
        source: "urn:app".into(),
        time: Some(Default::default()),
        ..keyed("k")
    };
    emit(&mut server.database.connect().await, &given).await.unwrap();
    server
        .database
        .execute("SELECT hooklane.emit('acme', 'many', to_json(n)) FROM generate_series(1, 1200) n")
        .await;

    server.revive().await;
    assert!(receiver.next().await.text().ends_with(&format!("{}}}", given.data_json)));
    assert_eq!(
        server.events(v1::ListEventsRequest { event_id: "e:1".into(), ..Default::default() }).await,
        [given]
    );
    let rest = receiver.next_many(1_200).await;
    assert!(
        rest.iter()
            .all(|it| it.json()["data"] == it.index && it.json()["source"] == "urn:hooklane")
    );
}

#[tokio::test]
async fn bad_input_raises_in_the_callers_transaction_by_emits_rules() {
    let server = Server::start().await;
    let mut connection = server.database.connect().await;
    for (field, bad) in bad_events() {
        let error = emit(&mut connection, &bad).await.unwrap_err();
        assert!(
            error.as_database_error().unwrap().message().starts_with(&format!("{field}:")),
            "{field}: {error}"
        );
    }
    let at_the_limits = v1::Event { id: "aZ9_-:".into(), owner: "é".repeat(127), ..event("!)+~") };
    emit(&mut connection, &at_the_limits).await.unwrap();
    assert!(server.try_emit(at_the_limits.clone()).await.unwrap().duplicate);
    let conflict = emit(&mut connection, &v1::Event { data_json: "2".into(), ..at_the_limits })
        .await
        .unwrap_err();
    assert!(conflict.as_database_error().unwrap().is_unique_violation());
}

#[tokio::test]
async fn transactions_that_race_on_one_id_lose_nothing() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let added = server
        .add(v1::Endpoint { format: v1::PayloadFormat::Raw.into(), ..receiver.endpoint() })
        .await;
    let alerts = Receiver::ok().await;
    server.add(v1::Endpoint { owner: "_system".into(), ..alerts.endpoint() }).await;
    let mut open = Vec::new();
    for data in ["1", "1", "2", "3"] {
        let mut transaction = begin(&server.database).await;
        emit(
            &mut transaction,
            &v1::Event { id: "same".into(), data_json: data.into(), ..event("a") },
        )
        .await
        .unwrap();
        open.push(transaction);
    }
    for (index, transaction) in open.iter_mut().enumerate() {
        if index == 3 {
            receiver.next_many(2).await;
        }
        execute(transaction, "COMMIT").await;
    }
    receiver.next().await;

    assert_eq!(server.drained(&added.id).await.delivered_count, 3);
    let all = receiver.all();
    assert_eq!(
        all.iter().map(|it| (it.text(), it.id() == "same")).collect::<Vec<_>>(),
        [("1", true), ("2", false), ("3", false)]
    );
    assert!(
        server.process.log().contains(&all[1].id()) && server.process.log().contains(&all[2].id())
    );
    for renamed in &all[1..] {
        let alert = alerts.next().await.json();
        let data =
            serde_json::json!({ "owner": OWNER, "taken_id": "same", "event_id": renamed.id() });
        assert_eq!((&alert["type"], &alert["data"]), (&"event.renamed".into(), &data));
    }
}

#[tokio::test]
async fn no_superuser_is_needed_and_the_application_gets_one_function() {
    let database = Database::new().await;
    let (owner, app) = (format!("{}_owner", database.name), format!("{}_app", database.name));
    database.execute(&format!("CREATE ROLE {owner} LOGIN; CREATE ROLE {app} LOGIN; CREATE SCHEMA hooklane AUTHORIZATION {owner}")).await;
    let (server, receiver) = (
        Server::through(&database, &database.url_as(&owner), &["--dev"]).await,
        Receiver::ok().await,
    );
    server.add_endpoint(&receiver).await;
    let mut connection = PgConnection::connect(&database.url_as(&app)).await.unwrap();

    database.execute(&format!("GRANT USAGE ON SCHEMA hooklane TO {app}")).await;
    assert!(
        emit(&mut connection, &event("a"))
            .await
            .unwrap_err()
            .to_string()
            .contains("permission denied")
    );
    database.execute(&format!("GRANT EXECUTE ON FUNCTION hooklane.emit TO {app}")).await;
    let reachable = format!(
        "SELECT (SELECT count(*) FROM pg_proc WHERE pronamespace = 'hooklane'::regnamespace
                 AND has_function_privilege('{app}', oid, 'EXECUTE'))
              + (SELECT count(*) FROM pg_class WHERE relnamespace = 'hooklane'::regnamespace AND relkind = 'r'
                 AND has_table_privilege('{app}', oid, 'SELECT, INSERT, UPDATE, DELETE'))"
    );
    assert_eq!(database.count(&reachable).await, 1);

    let trap = "CREATE SCHEMA trap; GRANT USAGE ON SCHEMA trap TO PUBLIC;
                CREATE FUNCTION trap.octet_length(text) RETURNS integer LANGUAGE sql RETURN 999";
    database.execute(trap).await;
    execute(&mut connection, "SET search_path = trap, pg_catalog").await;
    assert_eq!(emit(&mut connection, &event("a")).await.unwrap(), receiver.next().await.id());
}

#[tokio::test]
async fn an_emit_waits_for_its_own_owners_inbox_and_no_other() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    server
        .database
        .execute(
            "SELECT count(hooklane.emit('crowd', 'many', '1')) FROM generate_series(1, 30000);
             SELECT hooklane.emit('acme', 'by.sql', '1', id => 'first')",
        )
        .await;
    let [second] = server.emit(["by.grpc"]).await;
    assert_eq!(receiver.next_ids(2).await, ["first", &second]);
    let ahead = "SELECT count(*) FROM hooklane.events WHERE seq < (SELECT seq FROM hooklane.events WHERE type = 'by.grpc')";
    assert!(server.database.count(ahead).await < 30_000);
}

#[tokio::test]
async fn a_trigger_can_emit_its_row_as_jsonb() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    let trigger = "CREATE TABLE orders (id integer);
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM hooklane.emit('acme', 'a.b', to_jsonb(NEW)); RETURN NULL; END $$;
        CREATE TRIGGER tell AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION tell();
        INSERT INTO orders VALUES (7);
        CREATE DOMAIN payload AS json;
        SELECT hooklane.emit('acme', 'a.b', '8'::payload)";
    server.database.execute(trigger).await;
    assert_eq!(receiver.next().await.json()["data"]["id"], 7);
    assert_eq!(receiver.next().await.json()["data"], 8);
}

#[tokio::test]
async fn a_columns_collation_changes_nothing() {
    let server = Server::start().await;
    let caseless = "CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
        CREATE TABLE customers (name text COLLATE caseless);
        INSERT INTO customers VALUES ('_SYSTEM')";
    server.database.execute(caseless).await;
    let mut connection = server.database.connect().await;
    let mut emit = async |r#type: &'static str| {
        let sql = "SELECT hooklane.emit(name, $1, '1', id => 'a') FROM customers";
        sqlx::query_scalar::<_, String>(sql).bind(r#type).fetch_one(&mut connection).await
    };
    assert_eq!([emit("a.b").await.unwrap(), emit("a.b").await.unwrap()], ["a", "a"]);
    assert!(emit("A.B").await.unwrap_err().as_database_error().unwrap().is_unique_violation());
}

#[tokio::test]
async fn serializable_transactions_with_unrelated_ids_both_commit() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    server.add_endpoint(&receiver).await;
    let level = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE";
    let mut open = [server.database.begin(level).await, server.database.begin(level).await];
    for number in 0..4 {
        let event = v1::Event { id: format!("id{number}"), ..event("a") };
        emit(&mut open[number % 2], &event).await.unwrap();
    }
    for transaction in &mut open {
        execute(transaction, "COMMIT").await;
    }
    let mut ids = receiver.next_ids(4).await;
    ids.sort();
    assert_eq!(ids, ["id0", "id1", "id2", "id3"]);
}

#[tokio::test]
async fn the_manuals_setup_runs_for_an_admin_who_is_no_superuser() {
    let database = Database::new().await;
    let admin = format!("{}_admin", database.name);
    let owning = format!(
        "CREATE ROLE {admin} LOGIN CREATEROLE; ALTER DATABASE {} OWNER TO {admin}",
        database.name
    );
    database.execute(&owning).await;
    let sql = include_str!("../../docs/deploying.md")
        .split("```")
        .find_map(|it| it.strip_prefix("sql\n"));
    execute(&mut PgConnection::connect(&database.url_as(&admin)).await.unwrap(), sql.unwrap())
        .await;
    Server::through(&database, &database.url_as("hooklane"), &["--dev"]).await.round_trip().await;
}

#[tokio::test]
async fn owners_whose_events_fill_a_commit_starve_no_other() {
    let mut server = Server::start().await;
    server.process.end(nix::sys::signal::Signal::SIGTERM).await;
    let emit = "SELECT hooklane.emit(owner, 'a', to_json(repeat('x', 1040000)))
                FROM unnest(ARRAY['a', 'b', 'c', 'd']) owner, generate_series(1, 5) ORDER BY owner";
    server.database.execute(emit).await;
    server.revive().await;
    until("the inbox to empty", async || {
        server.database.count("SELECT count(*) FROM hooklane.inbox").await == 0
    })
    .await;
    let first = "SELECT count(DISTINCT owner) FROM (SELECT owner FROM hooklane.events ORDER BY seq LIMIT 4) first";
    assert_eq!(server.database.count(first).await, 4);
}

#[tokio::test]
async fn an_emit_that_gives_up_behind_its_owners_inbox_is_told_so_and_stores_nothing() {
    let server = Server::start().await;
    let slow = "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
                CREATE TRIGGER dawdle AFTER DELETE ON hooklane.inbox EXECUTE FUNCTION dawdle()";
    server.database.execute(slow).await;
    server
        .database
        .execute("SELECT hooklane.emit('acme', 'a', '1') FROM generate_series(1, 20000)")
        .await;

    let late = v1::Event { id: "late".into(), ..event("a") };
    let (own, other) = tokio::join!(server.try_emit(late), server.try_emit(event_for("other")));
    assert_refused(own, Code::ResourceExhausted, "nothing was stored");
    let request = v1::ListEventsRequest { event_id: "late".into(), ..Default::default() };
    assert!(other.is_ok() && server.events(request).await.is_empty());
}
