//! `make bench-scale`: cost must not grow with size.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use tokio::{runtime::Builder, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    console,
    listings::{slowest_listing, timed},
    load::{MANY_OWNERS, RUN, Shape, Stage, create},
    machine::{descriptors, peak_megabytes, resident_megabytes},
    portal::slowest_screen,
    report::{Report, median},
    support::*,
    traffic::KIB,
};

const TABLE_BYTES: &str = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
                           WHERE relnamespace = 'hooklane'::regnamespace AND relkind = 'r'";

pub struct Scale<'a> {
    pub report: &'a mut Report,
    pub postgres: Postgres,
}

pub async fn run(report: &mut Report) {
    report.header(&["Condition", "Measured", "Must hold"]);
    let mut scale = Scale { report, postgres: Postgres::start(&[]) };
    macro_rules! conditions {
        ($($name:ident),*) => { $(if scale.report.wants(stringify!($name)) { scale.$name().await })* };
    }
    conditions!(
        finished,
        idle,
        backlog,
        large,
        transaction,
        watchers,
        keys,
        sql,
        bulk,
        hanging,
        stuck,
        edits,
        types,
        wide,
        open,
        commit,
        heavy,
        strangers,
        flood,
        takeover,
        soak
    );
}

/// A stage's rate and that of one without its condition. They take three turns each, so that both
/// grow alike and meet the same drift, and the pair with the median share counts.
async fn in_turns(stage: &Stage, postgres: &Postgres) -> (f64, f64) {
    let (plain, mut pairs) = (Stage::new(postgres, MANY_OWNERS, &[]).await, Vec::new());
    let rate = async |stage: &Stage| {
        stage.server.database.execute("CHECKPOINT").await;
        stage.deliver_for(RUN).await.rate
    };
    for _ in 0..3 {
        pairs.push((rate(stage).await, rate(&plain).await));
    }
    plain.clear().await;
    median(pairs, |(rate, speed)| rate / speed)
}

