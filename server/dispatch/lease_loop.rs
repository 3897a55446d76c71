//! The loop that runs under one lease. It starts the jobs that the parts ask for, and hands each
//! result to the part that it belongs to.
//!
//! Apart from requests and scripts, one job of each kind is under way at most. What comes up meanwhile joins the
//! next, which is how commits are shared without a timer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    Dispatcher,
    lanes::{Lanes, Started},
    outcomes::{self, Recorded},
    reads::{self, Found},
    retry::patiently,
    shaping::{self, Unconfirmed},
};
use crate::{
    attempt::Postponed,
    model::{
        attempt::{Attempt, Outcome},
        shards::Shards,
    },
    schedule::{
        announced::Announced,
        lease::{Change, Lease, Reply},
        peers::Peers,
        poll::PollTimer,
    },
    store::{Committed, Finished, Latest, Result, StoreError, Woken},
};

pub enum Ending {
    /// The server stops, and nothing is in flight.
    Left,
    /// The database was away.
    NotBegun,
    Lost,
    /// No progress is possible.
    Stuck(StoreError),
}

/// A job's result. A job that fails instead ends the lease.
enum Done {
    Sent {
        endpoint: i64,
        request: i64,
        tries: Vec<(i64, i32)>,
        result: Result<(Attempt, Outcome), Postponed>,
    },
    Read(Vec<(i64, Found)>),
    Shaped(Unconfirmed),
    Confirmed(Vec<(i64, Found)>),
    Recorded(Vec<(Finished, Recorded)>),
    /// It has seen the queue up to `top`, and the backlogs in `gained`.
    Polled {
        latest: Latest,
        woken: Vec<Woken>,
        top: i64,
        gained: Shards,
    },
    Renewed {
        sent_at: Instant,
        reply: Reply<()>,
    },
    ShardsChanged(Change, Reply<Shards>),
    Tidied,
}

pub struct LeaseLoop {
    shared: Arc<Dispatcher>,
    id: i64,
    lease: Lease,
    peers: Peers,
    /// Shards whose backlog no poll has looked for yet.
    gained: Shards,
    poll: PollTimer,
    latest: Latest,
    announced: Announced,
    lanes: Lanes,
    /// At most one for each slot.
    outcomes: Vec<Finished>,
    /// At most one for each lane.
    unconfirmed: Vec<Unconfirmed>,
    /// Other servers' leases that have run out, each with its last turn.
    expired: Vec<(i64, i64)>,
    jobs: JoinSet<Result<Done>>,
    reading: bool,
    confirming: bool,
    recording: bool,
    tidying: bool,
}

impl LeaseLoop {
    pub async fn begin(shared: Arc<Dispatcher>, id: i64) -> Result<Self> {
        let latest = shared.store.latest(id).await?;
        let now = Instant::now();
        shared.store.begin_lease(id, shared.lease).await?;
        Ok(Self {
            id,
            lease: Lease::new(shared.lease, now),
            peers: Peers::default(),
            gained: Shards::default(),
            poll: PollTimer::new(now),
            announced: Announced::at(latest.queue_top),
            latest,
            lanes: Lanes::new(shared.slots, shared.policy.clone()),
            outcomes: Vec::new(),
            unconfirmed: Vec::new(),
            expired: Vec::new(),
            jobs: JoinSet::new(),
            reading: false,
            confirming: false,
            recording: false,
            tidying: false,
            shared,
        })
    }

    pub async fn run(
        mut self,
        commits: &mut mpsc::Receiver<Committed>,
        stop: &CancellationToken,
    ) -> Ending {
        let poll_now = self.shared.poll_now.clone();
        let (timer, hurried, stopped) =
            (tokio::time::sleep(Duration::ZERO), poll_now.notified(), stop.cancelled());
        tokio::pin!(timer, hurried, stopped);
        loop {
            let now = Instant::now();
            if self.lease.is_lost(now) {
                return Ending::Lost;
            }
            self.lanes.advance(now);
            if self.lease.is_leaving() && self.lanes.slots_taken() == 0 {
                return Ending::Left;
            }
            // On one thread, jobs run in the order in which they are spawned. Statements go first, so
            // that Postgres works while the requests are signed and sent.
            self.start_lanes_statements();
            self.start_own_statements(now);
            self.start_requests();

            let next = [self.lanes.next_timer(), self.poll.next()];
            let next =
                next.into_iter().flatten().fold(self.lease.next_timer(), Instant::min).into();
            if timer.deadline() != next {
                timer.as_mut().reset(next);
            }
            let mut joined = None;
            tokio::select! {
                Some(done) = self.jobs.join_next() => joined = Some(done),
                Some(commit) = commits.recv() => self.committed(commit),
                () = &mut hurried => {
                    hurried.set(poll_now.notified());
                    self.poll.hurry(now);
                }
                () = &mut timer => {}
                () = tokio::task::yield_now(), if self.lanes.has_more() => {}
                () = &mut stopped, if !self.lease.is_leaving() => {
                    self.lease.leave(now);
                    self.lanes.close_outside(self.lease.held());
                }
            }
            // Commits go first. If a poll announced them first, lanes would read their events from Postgres.
            for _ in 0..commits.len() {
                commits.try_recv().into_iter().for_each(|commit| self.committed(commit));
            }
            while let Some(done) = joined.take().or_else(|| self.jobs.try_join_next()) {
                match done.map_err(|panic| StoreError::Unreadable(panic.to_string())).flatten() {
                    Ok(done) => self.finish(done, Instant::now()),
                    Err(error) => return Ending::Stuck(error),
                }
            }
        }
    }

