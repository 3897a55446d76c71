//! The time under one lease: its renewal, the polls, and the jobs that lanes ask for.
//!
//! Reading, recording, polling and renewing each have one job under way at most. What comes up
//! meanwhile joins the next, which is how commits are shared without a timer.

use std::{
    sync::Arc,
    thread::available_parallelism,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::mpsc,
    task::{JoinSet, yield_now},
};
use tokio_util::sync::CancellationToken;

use super::{
    Dispatcher, RETRY_PAUSE, insist,
    lanes::{Lanes, Request},
    pause_after,
    reads::{self, Answer},
};
use crate::{
    model::{attempt::Tried, frontier::Frontier, retry::Outcome, shards::Shards, sprint::Sprint},
    send::Postponed,
    store::{Committed, Finished, Hold, Pulse, StoreError, Woken},
};

/// Polling stands in for NOTIFY, whose cluster-wide lock would sit in the application's commits.
const QUIET_POLL: Duration = Duration::from_millis(75);
/// While work is coming from elsewhere: another server, or SQL.
const BUSY_POLL: Duration = Duration::from_millis(5);
const BUSY_FOR: Duration = Duration::from_secs(1);
/// How many outcomes share a commit.
const SMALL_COMMIT: usize = 32;
const LARGE_COMMIT: usize = 1_000;
const RENEWALS_PER_LEASE: u32 = 5;

enum Done {
    Sent { endpoint: i64, seq: i64, number: i32, result: Result<(Tried, Outcome), Postponed> },
    Read(Vec<(i64, Answer)>),
    Recorded(Vec<Finished>, Vec<Option<i64>>),
    Polled { pulse: Pulse, woken: Vec<Woken>, covered: i64, gained: Shards },
    Renewed { sent_at: Instant, result: Result<Option<(Shards, usize)>, StoreError> },
}

/// A job that recurs.
struct Recurring {
    due: Instant,
    under_way: bool,
}

impl Recurring {
    fn next(&self) -> Option<Instant> {
        (!self.under_way).then_some(self.due)
    }

    /// Starts the job if it is due, and sets when it is due again.
    fn start(&mut self, now: Instant, interval: Duration) -> bool {
        let starts = self.next().is_some_and(|due| due <= now);
        if starts {
            *self = Self { due: now + interval, under_way: true };
        }
        starts
    }
}

pub struct Term {
    shared: Arc<Dispatcher>,
    server: i64,
    turn: i64,
    /// Counted from when the last renewal was sent, so it comes before the database's.
    expires: Instant,
    leaving: bool,
    held: Shards,
    share: usize,
    /// Shards whose backlog no poll has looked for yet.
    gained: Shards,
    pulse: Pulse,
    frontier: Frontier,
    busy_until: Instant,
    lanes: Lanes,
    sprint: Option<Sprint>,
    /// At most one for each slot.
    outcomes: Vec<Finished>,
    jobs: JoinSet<Done>,
    reading: bool,
    recording: bool,
    poll: Recurring,
    renewal: Recurring,
}

impl Term {
    pub async fn begin(shared: Arc<Dispatcher>) -> Result<Self, StoreError> {
        let pulse = shared.store.pulse().await?;
        let now = Instant::now();
        let server = shared.store.join(shared.lease).await?;
        Ok(Self {
            server,
            turn: 0,
            expires: now + shared.lease,
            leaving: false,
            held: Shards::default(),
            share: 0,
            gained: Shards::default(),
            pulse,
            frontier: Frontier::at(pulse.queue_top),
            busy_until: now,
            lanes: Lanes::new(shared.slots, shared.policy.clone()),
            sprint: can_sprint().then(Sprint::default),
            outcomes: Vec::new(),
            jobs: JoinSet::new(),
            reading: false,
            recording: false,
            poll: Recurring { due: now, under_way: false },
            renewal: Recurring { due: now, under_way: false },
            shared,
        })
    }

    pub fn server(&self) -> i64 {
        self.server
    }

