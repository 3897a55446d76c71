//! A server with endpoints, and the ways to put load on it.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream};
use nix::sys::signal::Signal;
use tokio::task::JoinSet;

use crate::{
    distance::farther,
    machine,
    sink::{AUTHORITY, Sink},
    support::*,
    traffic::{Data, Emitter, KIB, Way, real},
};

pub const RUN: Duration = Duration::from_secs(6);
/// Emitters share this many connections, as the processes of an application would.
const CONNECTIONS: usize = 4;

#[derive(Clone, Copy)]
pub struct Shape {
    pub owners: usize,
    pub endpoints_each: usize,
    pub emitters: usize,
}

/// The first workload, which the others are compared with.
pub const MANY_OWNERS: Shape = Shape { owners: 100, endpoints_each: 1, emitters: 100 };

#[derive(Clone, Copy)]
pub struct Measured {
    pub rate: f64,
    /// Microseconds for each: of the server, Postgres and the driver.
    pub cpu: [f64; 3],
}

pub struct Stage {
    pub server: Server,
    second: Option<Server>,
    pub sink: Sink,
    pub endpoints: Vec<String>,
    shape: Shape,
    postgres_pid: u32,
    /// Every emitter of every run has a number of its own.
    emitted_by: Cell<usize>,
}

/// Creates endpoints side by side, and returns their ids.
pub async fn create(
    api: &Api,
    disabled: bool,
    endpoints: impl Iterator<Item = v1::Endpoint>,
) -> Vec<String> {
    let add = async |endpoint| {
        let request =
            v1::CreateEndpointRequest { endpoint: Some(endpoint), disabled, ..Default::default() };
        api.try_create(request).await.unwrap().id
    };
    stream::iter(endpoints).map(add).buffered(8).collect().await
}

/// Drops a database, so that no vacuum of it runs during the next measurement.
pub async fn remove(database: &Database) {
    let other = Database { name: "postgres".into(), ..database.clone() };
    other.execute(&format!("DROP DATABASE {} WITH (FORCE)", database.name)).await;
}

fn own_flags() -> [&'static str; 3] {
    ["--dev", "--ca-file", AUTHORITY.file.path()]
}

impl Stage {
    pub async fn new(postgres: &Postgres, shape: Shape, flags: &[&str]) -> Self {
        Self::with(postgres, shape, flags, Sink::start(Duration::ZERO), Default::default()).await
    }

    /// Each endpoint has these settings, and is at the sink unless it pulls.
    pub async fn with(
        postgres: &Postgres,
        shape: Shape,
        flags: &[&str],
        sink: Sink,
        settings: v1::Endpoint,
    ) -> Self {
        let server = Server::on(&postgres.database().await, &[&own_flags(), flags].concat()).await;
        let endpoint = |index| v1::Endpoint {
            owner: format!("owner-{}", index % shape.owners),
            url: if settings.pull { String::new() } else { sink.url(index) },
            ..settings.clone()
        };
        let endpoints =
            create(&server, false, (0..shape.owners * shape.endpoints_each).map(endpoint)).await;
        server.database.execute("CHECKPOINT").await;
        Self {
            server,
            sink,
            endpoints,
            shape,
            postgres_pid: postgres.pid(),
            emitted_by: Cell::new(0),
            second: None,
        }
    }

    /// One run with a new server on a new database.
    pub async fn once<T>(postgres: &Postgres, shape: Shape, run: impl AsyncFn(&Self) -> T) -> T {
        let stage = Self::new(postgres, shape, &[]).await;
        let result = run(&stage).await;
        stage.clear().await;
        result
    }

    /// Two servers take the place of the one. Each is a millisecond from Postgres, and has half of the shards.
    pub async fn spread(mut self) -> Self {
        self.server.process.end(Signal::SIGTERM).await;
        let (database, flags) = (self.server.database.clone(), own_flags());
        let far = farther(&database).url();
        self.server = Server::through(&database, &far, &flags).await;
        self.second = Some(Server::through(&database, &far, &flags).await);
        let halves = "SELECT count(*) FROM hooklane.leases WHERE bit_count(shards::bit(64)) = 32";
        until("the shards to be shared", async || database.count(halves).await == 2).await;
        self
    }

    pub async fn clear(mut self) {
        drop(self.second);
        self.server.process.end(Signal::SIGKILL).await;
        remove(&self.server.database).await;
    }

    pub async fn set_enabled(&self, enabled: bool) {
        for id in &self.endpoints {
            if enabled { self.server.enable(id).await } else { self.server.disable(id).await }
        }
    }

