//! The rows of `make bench` for receivers that are slow, pull, or turn requests away.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use futures_util::future::join_all;

use crate::{
    baseline::B,
    load::{MANY_OWNERS, RUN, Shape, Stage, create},
    machine::peak_megabytes,
    report::{Report, median, percentile},
    sink::Sink,
    speed::{STRICT, row},
    support::*,
    traffic::KIB,
};

const BACKLOG: u64 = 200_000;
const ONE: Shape = Shape { owners: 1, endpoints_each: 1, emitters: 4 };

/// Endpoints with batches of up to 1,000, whose receiver takes 50 ms.
async fn slow_stage(postgres: &Postgres, shape: Shape) -> Stage {
    let settings = v1::Endpoint { batch: batch(1_000), ..Default::default() };
    Stage::with(postgres, shape, &[], Sink::start(Duration::from_millis(50)), settings).await
}

pub async fn slow(report: &mut Report, postgres: &Postgres) {
    if report.wants("slow") {
        let mut runs = Vec::new();
        for _ in 0..3 {
            let (base, stage) = (B.rate(postgres).await, slow_stage(postgres, STRICT).await);
            runs.push((base, stage.deliver_for(RUN).await));
            stage.clear().await;
        }
        let name = "slow: one endpoint in batches, a 50 ms receiver, 16 emitters";
        row(report, name, runs, B.name, [1.0, 2.0]);
    }
}

pub async fn others(report: &mut Report, postgres: &Postgres) {
    report.header(&["Workload", "Measured", "Must hold"]);
    if report.wants("hundred") {
        let (megabytes, rate) = hundred(postgres).await;
        let name = "hundred: 100 such endpoints, each with 5,000 events waiting";
        let measured = format!("{megabytes:.0} MB, at {rate:.0} a second");
        report.row(&[name, &measured, "under 300 MB"], megabytes < 300.0);
    }
    if report.wants("pull") {
        let rate = median(
            vec![drain(postgres).await, drain(postgres).await, drain(postgres).await],
            |it| *it,
        );
        let name = "pull: one puller drains 200,000 events";
        report.row(&[name, &format!("{rate:.0} a second"), "20,000 a second"], rate >= 20_000.0);
    }
    if report.wants("waiting") {
        let (slowest, statements) = waiting(postgres).await;
        let name = "waiting: 1,000 pulls wait, and another server takes the emits";
        let measured =
            format!("woken within {:.0} ms; {statements:.0} statements a second", slowest * 1e3);
        report.row(&[name, &measured, "100 ms; under 200"], slowest < 0.1 && statements < 200.0);
    }
    if report.wants("limited") {
        let [one, many] = [limited(postgres, 1).await, limited(postgres, 64).await];
        let name = "limited: 200 keys, and 429 beyond 20 a second";
        let measured = format!("{many:.1} s at concurrency 64");
        report.row(
            &[name, &measured, &format!("{one:.1} s at 1, and its jitter of 10%")],
            many <= one * 1.1,
        );
    }
}

/// The server's peak memory, and how fast the backlogs drain.
async fn hundred(postgres: &Postgres) -> (f64, f64) {
    let stage = slow_stage(postgres, MANY_OWNERS).await;
    stage.set_enabled(false).await;
    let count = stage.emit(100, KIB, |emitted| emitted < 5_000).await;
    let began = Instant::now();
    join_all(stage.endpoints.iter().map(|id| stage.server.enable(id))).await;
    let rate = count as f64 / (stage.sink.reaches(count).await - began).as_secs_f64();
    let megabytes = peak_megabytes(stage.server.process.pid());
    stage.clear().await;
    (megabytes, rate)
}

async fn drain(postgres: &Postgres) -> f64 {
    let stage = Stage::with(postgres, ONE, &[], Sink::start(Duration::ZERO), pulling()).await;
    stage.emit(100, KIB, |emitted| emitted < BACKLOG / ONE.emitters as u64).await;
    let (began, mut ack, mut count) = (Instant::now(), String::new(), 0);
    while count == 0 || !ack.is_empty() {
        let page = stage.server.try_pull(&stage.endpoints[0], &ack, 1_000, false).await.unwrap();
        (ack, count) = (page.receipt, count + page.events.len() as u64);
    }
    let rate = count as f64 / began.elapsed().as_secs_f64();
    assert_eq!(count, BACKLOG);
    stage.clear().await;
    rate
}

/// The longest time from an emit's call to its pull's answer, and the statements of both idle servers.
async fn waiting(postgres: &Postgres) -> (f64, f64) {
    let stage = Stage::new(postgres, ONE, &[]).await;
    let other = Server::on(&stage.server.database, &[]).await;
    let of_owner = |n: usize| v1::Endpoint { owner: n.to_string(), ..pulling() };
    let ids = create(&stage.server, false, (0..1_000).map(of_owner)).await;
    let apis = [(); 10].map(|()| Api::new(&stage.server.process.url, TOKEN));
    let pulls = ids.iter().zip(apis.iter().cycle()).map(async |(id, api)| {
        assert_eq!(api.try_pull(id, "", 1, true).await.unwrap().events.len(), 1);
        Instant::now()
    });
    let emits = async {
        // Each statement is a transaction. An idle session reports its count up to ten seconds late.
        let transactions = async || {
            tokio::time::sleep(Duration::from_secs(12)).await;
            let sql = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
            stage.server.database.count(sql).await as f64
        };
        let (before, after, mut called) = (transactions().await, transactions().await, Vec::new());
        for owner in 0..ids.len() {
            called.push(Instant::now());
            let event = event_for(&owner.to_string());
            tokio::join!(other.emit_one(event), tokio::time::sleep(Duration::from_millis(5)));
        }
        (called, (after - before) / 12.0)
    };
    let (answered, (called, statements)) = tokio::join!(join_all(pulls), emits);
    let mut waits: Vec<f64> =
        answered.into_iter().zip(called).map(|(end, start)| (end - start).as_secs_f64()).collect();
    waits.sort_by(f64::total_cmp);
    drop(other);
    stage.clear().await;
    (percentile(&waits, 1.0), statements)
}

/// The seconds that a backlog takes, at a receiver that counts its requests by the second.
async fn limited(postgres: &Postgres, concurrency: i32) -> f64 {
    let stage = Stage::new(postgres, ONE, &[]).await;
    let window = Mutex::new((Instant::now(), 0));
    let receiver = Receiver::deciding(move |arrival| {
        let (began, count) = &mut *window.lock().unwrap();
        if arrival.at - *began >= Duration::from_secs(1) {
            (*began, *count) = (arrival.at, 0);
        }
        *count += 1;
        if *count <= 20 { 200 } else { 429 }
    })
    .await;
    let settings = v1::Endpoint { concurrency, retry_policy: None, ..receiver.endpoint() };
    let id = stage.server.add_disabled(settings).await.id;
    stage.server.emit_all((0..200).map(|key| keyed(&key.to_string()))).await;
    let began = Instant::now();
    stage.server.enable(&id).await;
    stage.server.drained(&id).await;
    let took = began.elapsed().as_secs_f64();
    stage.clear().await;
    took
}
