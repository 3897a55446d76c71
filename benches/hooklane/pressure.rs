//! The rows of `make bench-scale` that are about time and memory under pressure.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};
use tokio::time::sleep;

use crate::{
    load::{MANY_OWNERS, Shape, create},
    machine::peak_megabytes,
    report::percentile,
    scale::Scale,
    sink::Sink,
    support::*,
    traffic::{Data, Emitter, KIB, real},
};

impl Scale<'_> {
    pub async fn keys(&mut self) {
        let (stage, slow) =
            (self.stage(MANY_OWNERS).await, Sink::start(Duration::from_millis(100)));
        stage.server.add(v1::Endpoint { concurrency: 64, ..endpoint(&slow.url(0)) }).await;
        let event = |index: usize| v1::Event {
            owner: OWNER.into(),
            ordering_key: (index % 64).to_string(),
            ..real(0, index % 64, index as u64 / 64, Data::Noise(KIB))
        };
        let sent = async {
            (
                stage.server.emit_all((0..6_400).map(event)).await.len() as u64,
                slow.reaches(6_400).await,
            )
        };
        let rate = stage.measure(sent).await.rate;
        self.report.row(
            &[
                "keys: 64 keys, concurrency 64, a 100 ms receiver",
                &format!("{rate:.0} a second"),
                "550 a second",
            ],
            rate >= 550.0,
        );
        stage.clear().await;
    }

    pub async fn sql(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let (mut connection, mut slowest) =
            (Emitter::Sql(stage.server.database.connect().await), Duration::ZERO);
        for index in 0..20 {
            sleep(Duration::from_millis(1_100 + 7 * index as u64)).await;
            let began = Instant::now();
            connection.emit(vec![real(index, index, 0, Data::Noise(KIB))]).await;
            slowest = slowest.max(stage.sink.reaches(index as u64 + 1).await - began);
        }
        self.under(
            "sql: hooklane.emit to arrival on an idle server, the slowest of 20",
            slowest.as_secs_f64() * 1e3,
            100.0,
            "ms",
        );
        stage.clear().await;
    }

    pub async fn bulk(&mut self) {
        let mut stage = self.stage(MANY_OWNERS).await;
        let id = stage.server.add_disabled(endpoint(&stage.sink.url(0))).await.id;
        stage.server.emit_all(vec![event("order.created"); 100_000]).await;
        stage.server.restart(Signal::SIGTERM).await;
        let bulk = async {
            let (mut api, began) = (stage.server.deliveries(), Instant::now());
            let skipped = api
                .skip_deliveries(v1::SkipDeliveriesRequest {
                    endpoint_id: id.clone(),
                    ..Default::default()
                })
                .await;
            let replayed = api
                .replay_deliveries(v1::ReplayDeliveriesRequest {
                    endpoint_id: id.clone(),
                    scope: 3,
                    ..Default::default()
                })
                .await;
            assert_eq!(
                [skipped.unwrap().into_inner().count, replayed.unwrap().into_inner().count],
                [100_000; 2]
            );
            began.elapsed().as_secs_f64()
        };
        let (seconds, latencies) = tokio::join!(bulk, stage.latencies());
        let (p99, peak) =
            (percentile(&latencies, 0.99) * 1e3, peak_megabytes(stage.server.process.pid()));
        let measured = format!("{seconds:.1} s, {peak:.0} MB, other endpoints' p99 {p99:.0} ms");
        self.report.row(
            &["bulk: 100,000 skipped and then replayed", &measured, "p99 under 100 ms"],
            p99 < 100.0,
        );
        stage.clear().await;
    }

    pub async fn hanging(&mut self) {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(10_240), hard).unwrap();
        let (stage, requests) = (self.stage(MANY_OWNERS).await, Arc::new(AtomicUsize::new(0)));
        let counted = requests.clone();
        let (silent, _task) = serve_raw(move |mut stream| {
            counted.fetch_add(1, Relaxed);
            async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop) }
        });
        create(
            &stage.server,
            false,
            (0..2_000).map(|_| v1::Endpoint { retry_policy: None, ..endpoint(&silent) }),
        )
        .await;
        stage.server.emit(["order.created"]).await;
        // Long enough for all of them to time out and be tried again.
        let mut latencies = Vec::new();
        for _ in 0..3 {
            latencies.extend(stage.latencies().await);
        }
        latencies.sort_by(f64::total_cmp);
        assert_eq!(requests.load(Relaxed), 4_000);
        self.under(
            "hanging: a healthy endpoint's p99 beside 2,000 that hang",
            percentile(&latencies, 0.99) * 1e3,
            50.0,
            "ms",
        );
        stage.clear().await;
    }

    pub async fn flood(&mut self) {
        let (stage, mut peaks) =
            (self.stage(Shape { emitters: 1_000, ..MANY_OWNERS }).await, Vec::new());
        stage.set_enabled(false).await;
        for _ in 0..5 {
            let end = Instant::now() + Duration::from_secs(5);
            stage.emit(100, 2 * KIB, move |_| Instant::now() < end).await;
            peaks.push(peak_megabytes(stage.server.process.pid()));
        }
        // Only the first wave meets an empty heap. Each later one starts with a thousand half-read
        // requests, on top of pages that the allocator has not given back yet.
        self.report.row(
            &[
                "flood: 1,000 emitters of 200 KiB batches, peak after each of five waves",
                &format!("{peaks:.0?} MB"),
                "the last within 25% of the second",
            ],
            peaks[4] < 1.25 * peaks[1],
        );
        stage.clear().await;
    }

    pub async fn takeover(&mut self) {
        let mut stage = self.stage(MANY_OWNERS).await;
        let began = Instant::now();
        stage.server.restart(Signal::SIGKILL).await;
        stage.sink.reaches(stage.emit(1, KIB, |count| count < 1).await).await;
        self.under(
            "takeover: from kill -9 until another server delivers",
            began.elapsed().as_secs_f64(),
            15.0,
            "s",
        );
        stage.clear().await;
    }
}
