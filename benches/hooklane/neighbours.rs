//! The rows of `make bench-scale` in which one owner does something large beside small ones.

use std::time::Duration;

use futures_util::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{io::AsyncWriteExt, net::TcpStream, runtime::Builder, time::sleep};

use crate::{
    load::{MANY_OWNERS, Stage, create},
    report::percentile,
    scale::Scale,
    support::*,
    traffic::{Data, Emitter, KIB, real},
};

/// The large owner is a program of its own, whose work must not delay the clock of the small ones.
async fn elsewhere<F: Future<Output = ()>>(
    stage: &Stage,
    work: impl FnOnce(Api) -> F + Send + 'static,
) {
    let url = stage.server.process.url.clone();
    let run = move || {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { work(Api::new(&url, TOKEN)).await });
    };
    tokio::task::spawn_blocking(run).await.unwrap();
}

/// An endpoint whose keys have all failed once, with a success after every third.
async fn failing_keys(stage: &Stage, count: usize) -> (Receiver, String) {
    let receiver =
        Receiver::deciding(|it| if it.key().starts_with("good") { 200 } else { 500 }).await;
    let settings =
        v1::Endpoint { concurrency: 32, retry_policy: hour_long_waits(), ..receiver.endpoint() };
    let (id, total) = (stage.server.add(settings).await.id, count + count / 3);
    let key = |n: usize| keyed(&format!("{}{n}", if n % 4 == 3 { "good" } else { "bad" }));
    stage.server.emit_all((0..total).map(key)).await;
    let failed = "SELECT count(*) FROM hooklane.other_attempts";
    until("the failures", async || stage.server.database.count(failed).await >= count as i64).await;
    (receiver, id)
}

fn emit_in_sql(count: usize) -> String {
    format!(
        "SELECT count(hooklane.emit('{OWNER}', 'a', to_json(n))) FROM generate_series(1, {count}) n"
    )
}