impl Scale<'_> {
    pub async fn stage(&self, shape: Shape) -> Stage {
        Stage::new(&self.postgres, shape, &[]).await
    }

    /// The first workload without any condition. It is measured next to each, since machines drift.
    async fn speed(&self) -> f64 {
        median(vec![self.run().await, self.run().await, self.run().await], |rate| *rate)
    }

    async fn run(&self) -> f64 {
        Stage::once(&self.postgres, MANY_OWNERS, async |it| it.deliver_for(RUN).await.rate).await
    }

    fn share(&mut self, condition: &str, rate: f64, speed: f64, must: f64) {
        let measured =
            format!("{:.0}% of speed ({rate:.0} against {speed:.0})", 100.0 * rate / speed);
        self.report.row(&[condition, &measured, &format!("{must}%")], 100.0 * rate / speed >= must);
    }

    pub fn under(&mut self, condition: &str, value: f64, limit: f64, unit: &str) {
        self.report.row(
            &[condition, &format!("{value:.1} {unit}"), &format!("under {limit} {unit}")],
            value < limit,
        );
    }

    async fn finished(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let oldest = stage
            .server
            .emit_one(v1::Event { subject: "orders/4711".into(), ..event("order.rare") })
            .await;
        stage.sink.reaches(stage.emit(100, KIB, |count| count < 20_000).await).await;
        let unindexed = "SELECT count(*) FROM hooklane.events WHERE seq > (SELECT indexed_queue FROM hooklane.meta)";
        until("the search index", async || stage.server.database.count(unindexed).await < 1_000)
            .await;
        let bytes = stage.server.database.count(TABLE_BYTES).await as f64 / 2e6 - KIB as f64;
        self.under(
            "finished: on disk for each delivered event, beyond its data",
            bytes,
            1_240.0,
            "bytes",
        );
        for (kind, (name, slowest), limit) in [
            ("listing or search", slowest_listing(&stage, &oldest).await, 50.0),
            ("screen of the portal", slowest_screen(&stage).await, 200.0),
        ] {
            self.under(
                &format!("finished: the slowest {kind} ({name})"),
                slowest.median,
                limit,
                "ms",
            );
            let first = format!("{:.0} ms", slowest.first);
            self.report.row(&["finished: the slowest first call of those", &first, "-"], true);
        }
        // Autovacuum's pass over the new rows would slow the plain turns too, and so hide a cost.
        stage.server.database.execute("VACUUM ANALYZE").await;
        let (rate, speed) = in_turns(&stage, &Postgres::start(&[])).await;
        stage.clear().await;
        self.share("finished: 2 million deliveries in the tables", rate, speed, 80.0);
    }

    async fn idle(&mut self) {
        let mut stage = self.stage(MANY_OWNERS).await;
        self.under(
            "idle: a new server's memory",
            resident_megabytes(stage.server.process.pid()),
            25.0,
            "MB",
        );
        let named =
            |owner: String| v1::Endpoint { owner, url: stage.sink.url(0), ..Default::default() };
        create(&stage.server, false, (0..100_000).map(|index| named(format!("idle-{index}"))))
            .await;
        create(&stage.server, true, (0..10_000).map(|index| named(format!("off-{}", index / 100))))
            .await;
        stage
            .server
            .emit_all((0..1_000).map(|index| event_for(&format!("off-{}", index % 100))))
            .await;
        stage.server.database.execute("CHECKPOINT").await;

        stage.server.process.end(Signal::SIGTERM).await;
        let began = Instant::now();
        stage.server.revive().await;
        stage.sink.reaches(stage.emit(1, KIB, |count| count < 1).await).await;
        self.under(
            "idle: with 110,000 endpoints, from start to first deliveries",
            began.elapsed().as_secs_f64(),
            3.0,
            "s",
        );
        let mut slowest = 0.0_f64;
        for query in ["", "idle-99999"] {
            let request = v1::ListEndpointsRequest {
                query: query.into(),
                trouble_first: true,
                ..Default::default()
            };
            slowest = slowest.max(
                timed(async || {
                    drop(stage.server.endpoints().list_endpoints(request.clone()).await.unwrap())
                })
                .await
                .median,
            );
        }
        self.report.row(
            &["idle: listing or searching those endpoints", &format!("{slowest:.0} ms"), "-"],
            true,
        );

        // Long enough for autovacuum to have looked at the new rows, and for the lanes to have gone.
        sleep(Duration::from_secs(65)).await;
        let before = stage.cpu_seconds();
        sleep(Duration::from_secs(20)).await;
        let used: f64 = stage
            .cpu_seconds()
            .iter()
            .zip(before)
            .take(2)
            .map(|(after, before)| after - before)
            .sum();
        self.under(
            "idle: CPU of the server and Postgres together",
            used / 20.0 * 100.0,
            2.0,
            "% of a core",
        );
        let (rate, speed) = in_turns(&stage, &self.postgres).await;
        let url = stage.server.process.url.clone();
        let (load, timed) = tokio::join!(
            stage.deliver_for(RUN),
            tokio::task::spawn_blocking(move || console::time(&url))
        );
        let (timed, busy) =
            (timed.unwrap(), format!("idle: the console, at {:.0} attempts a second", load.rate));
        self.under(&format!("{busy}, opens"), timed.opens_ms, 1_000.0, "ms");
        self.under(&format!("{busy}, follows a key"), timed.key_ms, 50.0, "ms");
        self.under(&format!("{busy}, takes"), timed.megabytes, 100.0, "MB");
        stage.clear().await;
        self.share(
            "idle: 100,000 idle endpoints and 10,000 disabled ones with backlogs",
            rate,
            speed,
            90.0,
        );
    }

    /// Queues events for disabled endpoints, and returns the rate and the peak memory of draining them.
    async fn drain(&self, batch: u64, size: usize, each: u64) -> (f64, f64) {
        let mut stage = self.stage(MANY_OWNERS).await;
        stage.set_enabled(false).await;
        let count = stage.emit(batch, size, move |count| count < each).await;
        stage.server.restart(Signal::SIGTERM).await;
        let drained = stage
            .measure(async {
                (count, tokio::join!(stage.set_enabled(true), stage.sink.reaches(count)).1)
            })
            .await;
        let peak = peak_megabytes(stage.server.process.pid());
        stage.clear().await;
        (drained.rate, peak)
    }

    async fn backlog(&mut self) {
        let (rate, peak) = self.drain(100, KIB, 10_000).await;
        self.share("backlog: 1 million, then enabled", rate, self.speed().await, 100.0);
        self.under("backlog: the server's peak memory while it drains", peak, 150.0, "MB");
    }

    async fn large(&mut self) {
        let (_, peak) = self.drain(1, 1 << 20, 20).await;
        self.under(
            "large: peak memory while 100 endpoints each drain twenty 1 MiB events",
            peak,
            300.0,
            "MB",
        );
    }

    async fn transaction(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let mut open = stage.server.database.connect().await;
        execute(&mut open, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
            .await;
        stage.deliver_for(Duration::from_mins(2)).await;
        // The transaction holds back every database of its Postgres.
        let (rate, speed) = in_turns(&stage, &Postgres::start(&[])).await;
        stage.clear().await;
        self.share("transaction: another held open for two minutes under load", rate, speed, 70.0);
    }

    async fn watchers(&mut self) {
        // Watchers are programs of their own, which no emitter or receiver waits for.
        let theirs = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let watched = async |stage: &Stage| {
            let watch = async || {
                let url = stage.server.process.url.clone();
                theirs
                    .spawn(async move { Api::new(&url, TOKEN).watch_all("").await })
                    .await
                    .unwrap()
            };
            let (_stalled, counts) = (watch().await, [(); 9].map(|()| Arc::new(AtomicU64::new(0))));
            let mut reading = Vec::new();
            for count in counts.clone() {
                let mut stream = watch().await;
                reading.push(AbortOnDropHandle::new(theirs.spawn(async move {
                    while let Some(message) = stream.message().await.unwrap() {
                        count.fetch_add(message.attempt.is_some().into(), Relaxed);
                    }
                })));
            }
            // The run lasts until the watchers have it all, or falling behind would count as speed.
            let seen = async {
                stage.deliver_for(RUN).await;
                let all = stage.sink.count();
                until("the watchers", async || counts.iter().all(|it| it.load(Relaxed) == all))
                    .await;
                (all, Instant::now())
            };
            stage.measure(seen).await.rate
        };
        let mut pairs = Vec::new();
        for _ in 0..3 {
            pairs.push((Stage::once(&self.postgres, MANY_OWNERS, watched).await, self.run().await));
        }
        theirs.shutdown_background();
        let (rate, speed) = median(pairs, |(rate, speed)| rate / speed);
        self.share("watchers: ten of every attempt, one of them stalled", rate, speed, 80.0);
    }

    async fn soak(&mut self) {
        let (stage, mut minutes) =
            (Stage::new(&self.postgres, MANY_OWNERS, &["--retention=1m"]).await, Vec::new());
        for _ in 0..10 {
            let (rate, pid) =
                (stage.deliver_for(Duration::from_mins(1)).await.rate, stage.server.process.pid());
            minutes.push([
                rate,
                resident_megabytes(pid),
                descriptors(pid) as f64,
                stage.server.database.count(TABLE_BYTES).await as f64 / 1e6,
            ]);
        }
        for (index, name) in ["deliveries a second", "memory in MB", "descriptors", "tables in MB"]
            .into_iter()
            .enumerate()
        {
            let series: Vec<f64> = minutes.iter().map(|minute| minute[index]).collect();
            let change = series[7..].iter().sum::<f64>() / series[4..7].iter().sum::<f64>();
            let shown = series.iter().map(|it| format!("{it:.0}")).collect::<Vec<_>>().join(", ");
            let level = if index == 0 { change > 0.85 } else { change < 1.15 };
            self.report.row(
                &[
                    &format!("soak: {name} in each of 10 minutes, with one minute's retention"),
                    &shown,
                    "minutes 8-10 within 15% of 5-7",
                ],
                level,
            );
        }
        stage.clear().await;
    }
}
