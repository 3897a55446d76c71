//! Postgres crashes, restarts or goes silent.

use crate::support::*;

async fn readiness(server: &Server) -> [u16; 2] {
    let get = async |path| {
        http_client()
            .get(format!("{}/{path}", server.process.url))
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    };
    [get("healthz").await, get("readyz").await]
}

#[tokio::test]
async fn a_crash_of_postgres_loses_nothing_and_mends_itself() {
    let mut postgres = Postgres::start(&[]);
    let (server, (receiver, release)) =
        (Server::on(&postgres.database().await, &["--dev"]).await, Receiver::hanging().await);
    let added = server.add_endpoint(&receiver).await;
    let mut ids = server.emit_all(vec![event("before"); 50]).await;
    receiver.next().await;
    assert!(server.is_serving().await && readiness(&server).await == [200, 200]);

    postgres.crash();
    release.open();
    until("health to say so", async || !server.is_serving().await).await;
    assert_eq!(readiness(&server).await, [200, 503]);
    assert_refused(server.try_emit(event("during")).await, Code::Unavailable, "database");

    postgres.restart();
    until("health to return", async || server.is_serving().await).await;
    ids.extend(server.emit(["after"]).await);
    assert_eq!(server.drained(&added.id).await.delivered_count, 51);
    let mut arrived = receiver.ids();
    arrived.dedup();
    assert_eq!(arrived, ids);
}

#[tokio::test]
async fn a_silent_postgres_is_unavailable_and_then_mends_itself() {
    let database = Database::new().await;
    let proxy = Proxy::to(&database);
    let (server, receiver) = (
        Server::through(&database, &proxy.database_url, &["--dev", "--metrics-listen=127.0.0.1:0"])
            .await,
        Receiver::ok().await,
    );
    let added = server.add_endpoint(&receiver).await;
    let mut watch = server.watch_all("").await;
    server.emit(["before"]).await;
    next_attempt(&mut watch).await;

    proxy.stall(true);
    let in_doubt = v1::Event { id: "in-doubt".into(), ..event("during") };
    assert_refused(server.try_emit(in_doubt.clone()).await, Code::Unavailable, "database");
    assert!(!server.is_serving().await);
    until("the lease to run out", async || server.process.log().contains("lease has run out"))
        .await;
    assert_eq!(server.metric("hooklane_shards_held").await, 0.0);

    proxy.stall(false);
    until("health to return", async || server.is_serving().await).await;
    server.emit_event(in_doubt).await.unwrap();
    assert_eq!(next_attempt(&mut watch).await.0.event_id, "in-doubt");
    assert_eq!((server.drained(&added.id).await.delivered_count, receiver.count()), (2, 2));
}