impl Scale<'_> {
    /// A call of a small owner's that fails ends the run.
    async fn beside(&mut self, name: &str, stage: Stage, large: impl AsyncFnOnce(&Stage)) {
        let p99 = percentile(&tokio::join!(stage.latencies(), large(&stage)).0, 0.99);
        self.under(&format!("{name}; others' p99"), p99 * 1e3, 100.0, "ms");
        stage.clear().await;
    }

    pub async fn stuck(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let (_receiver, id) = failing_keys(&stage, 20_000).await;
        let head = stage.server.status(&id).await.head_delivery_id;
        let filter = v1::AttemptFilter { delivery_id: head.clone(), ..Default::default() };
        for tries in 2..=5 {
            stage.server.try_retry(&head).await.unwrap();
            until("a retry", async || stage.server.attempts(filter.clone()).await.len() >= tries)
                .await;
        }
        let succeed = async |stage: &Stage| {
            for _ in 0..500 {
                tokio::join!(
                    stage.server.emit_one(keyed("good")),
                    sleep(Duration::from_millis(10))
                );
            }
        };
        self.beside(
            "stuck: 20,000 keys have failed, one five times, and others succeed",
            stage,
            succeed,
        )
        .await;
    }

    pub async fn edits(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let (receiver, id) = failing_keys(&stage, 40_000).await;
        let edit = async |stage: &Stage| {
            for number in 0..20 {
                let moved = endpoint(&format!("{}{number}", receiver.url));
                stage.server.try_update(&id, "url", moved).await.unwrap();
                sleep(Duration::from_millis(200)).await;
            }
        };
        self.beside("edits: 20 new URLs for an endpoint with 40,000 failing keys", stage, edit)
            .await;
    }

    pub async fn types(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let subscribed = |n: usize| v1::Endpoint {
            event_types: vec![format!("type{}.*", n % 1_000), format!("other{n}")],
            ..endpoint(&stage.sink.url(0))
        };
        create(&stage.server, true, (0..10_000).map(subscribed)).await;
        let emit = async |api: Api| {
            for batch in 0..4 {
                let events = (0..1_000).map(|n| event(&format!("type{n}.{batch}")));
                tokio::join!(api.emit_all(events), sleep(Duration::from_secs(1)));
            }
        };
        let name = "types: batches of 1,000 types for 10,000 endpoints, ten to a type";
        self.beside(name, stage, async |stage| elsewhere(stage, emit).await).await;
    }

    pub async fn wide(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        create(&stage.server, true, (0..100).map(|_| endpoint(&stage.sink.url(0)))).await;
        let emit = async |api: Api| {
            for _ in 0..4 {
                tokio::join!(api.emit_all(vec![event("a"); 1_000]), sleep(Duration::from_secs(1)));
            }
        };
        let name = "wide: batches that make 100,000 deliveries";
        self.beside(name, stage, async |stage| elsewhere(stage, emit).await).await;
    }

    pub async fn open(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        let _open = stage.server.database.begin(&emit_in_sql(300_000)).await;
        self.beside("open: a transaction has emitted 300,000 events", stage, async |_| {}).await;

        let stage = self.stage(MANY_OWNERS).await;
        let _open = stage.server.database.begin(&emit_in_sql(1)).await;
        stage.server.database.execute(&emit_in_sql(200_000)).await;
        stage.server.emit_event(event("after")).await.unwrap();
        self.beside(
            "open: a transaction has emitted one, and 200,000 have passed",
            stage,
            async |_| {},
        )
        .await;
    }

    pub async fn commit(&mut self) {
        let stage = self.stage(MANY_OWNERS).await;
        stage.server.add_disabled(endpoint(&stage.sink.url(0))).await;
        execute(&mut stage.server.database.begin(&emit_in_sql(500_000)).await, "COMMIT").await;
        let (mut connection, count) = (Emitter::Sql(stage.server.database.connect().await), 300);
        stage.sink.seen.lock().unwrap().latencies = Some(Vec::new());
        for index in 0..count {
            let event = real(index % 100, index, 0, Data::Noise(KIB));
            tokio::join!(connection.emit(vec![event]), sleep(Duration::from_millis(10)));
        }
        stage.sink.reaches(count as u64).await;
        let mut latencies = stage.sink.seen.lock().unwrap().latencies.take().unwrap();
        latencies.sort_by(f64::total_cmp);
        assert!(stage.server.database.count("SELECT count(*) FROM hooklane.inbox").await > 0);
        let name = "commit: a transaction has committed 500,000 events; others' p99 from SQL";
        self.under(name, percentile(&latencies, 0.99) * 1e3, 100.0, "ms");
        stage.clear().await;
    }

    pub async fn heavy(&mut self) {
        let emit = async |api: Api| {
            let batch =
                || (0..100).map(|n| real(usize::MAX, 0, n, Data::Noise(100 * KIB))).collect();
            let emitter = async || loop {
                api.emit_batch(batch()).await.unwrap();
            };
            let _ =
                tokio::time::timeout(Duration::from_secs(5), join_all([(); 4].map(|()| emitter())))
                    .await;
        };
        let (name, stage) =
            ("heavy: four emitters of 100 events of 100 KiB", self.stage(MANY_OWNERS).await);
        self.beside(name, stage, async |stage| elsewhere(stage, emit).await).await;
    }

    pub async fn strangers(&mut self) {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(10_240), hard).unwrap();
        let database = self.postgres.database().await;
        let process = Process::spawn(&mut limited_server_command(&database.url(), 1_024)).await;
        let mut strangers = Vec::new();
        for number in 0..1_000 {
            let mut stream =
                TcpStream::connect(process.url.trim_start_matches("http://")).await.unwrap();
            stream.write_all(&b"POST /v1/events HTTP/1.1\r\n"[..number % 2 * 26]).await.unwrap();
            strangers.push(stream);
        }
        sleep(Duration::from_secs(1)).await;
        let mut times = Vec::new();
        for _ in 0..200 {
            let began = std::time::Instant::now();
            Api::new(&process.url, TOKEN).emit(["order.created"]).await;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        times.sort_by(f64::total_cmp);
        let name =
            "strangers: 1,000 silent connections under `ulimit -n 1024`; p99 to connect and emit";
        self.under(name, percentile(&times, 0.99), 100.0, "ms");
    }
}
