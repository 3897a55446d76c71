//! Three servers on one Postgres, and the faults that befall them.

use std::{collections::HashSet, os::unix::process::ExitStatusExt, time::Duration};

use nix::sys::signal::Signal;
use tokio::{
    sync::watch,
    task::block_in_place,
    time::{sleep, timeout},
};

use super::{
    history::{Fate, Fault, Kind, Loss, now},
    parties::Parties,
};
use crate::support::*;

const FLAGS: [&str; 2] = ["--dev", "--lease=2s"];
/// A freeze or a stall ends within the lease or well past it.
const LENGTHS_MS: [u64; 2] = [400, 3_000];

pub struct Cluster {
    postgres: Postgres,
    pub database: watch::Sender<Database>,
    /// Of that Postgres's clock, in seconds.
    clock_offset: i64,
    servers: Vec<(Server, Proxy)>,
    errors: Vec<String>,
}

impl Cluster {
    pub async fn start() -> Self {
        let (postgres, mut servers) = (Postgres::fragile(&[]), Vec::new());
        let database = postgres.database().await;
        // Each of these sets the runtimes up in another way; see server/threads.rs.
        for threads in ["--threads=1", "--threads=2", "--threads=4"] {
            let flags = [&FLAGS[..], &[threads]].concat();
            let proxy = Proxy::to(&database);
            servers.push((Server::through(&database, &proxy.database_url, &flags).await, proxy));
        }
        Self {
            postgres,
            database: watch::Sender::new(database),
            clock_offset: 0,
            servers,
            errors: Vec::new(),
        }
    }

    pub fn urls(&self) -> Vec<String> {
        self.servers.iter().map(|(server, _)| server.process.url.clone()).collect()
    }

    /// The first faults are one of each kind.
    pub async fn inflict(
        &mut self,
        number: usize,
        rng: &mut fastrand::Rng,
        parties: &Parties,
    ) -> Fault {
        let kind =
            Kind::ALL[if number < Kind::ALL.len() { number } else { rng.usize(..Kind::ALL.len()) }];
        let length = Duration::from_millis(LENGTHS_MS[rng.usize(..2)]);
        let database = self.database.borrow().clone();
        let (server, proxy) = &mut self.servers[rng.usize(..3)];
        let mut ended = now();
        let fired = match kind {
            Kind::Kill | Kind::Restart => {
                let status = server
                    .process
                    .end(if kind == Kind::Kill { Signal::SIGKILL } else { Signal::SIGTERM })
                    .await;
                self.errors.extend(errors_of(server));
                server.revive().await;
                if kind == Kind::Kill { status.signal() == Some(9) } else { status.success() }
            }
            Kind::Freeze => {
                server.process.freeze();
                sleep(length / 2).await;
                let silent = timeout(length / 2, Api::new(&server.process.url, TOKEN).is_serving())
                    .await
                    .is_err();
                ended = now();
                server.process.signal(Signal::SIGCONT);
                silent
            }
            Kind::Stall => {
                let before = proxy.held();
                proxy.stall(true);
                tokio::join!(
                    sleep(length),
                    until("bytes to be held", async || proxy.held() > before)
                );
                proxy.stall(false);
                true
            }
            Kind::Crash => {
                let started =
                    "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint";
                let before = database.count(started).await;
                block_in_place(|| self.postgres.crash());
                self.postgres.restart();
                database.ready().await;
                database.count(started).await != before
            }
            Kind::SynchronousFailover | Kind::LaggingFailover => {
                let lag = (kind == Kind::LaggingFailover).then_some(length / 2);
                self.fail_over(&database, lag, parties).await
            }
            Kind::FullDisk => {
                let refusals = || self.postgres.log().matches("No space left").count();
                let before = refusals();
                self.postgres.mishaps().set_disk_full(true);
                tokio::join!(sleep(length), until("a write to fail", async || refusals() > before));
                self.postgres.mishaps().set_disk_full(false);
                true
            }
            Kind::ClockAhead | Kind::ClockBack => {
                self.clock_offset += if kind == Kind::ClockAhead { 3_600 } else { -3_600 };
                self.postgres.mishaps().set_clock_offset(self.clock_offset);
                let theirs = database.count("SELECT extract(epoch FROM now())::bigint").await;
                (theirs - chrono::Utc::now().timestamp() - self.clock_offset).abs() < 60
            }
        };
        Fault { kind, fired, ended }
    }

