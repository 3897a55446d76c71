//! The lanes of one term, with the timers, slots and memory that they share.
//!
//! Each piece of news changes a lane and marks it. [`Lanes::advance`] then asks the marked lanes
//! what to do. An endpoint has a lane only while it is enabled and has, or has just had, work.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{
    clock,
    reads::{Answer, Loaded, Reads},
};
use crate::{
    model::{
        attempt::Tried,
        event::Event,
        lane::{Lane, Room, Rules, Start, Usage, Waiting},
        retry::{Outcome, RetryPolicy, Verdict},
        shards::Shards,
        slots::Slots,
    },
    send::Destination,
    store::{Finished, Opened, Queued, Woken},
};

/// For events read ahead of their turn, over all lanes. Past it, each is read when its turn comes.
const AHEAD_BYTES: usize = 32 << 20;
/// How long an idle lane keeps its endpoint's settings, in case another event follows.
const LINGER: Duration = Duration::from_secs(10);
const LOCAL_FAULT_PAUSE: Duration = Duration::from_millis(250);

pub struct Request {
    pub endpoint: i64,
    pub destination: Arc<Destination>,
    pub start: Start<Arc<Event>>,
}

struct Entry {
    lane: Lane<Arc<Event>>,
    /// The owner and the destination, once the endpoint has been read.
    opened: Option<(Arc<str>, Arc<Destination>)>,
    /// What `slots` and `ahead` count for this lane.
    counted: Usage,
    timer: Option<Instant>,
    marked: bool,
    waits_for_slots: bool,
    lingering: bool,
    /// It woke among many, and has had no success since.
    in_crowd: bool,
    /// It starts nothing more, and goes once what it has under way has ended.
    closed: bool,
    /// The version that its last verdict to disable led to.
    disabled_at: Option<i64>,
}

pub struct Lanes {
    entries: HashMap<i64, Entry>,
    marked: Vec<i64>,
    timers: BTreeSet<(Instant, i64)>,
    slots: Slots,
    ahead: usize,
    default_policy: RetryPolicy,
    pub reads: Reads,
    pub requests: Vec<Request>,
}