    pub fn cpu_seconds(&self) -> [f64; 3] {
        let servers = std::iter::once(&self.server).chain(&self.second);
        let servers = servers.map(|it| machine::cpu_seconds(it.process.pid())).sum();
        [
            servers,
            machine::family_cpu_seconds(self.postgres_pid),
            machine::cpu_seconds(std::process::id()),
        ]
    }

    /// Runs work that returns how much it did and when it was done.
    pub async fn measure(&self, work: impl Future<Output = (u64, Instant)>) -> Measured {
        let (before, began) = (self.cpu_seconds(), Instant::now());
        let ((count, ended), after) = (work.await, self.cpu_seconds());
        let cpu = [0, 1, 2].map(|index| (after[index] - before[index]) * 1e6 / count as f64);
        Measured { rate: count as f64 / (ended - began).as_secs_f64(), cpu }
    }

    /// Deliveries a second, from the first emit to the last arrival.
    pub async fn deliver_for(&self, length: Duration) -> Measured {
        self.deliver(length, Way::Grpc, Data::Noise(KIB)).await
    }

    pub async fn deliver(&self, length: Duration, way: Way, data: Data) -> Measured {
        let (emitters, before, end) =
            (self.emitters(way).await, self.sink.count(), Instant::now() + length);
        self.measure(async {
            let emitted = self.run(emitters, 1, data, move |_| Instant::now() < end).await;
            let count = emitted * self.shape.endpoints_each as u64;
            (count, self.sink.reaches(before + count).await)
        })
        .await
    }

    /// Each emitter makes one call at a time, while `goes_on` holds for how many it has emitted.
    pub async fn emit(
        &self,
        batch: u64,
        size: usize,
        goes_on: impl Fn(u64) -> bool + Copy + Send + 'static,
    ) -> u64 {
        self.run(self.emitters(Way::Grpc).await, batch, Data::Noise(size), goes_on).await
    }

    async fn emitters(&self, way: Way) -> Vec<Emitter> {
        let servers = std::iter::once(&self.server).chain(&self.second).cycle();
        let apis: Vec<Api> =
            servers.take(CONNECTIONS).map(|it| Api::new(&it.process.url, TOKEN)).collect();
        let (client, url) = (http_client(), format!("{}/v1/events", self.server.process.url));
        let emitter = async |index: usize| match way {
            Way::Grpc => Emitter::Grpc(apis[index % CONNECTIONS].clone()),
            Way::Http => Emitter::Http(client.clone(), url.parse().unwrap()),
            Way::Sql => Emitter::Sql(self.server.database.connect().await),
        };
        join_all((0..self.shape.emitters).map(emitter)).await
    }

    /// With more owners than emitters, each emitter goes round its share of them.
    async fn run(
        &self,
        emitters: Vec<Emitter>,
        batch: u64,
        data: Data,
        goes_on: impl Fn(u64) -> bool + Copy + Send + 'static,
    ) -> u64 {
        let (Shape { owners, emitters: count, .. }, first) = (self.shape, self.emitted_by.get());
        let share = (owners / count).max(1) as u64;
        self.emitted_by.set(first + count);
        let run = |(index, mut emitter): (usize, Emitter)| async move {
            let owner = |number: u64| (index + count * (number % share) as usize) % owners;
            let (event, mut number) =
                (|number| real(owner(number), first + index, number / share, data), 0);
            while goes_on(number) {
                match emitter.emit((number..number + batch).map(event).collect()).await {
                    true => number += batch,
                    false => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
            number
        };
        let running: JoinSet<u64> = emitters.into_iter().enumerate().map(run).collect();
        running.join_all().await.into_iter().sum()
    }

    /// Emits 200 events a second for five seconds, whether or not earlier calls have returned.
    /// Returns the sorted times from the call to the arrival.
    pub async fn latencies(&self) -> Vec<f64> {
        const EVENTS: usize = 1_000;
        let (before, began) = (self.sink.count(), tokio::time::Instant::now());
        let first = self.emitted_by.replace(self.emitted_by.get() + EVENTS);
        self.sink.seen.lock().unwrap().latencies = Some(Vec::new());
        join_all((0..EVENTS).map(async |index| {
            tokio::time::sleep_until(began + Duration::from_millis(5) * index as u32).await;
            self.server
                .emit_one(real(index % self.shape.owners, first + index, 0, Data::Noise(KIB)))
                .await
        }))
        .await;
        self.sink.reaches(before + EVENTS as u64).await;
        let mut latencies = self.sink.seen.lock().unwrap().latencies.take().unwrap();
        latencies.sort_by(f64::total_cmp);
        latencies
    }
}