    /// To a replica that lags by so much, or else to a synchronous one.
    async fn fail_over(
        &mut self,
        primary: &Database,
        lag: Option<Duration>,
        parties: &Parties,
    ) -> bool {
        let (replica, lagged_from) = (Replica::of(primary).await, now());
        match lag {
            Some(lag) => {
                replica.catch_up(primary).await;
                replica.link.stall(true);
                tokio::join!(sleep(lag), parties.traffic_flows());
            }
            None => {
                replica.make_synchronous(primary).await;
                parties.traffic_flows().await;
            }
        }
        block_in_place(|| self.postgres.crash());
        let (postgres, database) = replica.promote().await;
        (self.postgres, self.clock_offset) = (postgres, 0);
        let mut fired = true;
        if lag.is_some() {
            let loss = loss_at(&database, lagged_from, parties).await;
            fired = !loss.events.is_empty();
            parties.history().losses.push(loss);
        }
        self.servers.iter().for_each(|(_, proxy)| proxy.lead_to(&database));
        self.database.send_replace(database);
        fired
    }

    pub fn errors_logged(self) -> Vec<String> {
        self.servers.iter().flat_map(|(server, _)| errors_of(server)).chain(self.errors).collect()
    }
}

/// Asks a replica that has been promoted, before any party has reached it.
async fn loss_at(replica: &Database, lagged_from: u64, parties: &Parties) -> Loss {
    let mut connection = replica.connect().await;
    let stored = sqlx::query_scalar(
        "SELECT id FROM hooklane.events UNION ALL SELECT id FROM hooklane.inbox",
    );
    let stored: HashSet<String> =
        stored.fetch_all(&mut connection).await.unwrap().into_iter().collect();
    let waiting = sqlx::query_as(
        "SELECT e.id, v.id FROM hooklane.pending d JOIN hooklane.endpoints e ON e.num = d.endpoint
         JOIN hooklane.events v ON v.seq = d.event_seq
         WHERE NOT EXISTS (SELECT FROM hooklane.replays r WHERE (r.event_seq, r.endpoint, r.seq) = (v.seq, e.num, d.seq))
         UNION ALL
         SELECT e.id, i.id FROM hooklane.inbox i JOIN hooklane.endpoints e ON e.owner = i.owner
         WHERE NOT EXISTS (SELECT FROM hooklane.events v WHERE v.id = i.id AND v.owner = i.owner)",
    );
    let waiting: Vec<(String, String)> = waiting.fetch_all(&mut connection).await.unwrap();
    let top = replica.count("SELECT routines.attempts_top()").await;

    let (history, at) = (parties.history(), now());
    // The replica had caught up when its lag began, so what was accepted before then is never excused.
    let may_be_lost = |fate| match fate {
        Fate::Accepted { at } => at > lagged_from,
        fate => fate == Fate::Unknown,
    };
    let lacked = history.emits.iter().filter(|it| may_be_lost(it.fate) && !stored.contains(&it.id));
    Loss {
        at,
        events: lacked.map(|it| it.id.clone()).collect(),
        waiting: waiting.into_iter().filter_map(|(to, id)| Some((to.parse().ok()?, id))).collect(),
        attempts: format!("att_{:x}", top + 1)..format!("att_{:x}", top + 1_000_000),
    }
}

/// An outage is the only error that a server has reason to log.
fn errors_of(server: &Server) -> Vec<String> {
    let is_fault = |line: &&str| {
        line.contains("panicked")
            || (line.contains("ERROR") && !line.contains("ERROR the database "))
    };
    server
        .process
        .log()
        .lines()
        .filter(is_fault)
        .map(|line| format!("a server logged: {line}"))
        .collect()
}