impl Lanes {
    pub fn new(slots: usize, default_policy: RetryPolicy) -> Self {
        Self {
            entries: HashMap::default(),
            marked: Vec::new(),
            timers: BTreeSet::new(),
            slots: Slots::new(slots),
            ahead: 0,
            default_policy,
            reads: Reads::default(),
            requests: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn slots_taken(&self) -> usize {
        self.slots.taken()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Endpoints outside `held` with a request in flight or an outcome to record.
    pub fn busy_outside(&self, held: Shards) -> Vec<i64> {
        let busy =
            self.entries.iter().filter(|(num, entry)| !held.has(**num) && entry.lane.is_busy());
        busy.map(|(num, _)| *num).collect()
    }

    pub fn close_outside(&mut self, held: Shards) {
        let outside: Vec<i64> =
            self.entries.keys().copied().filter(|num| !held.has(*num)).collect();
        for endpoint in outside {
            self.mark(endpoint).into_iter().for_each(Entry::close);
        }
    }

    /// A delivery that this server has committed. `direct` if it follows all that were announced.
    pub fn queued(
        &mut self,
        Queued { endpoint, version, seq, event_seq, event }: Queued,
        direct: bool,
    ) {
        let spare = AHEAD_BYTES.saturating_sub(self.ahead);
        let entry = self.wake(endpoint);
        if direct {
            let waiting = Waiting::new(seq, event_seq, &event.ordering_key, event.data.len());
            entry.lane.hand_over(version, waiting, event, spare);
        } else {
            entry.lane.notice(version);
            entry.lane.announce(seq);
        }
        let (before, after) = (entry.counted.bytes, entry.lane.usage().bytes);
        entry.counted.bytes = after;
        self.ahead = self.ahead + after - before;
    }

    pub fn woken(&mut self, woken: &Woken) {
        let entry = if woken.has_work {
            Some(self.wake(woken.endpoint))
        } else {
            self.mark(woken.endpoint)
        };
        if let Some(entry) = entry {
            entry.lane.notice(woken.version);
            entry.lane.announce(woken.seq);
        }
    }

    pub fn answered(&mut self, endpoint: i64, answer: Answer) {
        self.mark(endpoint);
        let Some(entry) = self.entries.get_mut(&endpoint) else { return };
        if !entry.lane.end_read() {
            return;
        }
        match answer {
            Answer::Opened(None) => entry.close(),
            Answer::Opened(Some(opened)) => entry.open(*opened, &self.default_policy),
            Answer::Found { scans, load } => {
                scans.into_iter().for_each(|(range, found)| entry.lane.scanned(&range, found));
                match load {
                    Some(Loaded { version: Some(version), events }) => {
                        entry.lane.loaded(version, events)
                    }
                    Some(Loaded { version: None, .. }) => entry.close(),
                    None => {}
                }
            }
        }
    }

    /// Judges an attempt, and returns what is to be recorded.
    pub fn sent(
        &mut self,
        endpoint: i64,
        seq: i64,
        number: i32,
        tried: Tried,
        outcome: &Outcome,
    ) -> Option<Finished> {
        let judgement =
            self.mark(endpoint)?.lane.judge(seq, outcome, Instant::now(), fastrand::f64())?;
        let (retry_at, probe_at) =
            (judgement.retry_at.map(clock::to_time), judgement.probe_at.map(clock::to_time));
        Some(Finished { endpoint, seq, number, tried, judgement, retry_at, probe_at })
    }

    /// This machine could not make a request.
    pub fn postponed(&mut self, endpoint: i64, seq: i64) {
        if let Some(entry) = self.mark(endpoint) {
            entry.lane.abandon(seq);
            entry.lane.pause(Instant::now() + LOCAL_FAULT_PAUSE);
        }
    }

    /// The version is None if the store refused the outcome. Returns whether its verdict took effect.
    pub fn recorded(&mut self, finished: &Finished, version: Option<i64>) -> bool {
        let Finished { endpoint, seq, judgement, .. } = finished;
        let Some(entry) = self.mark(*endpoint) else { return false };
        entry.in_crowd &= !finished.is_success();
        let Some(version) = version else {
            entry.lane.abandon(*seq);
            return false;
        };
        entry.lane.recorded(*seq, judgement, version);
        match judgement.verdict {
            // Disabling raises the version itself, so an operator's change just before looks the same.
            Verdict::Disable(_) => entry.disabled_at.replace(version) != Some(version),
            _ => version == judgement.version,
        }
    }

    /// Lets every lane with news, a timer that is due or a turn at the slots act.
    pub fn advance(&mut self, now: Instant) {
        while let Some((_, endpoint)) = self.timers.first().copied().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            if let Some(entry) = self.mark(endpoint) {
                entry.timer = None;
            }
        }
        for endpoint in std::mem::take(&mut self.marked) {
            self.step(endpoint, now, None);
        }
        while let Some((endpoint, granted)) = self.slots.next() {
            self.step(endpoint, now, Some(granted));
        }
    }

    fn step(&mut self, endpoint: i64, now: Instant, granted: Option<usize>) {
        let Some(entry) = self.entries.get_mut(&endpoint) else { return };
        entry.marked = false;
        entry.waits_for_slots &= granted.is_none();
        let owner = entry.opened.as_ref().map(|(owner, _)| owner.clone());
        let account = |slots: &mut Slots, entry: &mut Entry, ahead: &mut usize| {
            let usage = entry.lane.usage();
            owner.iter().for_each(|owner| slots.account(owner, entry.counted.slots, usage.slots));
            *ahead = *ahead + usage.bytes - entry.counted.bytes;
            entry.counted = usage;
        };
        account(&mut self.slots, entry, &mut self.ahead);

        let mut wake_at = None;
        if !entry.closed {
            let free = owner.as_ref().map_or(0, |owner| self.slots.free_for(owner));
            let room = Room {
                slots: granted.unwrap_or(0).max(free),
                reserved: self.slots.reserved(),
                bytes: AHEAD_BYTES.saturating_sub(self.ahead),
            };
            let step = entry.lane.advance(now, room);
            account(&mut self.slots, entry, &mut self.ahead);
            wake_at = step.wake_at;
            if let Some(read) = step.read {
                entry.in_crowd |= read.open && self.reads.is_crowded();
                self.reads.push(endpoint, read, entry.in_crowd);
            }
            if let Some((owner, destination)) = &entry.opened {
                let request = |start| Request { endpoint, destination: destination.clone(), start };
                self.requests.extend(step.starts.into_iter().map(request));
                if let Some(needed) = step.short_of.filter(|_| !entry.waits_for_slots) {
                    entry.waits_for_slots = true;
                    self.slots.wait(owner, endpoint, needed);
                }
            }
        }

        let idle = entry.lane.is_idle();
        let lingered = idle && entry.lingering && entry.timer.is_none();
        let gone = lingered || (entry.closed && !entry.lane.is_busy() && !entry.lane.is_reading());
        if idle {
            // A rate limit is remembered only by the lane, which therefore outlives it.
            wake_at = Some((now + LINGER).max(entry.lane.paused_until().unwrap_or(now)));
        }
        entry.lingering = idle;

        let timer = wake_at.filter(|_| !gone);
        if timer != entry.timer {
            std::mem::replace(&mut entry.timer, timer)
                .map(|old| self.timers.remove(&(old, endpoint)));
            self.timers.extend(timer.map(|at| (at, endpoint)));
        }
        if gone {
            self.entries.remove(&endpoint);
        }
    }

    fn mark(&mut self, endpoint: i64) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&endpoint)?;
        if !std::mem::replace(&mut entry.marked, true) {
            self.marked.push(endpoint);
        }
        Some(entry)
    }