    /// Returns when the lease is lost, or after `stop` when nothing is in flight.
    pub async fn run(mut self, commits: &mut mpsc::Receiver<Committed>, stop: &CancellationToken) {
        let bell = self.shared.bell.clone();
        let (timer, rung, stopped) =
            (tokio::time::sleep(Duration::ZERO), bell.notified(), stop.cancelled());
        tokio::pin!(timer, rung, stopped);
        loop {
            let now = Instant::now();
            if now >= self.expires {
                tracing::warn!(
                    "the lease has run out; requests in flight are given up and will be repeated"
                );
                self.shared.metrics.leases_lost.inc();
                return;
            }
            self.lanes.advance(now);
            if self.leaving && self.lanes.slots_taken() == 0 {
                return;
            }
            self.start_jobs(now);

            let next = [self.lanes.next_timer(), self.poll.next(), self.renewal.next()];
            let next = next.into_iter().flatten().fold(self.expires, Instant::min).into();
            if timer.deadline() != next {
                timer.as_mut().reset(next);
            }
            let sprints = self.lanes.slots_taken() == 1
                && self.sprint.as_ref().is_some_and(|it| it.goes_on(now));
            tokio::select! {
                // Between two turns of the loop, the runtime looks for I/O without sleeping.
                () = yield_now(), if sprints => {}
                Some(done) = self.jobs.join_next() => self.finish(done),
                Some(commit) = commits.recv() => self.committed(commit),
                () = &mut rung => {
                    rung.set(bell.notified());
                    self.poll.due = now;
                }
                () = &mut timer => {}
                () = &mut stopped, if !self.leaving => {
                    self.leaving = true;
                    self.keep(Shards::default());
                }
            }
            while let Some(done) = self.jobs.try_join_next() {
                self.finish(done);
            }
        }
    }

    /// On one thread, jobs run in the order in which they are spawned. Statements go first, so that
    /// Postgres works while the requests are signed and sent.
    fn start_jobs(&mut self, now: Instant) {
        let server = self.server;
        if !self.recording && !self.outcomes.is_empty() {
            self.recording = true;
            let store = self.shared.store.clone();
            let batch = self.next_outcomes();
            self.jobs.spawn(async move {
                let versions = insist(|| store.record(server, &batch)).await;
                Done::Recorded(batch, versions)
            });
        }
        if !self.reading && !self.lanes.reads.is_empty() {
            self.reading = true;
            let (store, batch) = (self.shared.store.clone(), self.lanes.reads.next_batch());
            self.jobs.spawn(async move { Done::Read(reads::answer(&store, server, batch).await) });
        }
        if self.poll.start(now, if now < self.busy_until { BUSY_POLL } else { QUIET_POLL }) {
            self.start_poll();
        }
        if self.renewal.start(now, self.shared.lease / RENEWALS_PER_LEASE) {
            self.start_renewal(now);
        }
        for Request { endpoint, destination, start } in self.lanes.requests.drain(..) {
            let sender = self.shared.sender.clone();
            self.jobs.spawn(async move {
                let result = sender.attempt(&destination, start.event).await;
                Done::Sent { endpoint, seq: start.seq, number: start.number, result }
            });
        }
    }

    /// Takes at most half of what is in flight, so that one half is sent while the other commits.
    /// Failures cost more to record, and a flood of them must not keep successes waiting.
    fn next_outcomes(&mut self) -> Vec<Finished> {
        let mut successes = (self.lanes.slots_taken() / 2).clamp(SMALL_COMMIT, LARGE_COMMIT);
        let (mut failures, mut left_behind) = (SMALL_COMMIT, HashSet::default());
        // One endpoint's outcomes stay in the order in which they were judged.
        let fits = |finished: &mut Finished| {
            let room = if finished.is_success() { &mut successes } else { &mut failures };
            if *room == 0 || left_behind.contains(&finished.endpoint) {
                left_behind.insert(finished.endpoint);
                return false;
            }
            *room -= 1;
            true
        };
        self.outcomes.extract_if(.., fits).collect()
    }

    fn start_poll(&mut self) {
        self.shared.metrics.note_dispatch(
            self.held.len(),
            self.lanes.len(),
            self.lanes.slots_taken(),
        );
        let (store, held, gained) = (self.shared.store.clone(), self.held, self.gained);
        let (cursor, covered, version) =
            (self.frontier.cursor(), self.frontier.committed(), self.pulse.version_top);
        self.jobs.spawn(async move {
            let pulse = insist(|| store.pulse()).await;
            let mut woken = Vec::new();
            if pulse.queue_top > cursor || pulse.version_top > version || !gained.is_empty() {
                woken = insist(|| store.woken(cursor, version, held, gained)).await;
            }
            Done::Polled { pulse, woken, covered, gained }
        });
    }

    fn start_renewal(&mut self, sent_at: Instant) {
        self.turn += 1;
        let store = self.shared.store.clone();
        let hold = Hold {
            server: self.server,
            turn: self.turn,
            lease: self.shared.lease,
            leaving: self.leaving,
            shards: self.held,
            busy: self.lanes.busy_outside(self.held),
        };
        self.jobs.spawn(async move {
            let result = store.hold(&hold).await;
            if let Err(error) = &result {
                pause_after(error).await;
            }
            Done::Renewed { sent_at, result }
        });
    }

