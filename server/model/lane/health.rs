//! Tells a key that fails from an endpoint that is down.
//!
//! Everything here counts from the last success, which clears it.
//!
//! | Seen | Taken for | Effect |
//! |---|---|---|
//! | One key fails, or a key fails that others have passed | That key's trouble | None on others |
//! | Two or more keys fail | A possible outage | Retries go one at a time, with backoff |
//! | Five keys fail on a first try | An outage | So does everything else |
//!
//! Probes prefer untried deliveries, and those have a backoff of their own. So a few bad keys, which
//! keep failing for days, do not make a new event wait.

use std::time::{Duration, Instant};

use super::{
    Rules,
    lines::{Gates, Key, Waiting},
};
use crate::model::retry::Failures;

const FIRST_TRIES_FOR_AN_OUTAGE: usize = 5;

#[derive(Debug, Default)]
pub struct Health {
    successes: u64,
    /// Rises with each failure that counts. Requests that started in one round count once.
    round: u64,
    streak: u32,
    /// The first few lines that have failed, and of those the ones that failed on a first try.
    failed: Vec<Key>,
    failed_first_tries: Vec<Key>,
    retries: Backoff,
    untried: Backoff,
}

#[derive(Debug, Default)]
struct Backoff {
    failures: u32,
    until: Option<Instant>,
    /// `failures` has risen since `until` was set.
    due: bool,
}

/// What else the lane has to send.
#[derive(Debug, Clone, Copy)]
pub enum Prospects {
    OthersUntried,
    NoOthers,
    /// So many keys fail that the lane sees no further. That must not go on unnoticed.
    OthersShutOut,
}

fn note(lines: &mut Vec<Key>, key: &Key) {
    if lines.len() < FIRST_TRIES_FOR_AN_OUTAGE && !lines.contains(key) {
        lines.push(key.clone());
    }
}

impl Backoff {
    fn step(&mut self, counts: bool) {
        if counts || self.failures == 0 {
            self.failures += 1;
            self.due = true;
        }
    }
}

impl Health {
    /// Takes over what is stored, after a restart or an operator's change.
    pub fn restore(&mut self, rules: &Rules) {
        let (successes, round, streak) = (self.successes, self.round, rules.consecutive_failures);
        *self = Self { successes, round, streak, ..Self::default() };
        if rules.concurrency > 1 && rules.probe_at.is_some() {
            let backoff = || Backoff { failures: streak.max(1), until: rules.probe_at, due: false };
            (self.retries, self.untried) = (backoff(), backoff());
        }
    }

    pub fn streak(&self) -> u32 {
        self.streak
    }

    /// In an outage: when the next probe may go.
    pub fn probe_at(&self) -> Option<Instant> {
        self.untried.until
    }

    /// Returns the round that the request belongs to.
    pub fn start(&self, head: &mut Waiting) -> u64 {
        head.successes_before.get_or_insert(self.successes);
        self.round
    }

    pub fn succeed(&mut self) {
        *self = Self { successes: self.successes + 1, round: self.round + 1, ..Self::default() };
    }

    pub fn fail(
        &mut self,
        rules: &Rules,
        (key, head): (&Key, &mut Waiting),
        round: u64,
        prospects: Prospects,
    ) -> Failures {
        let keyed = rules.concurrency > 1;
        let first_try = head.failures == 0;
        head.failures += 1;
        if keyed && first_try {
            note(&mut self.failed_first_tries, key);
        }
        let outage =
            self.untried.failures > 0 || self.failed_first_tries.len() >= FIRST_TRIES_FOR_AN_OUTAGE;
        let passed = head.successes_before.is_some_and(|before| before < self.successes);
        head.excused = keyed && !outage && (head.excused || passed);

        if !head.excused {
            let counts = round == self.round || self.streak == 0;
            if counts {
                self.streak += 1;
                self.round += 1;
            }
            note(&mut self.failed, key);
            if keyed && (self.failed.len() > 1 || outage || self.retries.failures > 0) {
                self.retries.step(counts);
            }
            if outage && (first_try || self.untried.failures == 0) {
                self.untried.step(counts);
            }
        }
        Failures {
            of_delivery: head.failures,
            of_endpoint: self.streak,
            probing: self.retries.failures > 0,
            spared: match prospects {
                Prospects::OthersUntried => head.excused || (keyed && !outage),
                Prospects::NoOthers => head.excused,
                Prospects::OthersShutOut => false,
            },
        }
    }

    /// Sets the waits that the last failure calls for. `wait` gives the one after so many failures.
    pub fn back_off(&mut self, now: Instant, wait: impl Fn(u32) -> Duration) {
        for backoff in [&mut self.retries, &mut self.untried] {
            if std::mem::take(&mut backoff.due) {
                backoff.until = Some(now + wait(backoff.failures));
            }
        }
    }

    /// What may start beside `active` requests, or None if nothing may.
    pub fn gates(
        &self,
        active: usize,
        retrying: impl FnOnce() -> bool,
        has_untried: bool,
    ) -> Option<Gates> {
        let outage = self.untried.until.is_some();
        let no_retries = (outage && has_untried) || (self.retries.until.is_some() && retrying());
        let gates = Gates { untried: self.untried.until, retries: self.retries.until, no_retries };
        (!outage || active == 0).then_some(gates)
    }
}