    /// The endpoint's lane, opened again or made anew if need be.
    fn wake(&mut self, endpoint: i64) -> &mut Entry {
        let entry = self.entries.entry(endpoint).or_insert_with(Entry::new);
        entry.closed = false;
        entry.lingering = false;
        if !std::mem::replace(&mut entry.marked, true) {
            self.marked.push(endpoint);
        }
        entry
    }
}

impl Entry {
    fn new() -> Self {
        Self {
            lane: Lane::new(),
            opened: None,
            counted: Usage::default(),
            timer: None,
            marked: false,
            waits_for_slots: false,
            lingering: false,
            in_crowd: false,
            closed: false,
            disabled_at: None,
        }
    }

    fn close(&mut self) {
        self.closed = true;
        self.lane.discard();
    }

    fn open(&mut self, opened: Opened, default_policy: &RetryPolicy) {
        if self.lane.is_past(opened.version) {
            return;
        }
        let Some(config) = opened.config else { return self.close() };
        let ready =
            config.map_err(anyhow::Error::from).and_then(|it| Ok((Destination::new(&it)?, it)));
        let (destination, config) = match ready {
            Ok(ready) => ready,
            Err(error) => {
                tracing::error!(%error, "cannot send to an endpoint; its events wait");
                return self.close();
            }
        };
        self.lane.opened(Rules {
            version: opened.version,
            concurrency: config.settings.concurrency as usize,
            pace: config.settings.pace(),
            policy: config.settings.retry_policy.unwrap_or_else(|| default_policy.clone()),
            consecutive_failures: opened.consecutive_failures.cast_unsigned(),
            probe_at: opened.probe_at.map(clock::to_instant),
        });
        self.opened = Some((config.owner.into(), Arc::new(destination)));
    }
}