    fn committed(&mut self, commit: Committed) {
        self.sprint.iter_mut().for_each(Sprint::interrupt);
        // In a shard that has just changed hands, the last holder may have sent these already.
        let direct = self.frontier.commit(commit.previous, commit.top) && self.gained.is_empty();
        for queued in commit.deliveries.into_iter().filter(|it| self.held.has(it.endpoint)) {
            self.lanes.queued(queued, direct);
        }
    }

    fn finish(&mut self, done: Result<Done, tokio::task::JoinError>) {
        match done {
            Ok(Done::Sent { endpoint, seq, number, result: Ok((tried, outcome)) }) => {
                self.outcomes.extend(self.lanes.sent(endpoint, seq, number, tried, &outcome));
            }
            Ok(Done::Sent { endpoint, seq, result: Err(Postponed(cause)), .. }) => {
                if self.shared.metrics.postponed.inc().is_multiple_of(1000) {
                    tracing::warn!(cause, "requests are postponed; raise `ulimit -n`");
                }
                self.lanes.postponed(endpoint, seq);
                self.release_if_outside(endpoint);
            }
            Ok(Done::Read(answers)) => {
                self.reading = false;
                answers
                    .into_iter()
                    .for_each(|(endpoint, answer)| self.lanes.answered(endpoint, answer));
            }
            Ok(Done::Recorded(batch, versions)) => {
                self.recording = false;
                if let Some(sprint) = &mut self.sprint {
                    sprint.recorded(batch.iter().map(|it| it.endpoint), Instant::now());
                }
                for (finished, version) in batch.iter().zip(versions) {
                    let took_effect = self.lanes.recorded(finished, version);
                    version.inspect(|_| self.shared.metrics.note_attempt(finished, took_effect));
                    self.release_if_outside(finished.endpoint);
                }
                self.shared.log_grew.send_replace(());
            }
            Ok(Done::Polled { pulse, woken, covered, gained }) => {
                self.gained = self.gained.without(gained);
                self.polled(pulse, &woken, covered);
            }
            Ok(Done::Renewed { sent_at, result }) => self.renewed(sent_at, result),
            Err(error) => {
                // What the job held is lost with it, so start afresh from the database.
                tracing::error!(%error, "a job of the dispatcher failed");
                self.expires = Instant::now();
            }
        }
    }

    fn polled(&mut self, pulse: Pulse, woken: &[Woken], covered: i64) {
        let (now, before) = (Instant::now(), std::mem::replace(&mut self.pulse, pulse));
        self.poll.under_way = false;
        self.frontier.advance(pulse.queue_top.max(covered));
        woken.iter().filter(|it| self.held.has(it.endpoint)).for_each(|it| self.lanes.woken(it));

        if pulse.inbox_waits && !self.leaving {
            self.shared.store.request_drain();
        }
        if pulse.attempts_top != before.attempts_top {
            self.shared.log_grew.send_replace(());
        }
        if pulse.inbox_waits || (pulse.servers > 1 && pulse.queue_top != before.queue_top) {
            self.busy_until = now + BUSY_FOR;
        }
        let can_take = pulse.has_free_shards && self.held.len() < self.share;
        if can_take || pulse.has_expired_leases || pulse.servers != before.servers {
            self.renewal.due = now;
        }
    }

    fn renewed(&mut self, sent_at: Instant, result: Result<Option<(Shards, usize)>, StoreError>) {
        self.renewal.under_way = false;
        match result {
            Ok(Some((held, share))) => {
                self.expires = sent_at + self.shared.lease;
                self.share = if self.leaving { 0 } else { share };
                let gained = held.without(self.held);
                self.held = held;
                if !gained.is_empty() {
                    self.gained = self.gained.with(gained);
                    self.poll.due = sent_at;
                }
                if held.len() > self.share {
                    self.keep(held.first(self.share));
                }
            }
            Ok(None) => self.expires = sent_at,
            Err(_) => self.renewal.due = sent_at + RETRY_PAUSE,
        }
    }

    /// Gives up all other shards. Their endpoints with a request in flight follow when it has ended.
    fn keep(&mut self, shards: Shards) {
        self.held = shards;
        self.lanes.close_outside(shards);
        self.renewal.due = Instant::now();
    }

    fn release_if_outside(&mut self, endpoint: i64) {
        if !self.held.has(endpoint) {
            self.renewal.due = Instant::now();
        }
    }
}

/// Staying awake pays only on the thread that waits for I/O, and beside a core for those it waits on.
fn can_sprint() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
        && available_parallelism().is_ok_and(|cores| cores.get() > 1)
}