    fn start_lanes_statements(&mut self) {
        let id = self.id;
        if !self.recording && !self.outcomes.is_empty() {
            self.recording = true;
            let store = self.shared.store.clone();
            let batch = outcomes::next_batch(&mut self.outcomes, self.lanes.slots_taken());
            self.jobs.spawn(async move {
                outcomes::record(&store, id, batch).await.map(Done::Recorded)
            });
        }
        if !self.confirming && !self.unconfirmed.is_empty() {
            self.confirming = true;
            let (store, batch) =
                (self.shared.store.clone(), shaping::next_batch(&mut self.unconfirmed));
            self.jobs.spawn(async move {
                shaping::confirm(&store, id, batch).await.map(Done::Confirmed)
            });
        }
        for unshaped in self.lanes.unshaped.drain(..) {
            self.jobs.spawn(async move { Ok(Done::Shaped(shaping::shape(unshaped).await)) });
        }
        if !self.reading && !self.lanes.reads.is_empty() {
            self.reading = true;
            let (store, batch) = (self.shared.store.clone(), self.lanes.reads.next_batch());
            self.jobs.spawn(async move { reads::read(&store, id, batch).await.map(Done::Read) });
        }
    }

    fn start_own_statements(&mut self, now: Instant) {
        let id = self.id;
        if self.poll.start(now) {
            self.start_poll();
        }
        if let Some(turn) = self.lease.start_renewal(now) {
            let store = self.shared.store.clone();
            self.jobs.spawn(async move {
                let renewed = store.renew_lease(id, turn).await.map(|it| it.then_some(()));
                Ok(Done::Renewed { sent_at: now, reply: reply(renewed)? })
            });
        }
        if let Some(change) = self.lease.start_change(now) {
            let (store, busy) = (self.shared.store.clone(), self.lanes.busy_outside(change.kept));
            self.jobs.spawn(async move {
                Ok(Done::ShardsChanged(change, reply(store.hold_shards(id, change, &busy).await)?))
            });
        }
        let is_untidy = !self.expired.is_empty() || !self.lanes.stalls.is_empty();
        if is_untidy && !self.tidying {
            self.tidying = true;
            let (store, expired) = (self.shared.store.clone(), std::mem::take(&mut self.expired));
            let stalls = std::mem::take(&mut self.lanes.stalls);
            self.jobs.spawn(async move {
                for (lease, turn) in expired {
                    patiently(|| store.end_lease(lease, Some(turn))).await?;
                }
                for (endpoint, cause) in stalls {
                    // Whatever is wrong with the endpoint's row may well stop this too.
                    if let Err(error) = patiently(|| store.stall(id, endpoint, &cause)).await {
                        tracing::error!(endpoint, %error, "cannot mark an endpoint as stalled");
                    }
                }
                Ok(Done::Tidied)
            });
        }
    }

    fn start_poll(&mut self) {
        let (id, held, gained) = (self.id, self.lease.held(), self.gained);
        self.shared.metrics.note_dispatch(held.len(), self.lanes.len(), self.lanes.slots_taken());
        let (cursor, covered) = (self.announced.cursor(), self.announced.committed());
        let (store, version) = (self.shared.store.clone(), self.latest.version_top);
        self.jobs.spawn(async move {
            let (latest, mut woken) = (patiently(|| store.latest(id)).await?, Vec::new());
            let has_news = latest.queue_top > cursor || latest.version_top > version;
            // Numbers above this are left to the next poll, so that this server's own commits can hand theirs over.
            let top = latest.queue_top.max(covered);
            if latest.lease_stands && !held.is_empty() && (has_news || !gained.is_empty()) {
                woken = patiently(|| store.woken((cursor, top), version, held, gained)).await?;
            }
            Ok(Done::Polled { latest, woken, top, gained })
        });
    }

