//! The lanes of one lease, with the timers, slots and memory that they share.
//!
//! Each piece of news changes a lane and marks it. [`Lanes::advance`] then asks the marked lanes
//! what to do. An endpoint has a lane only while it is enabled and has, or has just had, work.

use std::{
    collections::BTreeSet,
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{
    clock,
    entry::{Aside, Entry},
    marked::Marked,
    outcomes::Recorded,
    reads::{Found, Reads},
    shaping::Unshaped,
};
use crate::{
    attempt::{Destination, Outgoing},
    model::{
        attempt::{Attempt, Outcome},
        retry::{RetryPolicy, Verdict},
        shards::Shards,
    },
    schedule::{
        lane::{Room, Start, Waiting},
        slots::Slots,
    },
    store::{Finished, Queued, Woken},
};

/// For events read ahead of their turn, over all lanes. Past it, each is read when its turn comes.
const AHEAD_BYTES: usize = 32 << 20;
/// How long an idle lane keeps its endpoint's settings, in case another event follows.
const LINGER: Duration = Duration::from_secs(10);
const LOCAL_FAULT_PAUSE: Duration = Duration::from_millis(250);
/// An endpoint that is set aside is tried again after the first, and then at up to the second.
const ASIDE: [Duration; 2] = [Duration::from_secs(1), Duration::from_mins(1)];

/// Once an `advance` has started this many requests, the other marked lanes wait for the next. Meanwhile
/// requests can finish and free their connections. Thousands started at once would each open a new one.
const STARTS_AT_ONCE: usize = 48;

/// A request that a lane has let go.
pub struct Started {
    pub endpoint: i64,
    pub destination: Arc<Destination>,
    pub start: Start<Outgoing>,
}

pub struct Lanes {
    entries: HashMap<i64, Entry>,
    marked: Marked,
    timers: BTreeSet<(Instant, i64)>,
    slots: Slots,
    ahead: usize,
    default_policy: RetryPolicy,
    pub reads: Reads,
    pub started: Vec<Started>,
    pub unshaped: Vec<Unshaped>,
    /// Endpoints that have been set aside, with the causes that are to be stored.
    pub stalls: Vec<(i64, String)>,
}

impl Lanes {
    pub fn new(slots: usize, default_policy: RetryPolicy) -> Self {
        Self {
            entries: HashMap::default(),
            marked: Marked::default(),
            timers: BTreeSet::new(),
            slots: Slots::new(slots),
            ahead: 0,
            default_policy,
            reads: Reads::default(),
            started: Vec::new(),
            unshaped: Vec::new(),
            stalls: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn slots_taken(&self) -> usize {
        self.slots.taken()
    }

    /// Whether the last [`advance`](Self::advance) has left lanes for the next.
    pub fn has_more(&self) -> bool {
        !self.marked.is_empty()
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
        now: Instant,
    ) {
        let spare = AHEAD_BYTES.saturating_sub(self.ahead);
        let entry = self.wake(endpoint);
        if direct {
            let waiting = Waiting::new(seq, event_seq, &event.ordering_key, event.data.len());
            // Scripts run as part of a load.
            let event = entry.scripts.is_none().then(|| event.into());
            entry.lane.hand_over(version, Waiting { queued: Some(now), ..waiting }, event, spare);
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
            // A change may have mended it.
            if let Some(aside) =
                entry.aside.as_mut().filter(|_| !entry.lane.has_noticed(woken.version))
            {
                aside.until = None;
            }
            entry.lane.notice(woken.version);
            entry.lane.announce(woken.seq);
        }
    }

    pub fn found(&mut self, endpoint: i64, found: Found, now: Instant) {
        self.mark(endpoint);
        let Some(entry) = self.entries.get_mut(&endpoint) else { return };
        if !entry.lane.end_read() {
            return;
        }
        match found {
            Found::Opened(None) | Found::Shaped { version: None, .. } => entry.close(),
            Found::Opened(Some(opened)) => {
                if let Err(error) = entry.open(*opened, &self.default_policy) {
                    self.set_aside(endpoint, error, now);
                }
            }
            Found::Failed(error) => self.set_aside(endpoint, error, now),
            Found::Shaped { version: Some(version), answers } => {
                entry.lane.loaded(version, answers)
            }
            Found::Queue { scans, load } => {
                scans.into_iter().for_each(|(range, found)| entry.lane.scanned(&range, found));
                self.unshaped.extend(load.and_then(|load| entry.load(endpoint, load)));
            }
        }
    }

    /// Judges an attempt, and returns what is to be recorded.
    pub fn sent(
        &mut self,
        endpoint: i64,
        request: i64,
        tries: Vec<(i64, i32)>,
        attempt: Attempt,
        outcome: &Outcome,
        now: Instant,
    ) -> Option<Finished> {
        let judgement = self.mark(endpoint)?.lane.judge(request, outcome, now, fastrand::f64())?;
        let moments = [judgement.retry_at, judgement.standing.and_then(|it| it.probe_at)];
        let [retry_at, probe_at] = moments.map(|it| it.map(clock::to_time));
        Some(Finished { endpoint, request, tries, attempt, judgement, retry_at, probe_at })
    }

    /// This machine could not make a request.
    pub fn postponed(&mut self, endpoint: i64, request: i64, now: Instant) {
        if let Some(entry) = self.mark(endpoint) {
            entry.lane.abandon(request);
            entry.lane.pause(now + LOCAL_FAULT_PAUSE);
        }
    }

    /// If the attempt is in the log: whether its verdict took effect too.
    pub fn recorded(
        &mut self,
        finished: &Finished,
        recorded: Recorded,
        now: Instant,
    ) -> Option<bool> {
        let Finished { endpoint, request, judgement, .. } = finished;
        let entry = self.mark(*endpoint)?;
        entry.one_of_many &= !finished.is_success();
        let Recorded::Done(version) = recorded else {
            entry.lane.abandon(*request);
            if let Recorded::Failed(error) = recorded {
                self.set_aside(*endpoint, error, now);
            }
            return None;
        };
        entry.aside.take_if(|aside| aside.until.is_none_or(|until| until <= now));
        entry.lane.recorded(*request, judgement, version);
        Some(match judgement.verdict {
            // Disabling raises the version itself, so an operator's change just before looks the same.
            Verdict::Disable(_) => entry.disabled_at.replace(version) != Some(version),
            _ => version == judgement.version,
        })
    }

    /// Stops sending to one endpoint for a while, through no fault of its receiver. Its events wait.
    fn set_aside(&mut self, endpoint: i64, error: impl Display, now: Instant) {
        let Some(entry) = self.entries.get_mut(&endpoint) else { return };
        let (cause, earlier) = (format!("Hooklane cannot send to it: {error}"), entry.aside.take());
        if earlier.as_ref().is_none_or(|earlier| earlier.cause != cause) {
            tracing::error!(endpoint, %error, "an endpoint is set aside; its events wait");
            self.stalls.push((endpoint, cause.clone()));
        }
        let pause = earlier.map_or(ASIDE[0], |earlier| ASIDE[1].min(earlier.pause * 2));
        entry.aside = Some(Aside { cause, pause, until: Some(now + pause) });
        entry.lane.discard();
    }

    /// Steps the lanes that have news, a timer that is due or a turn at the slots. See [`STARTS_AT_ONCE`].
    pub fn advance(&mut self, now: Instant) {
        while let Some((_, endpoint)) = self.timers.first().copied().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            if let Some(entry) = self.mark(endpoint) {
                entry.timer = None;
            }
        }
        while self.started.len() < STARTS_AT_ONCE
            && let Some(endpoint) = self.marked.pop()
        {
            self.step(endpoint, now, None);
        }
        // A lane that has waited for slots takes the place of a request that has ended, so no limit applies.
        while let Some((endpoint, granted)) = self.slots.next() {
            self.step(endpoint, now, Some(granted));
        }
    }

    fn step(&mut self, endpoint: i64, now: Instant, granted: Option<usize>) {
        let Some(entry) = self.entries.get_mut(&endpoint) else { return };
        entry.marked = false;
        entry.waits_for_slots &= granted.is_none();
        let owner = entry.owner();
        let account = |slots: &mut Slots, entry: &mut Entry, ahead: &mut usize| {
            let usage = entry.lane.usage();
            owner.iter().for_each(|owner| slots.account(owner, entry.counted.slots, usage.slots));
            *ahead = *ahead + usage.bytes - entry.counted.bytes;
            entry.counted = usage;
        };
        account(&mut self.slots, entry, &mut self.ahead);

        let mut wake_at = entry.aside.as_ref().and_then(|it| it.until).filter(|until| *until > now);
        if !entry.closed && wake_at.is_none() {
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
                entry.one_of_many |= read.open && self.reads.are_many();
                self.reads.push(endpoint, read, entry.one_of_many);
            }
            if let Some((owner, destination)) = &entry.opened {
                let request = |start| Started { endpoint, destination: destination.clone(), start };
                self.started.extend(step.starts.into_iter().map(request));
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
            self.marked.push(entry.owner(), endpoint);
        }
        Some(entry)
    }

    /// The endpoint's lane, opened again or made anew if need be.
    fn wake(&mut self, endpoint: i64) -> &mut Entry {
        let entry = self.entries.entry(endpoint).or_insert_with(Entry::new);
        entry.closed = false;
        entry.lingering = false;
        if !std::mem::replace(&mut entry.marked, true) {
            self.marked.push(entry.owner(), endpoint);
        }
        entry
    }
}

#[cfg(test)]
mod tests {
    use hooklane::{presets::Preset, v1};

    use super::*;
    use crate::{
        model::{endpoint::Endpoint, secrets::Secrets},
        store::Opened,
    };

    fn opened(num: i64, owner: &str) -> Found {
        let endpoint = Endpoint {
            num,
            version: 1,
            id: num.to_string(),
            owner: owner.into(),
            settings: v1::Endpoint { url: "https://example.com".into(), ..Default::default() },
            secrets: Secrets::new(&"secret".parse().unwrap()),
            unknown: Default::default(),
        };
        Found::Opened(Some(Box::new(Opened {
            version: 1,
            endpoint: Some(Ok(endpoint)),
            consecutive_failures: 0,
            probe_at: None,
            failing_upto: None,
            stalled: false,
            has_error: false,
        })))
    }

    #[test]
    fn a_burst_starts_bit_by_bit_and_a_small_owner_passes_large_ones() {
        let (mut lanes, now) = (Lanes::new(8_192, Preset::Standard.into()), Instant::now());
        let (all, small) = (1..=1_000, 1_000);
        let owner = |endpoint| match endpoint {
            ..500 => "large",
            500..1_000 => "also large",
            _ => "small",
        };
        for endpoint in all.clone() {
            lanes.woken(&Woken { endpoint, version: 1, seq: 0, has_work: true });
        }
        lanes.advance(now);
        while !lanes.reads.is_empty() {
            for (endpoint, read) in lanes.reads.next_batch() {
                let scans = read.scans.into_iter().map(|range| (range, Vec::new())).collect();
                let found = match read.open {
                    true => opened(endpoint, owner(endpoint)),
                    false => Found::Queue { scans, load: None },
                };
                lanes.found(endpoint, found, now);
            }
            lanes.advance(now);
        }

        for endpoint in all {
            let event = Arc::default();
            lanes.queued(Queued { endpoint, version: 1, seq: 2, event_seq: 1, event }, true, now);
        }
        let mut turns: Vec<Vec<i64>> = Vec::new();
        while lanes.has_more() {
            lanes.advance(now);
            turns.push(lanes.started.drain(..).map(|it| it.endpoint).collect());
        }
        assert!(turns[0].contains(&small));
        assert!(turns.iter().all(|turn| turn.len() <= STARTS_AT_ONCE));
        let of_large: Vec<i64> = turns.concat().into_iter().filter(|it| *it < 500).collect();
        assert_eq!((turns.concat().len(), of_large), (1_000, (1..500).collect()));
    }
}
