//! The rows of `make bench` for filters, broadcast, backfill and endpoints with a TLS setup of their own.

use std::time::{Duration, Instant};

use crate::{
    load::{MANY_OWNERS, Shape, Stage, create},
    machine::{descriptors, peak_megabytes},
    report::{Report, percentile},
    sink::{AUTHORITY, Sink},
    support::*,
    traffic::KIB,
};

const BACKLOG: u64 = 200_000;
const ONE: Shape = Shape { owners: 1, endpoints_each: 1, emitters: 4 };

pub async fn run(report: &mut Report, postgres: &Postgres) {
    for (batch, how) in [(None, "one endpoint"), (batch(7), "one with batches of 7")] {
        if report.wants("filter") {
            let rate = pass_over(postgres, batch).await;
            let name = format!("filter: {how} passes over 200,000 events");
            report.row(&[&name, &format!("{rate:.0} a second"), "20,000 a second"], rate >= 2e4);
        }
    }
    if report.wants("broadcast") {
        let (seconds, p99) = broadcast(postgres).await;
        let measured = format!("{seconds:.1} s; others' p99 {:.0} ms", p99 * 1e3);
        let name = "broadcast: to 100,000 owners with one endpoint each";
        report.row(&[name, &measured, "30 s; 100 ms"], seconds < 30.0 && p99 < 0.1);
    }
    if report.wants("backfill") {
        let measured = format!("{:.1} s", backfill(postgres).await);
        report.row(&["backfill: 200,000 events for a new endpoint", &measured, ""], true);
    }
    if report.wants("identities") {
        let (megabytes, descriptors) = identities(postgres).await;
        let name = "identities: 5,000 endpoints, each with a certificate and an authority";
        let measured = format!("{megabytes:.0} MB; {descriptors} descriptors afterwards");
        let holds = megabytes < 300.0 && descriptors < 2_500;
        report.row(&[name, &measured, "300 MB; 2,500"], holds);
    }
}

async fn with_backlog(postgres: &Postgres, settings: v1::Endpoint) -> Stage {
    let stage = Stage::with(postgres, ONE, &[], Sink::start(Duration::ZERO), settings).await;
    stage.set_enabled(false).await;
    stage.emit(100, KIB, |emitted| emitted < BACKLOG / ONE.emitters as u64).await;
    stage
}

async fn pass_over(postgres: &Postgres, batch: Option<v1::Batch>) -> f64 {
    let filter = r#"data[1] < 0 and type == "order.created""#.into();
    let stage = with_backlog(postgres, v1::Endpoint { filter, batch, ..Default::default() }).await;
    let began = Instant::now();
    stage.set_enabled(true).await;
    stage.server.drained(&stage.endpoints[0]).await;
    let rate = BACKLOG as f64 / began.elapsed().as_secs_f64();
    assert_eq!(stage.sink.count(), 0);
    stage.clear().await;
    rate
}

/// The call's seconds, and the p99 of other owners meanwhile.
async fn broadcast(postgres: &Postgres) -> (f64, f64) {
    let stage = Stage::new(postgres, MANY_OWNERS, &[]).await;
    let notices = || vec!["notice".to_owned()];
    for id in &stage.endpoints {
        let others = v1::Endpoint { event_types: vec!["order.*".into()], ..Default::default() };
        stage.server.try_update(id, "event_types", others).await.unwrap();
    }
    let of_owner = |n| v1::Endpoint { owner: format!("{n}"), event_types: notices(), ..pulling() };
    create(&stage.server, false, (0..100_000).map(of_owner)).await;
    stage.server.database.execute("CHECKPOINT").await;
    let call = async {
        let event = Some(v1::Event { owner: String::new(), ..event("notice") });
        let began = Instant::now();
        let sent = stage.server.emitter().broadcast(v1::BroadcastRequest { event }).await.unwrap();
        assert_eq!(sent.get_ref().delivery_count, 100_000);
        began.elapsed().as_secs_f64()
    };
    let (seconds, latencies) = tokio::join!(call, stage.latencies());
    stage.clear().await;
    (seconds, percentile(&latencies, 0.99))
}

async fn backfill(postgres: &Postgres) -> f64 {
    let stage = with_backlog(postgres, pulling()).await;
    let id = stage.server.add(v1::Endpoint { owner: "owner-0".into(), ..pulling() }).await.id;
    let began = Instant::now();
    let queued = stage.server.try_replay(&id, v1::ReplayScope::Missing, false).await.unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(queued.count, BACKLOG as i64);
    stage.clear().await;
    seconds
}

/// The server's peak memory and its descriptors, once each endpoint has had two events.
async fn identities(postgres: &Postgres) -> (f64, usize) {
    let (authority, sink) = (&*AUTHORITY, Sink::start(Duration::ZERO));
    let Identity { certificate, key, .. } = authority.issue("sender", 2100);
    let [certificate_pem, key_pem, ca_pem] =
        [&certificate, &key, &authority.file].map(|it| it.text());
    let tls = Some(v1::Tls { certificate_pem, key_pem, ca_pem });
    let settings = v1::Endpoint { tls, ..Default::default() };
    let shape = Shape { owners: 5, endpoints_each: 1_000, emitters: 5 };
    let stage = Stage::with(postgres, shape, &[], sink, settings).await;
    stage.sink.reaches(1_000 * stage.emit(1, KIB, |emitted| emitted < 2).await).await;
    let pid = stage.server.process.pid();
    let measured = (peak_megabytes(pid), descriptors(pid));
    stage.clear().await;
    measured
}