    fn start_requests(&mut self) {
        for Started { endpoint, destination, start } in self.lanes.started.drain(..) {
            let sender = self.shared.sender.clone();
            self.jobs.spawn(async move {
                let members = start.members.into_iter();
                let (tries, events) = members.map(|it| ((it.seq, it.number), it.event)).unzip();
                let result = Box::pin(sender.attempt(&destination, events)).await;
                Ok(Done::Sent { endpoint, request: start.request, tries, result })
            });
        }
    }

    fn committed(&mut self, Committed { base, top, deliveries }: Committed) {
        let now = Instant::now();
        let Some(deliveries) = deliveries else { return self.poll.hurry(now) };
        // In a shard that has just changed hands, the last holder may have sent these already.
        let direct = self.announced.commit(base, top) && self.gained.is_empty();
        for queued in deliveries.into_iter().filter(|it| self.lease.held().has(it.endpoint)) {
            self.lanes.queued(queued, direct, now);
        }
    }

    fn finish(&mut self, done: Done, now: Instant) {
        match done {
            Done::Sent { endpoint, request, tries, result: Ok((attempt, outcome)) } => {
                self.outcomes
                    .extend(self.lanes.sent(endpoint, request, tries, attempt, &outcome, now));
            }
            Done::Sent { endpoint, request, result: Err(Postponed(cause)), .. } => {
                if self.shared.metrics.postponed.inc().is_multiple_of(1000) {
                    tracing::warn!(cause, "requests are postponed; raise `ulimit -n`");
                }
                self.lanes.postponed(endpoint, request, now);
                self.lease.request_ended(endpoint, now);
            }
            Done::Read(all) => {
                self.reading = false;
                all.into_iter()
                    .for_each(|(endpoint, found)| self.lanes.found(endpoint, found, now));
            }
            Done::Shaped(unconfirmed) => self.unconfirmed.push(unconfirmed),
            Done::Confirmed(all) => {
                self.confirming = false;
                all.into_iter()
                    .for_each(|(endpoint, found)| self.lanes.found(endpoint, found, now));
            }
            Done::Recorded(all) => {
                self.recording = false;
                for (finished, recorded) in all {
                    if let Some(took_effect) = self.lanes.recorded(&finished, recorded, now) {
                        self.shared.metrics.note_attempt(&finished, took_effect);
                    }
                    self.lease.request_ended(finished.endpoint, now);
                }
                self.shared.log_grew.send_replace(());
            }
            Done::Polled { latest, woken, top, gained } => {
                self.gained = self.gained.without(gained);
                self.announced.advance(top);
                let held = self.lease.held();
                woken.iter().filter(|it| held.has(it.endpoint)).for_each(|it| self.lanes.woken(it));
                self.polled(latest, now);
            }
            Done::Renewed { sent_at, reply } => self.lease.renewed(sent_at, reply, now),
            Done::ShardsChanged(change, reply) => {
                self.gained = self.gained.with(self.lease.changed(change, reply, now));
                self.poll.hurry(now);
            }
            Done::Tidied => self.tidying = false,
        }
    }

    fn polled(&mut self, latest: Latest, now: Instant) {
        if !latest.lease_stands {
            return self.lease.end(now);
        }
        if self.lease.share(self.peers.see(&latest.peers, now), now) {
            self.lanes.close_outside(self.lease.held());
        }
        self.expired = self.peers.expired(now);
        if latest.inbox_waits && !self.lease.is_leaving() {
            self.shared.store.request_drain();
        }
        if latest.attempts_top != self.latest.attempts_top {
            self.shared.log_grew.send_replace(());
        }
        let others_emit = !latest.peers.is_empty() && latest.queue_top != self.latest.queue_top;
        self.poll.end(latest.inbox_waits || others_emit, now);
        self.latest = latest;
    }
}

/// The lease repeats what got no answer, for as long as it lasts.
fn reply<T>(result: Result<Option<T>>) -> Result<Reply<T>> {
    match result {
        Ok(granted) => Ok(granted.map_or(Reply::Refused, Reply::Granted)),
        Err(error) if error.is_transient() => Ok(Reply::Unanswered),
        Err(error) => Err(error),
    }
}
