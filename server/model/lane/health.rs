//! Tells a key that fails from an endpoint that is down.
//!
//! Everything here counts from the last success, which clears it.
//!
//! | Seen | Taken for | Effect |
//! |---|---|---|
//! | One key fails, or a key fails that others have passed | That key's trouble | None on others |
//! | Two or more keys fail | A possible outage | Retries go one at a time, with backoff |
//! | Five deliveries fail on their first try | An outage | So does everything else |
//!
//! Probes prefer untried deliveries, and those have a backoff of their own. So a few bad keys, which
//! keep failing for days, do not make a new event wait.

use std::time::{Duration, Instant};

use super::{
    Rules,
    lines::{Gates, Waiting},
};
use crate::model::retry::Failures;

const FIRST_TRIES_FOR_AN_OUTAGE: u32 = 5;

#[derive(Debug, Default)]
pub struct Health {
    successes: u64,
    /// Rises with each failure that counts. Requests that started in one round count once.
    round: u64,
    streak: u32,
    first_try_failures: u32,
    last_failed: Option<i64>,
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
            self.first_try_failures = FIRST_TRIES_FOR_AN_OUTAGE;
            let backoff = || Backoff { failures: streak, until: rules.probe_at, due: false };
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
        head: &mut Waiting,
        round: u64,
        others_untried: bool,
    ) -> Failures {
        let keyed = rules.concurrency > 1;
        let first_try = head.failures == 0;
        head.failures += 1;
        if keyed && first_try {
            self.first_try_failures += 1;
        }
        let outage = self.first_try_failures >= FIRST_TRIES_FOR_AN_OUTAGE;
        let passed = head.successes_before.is_some_and(|before| before < self.successes);
        head.excused = keyed && !outage && (head.excused || passed);

        if !head.excused {
            let counts = round == self.round || self.streak == 0;
            if counts {
                self.streak += 1;
                self.round += 1;
            }
            let another = self.last_failed.replace(head.seq).is_some_and(|seq| seq != head.seq);
            if keyed && (another || outage || self.retries.failures > 0) {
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
            spared: head.excused || (keyed && !outage && others_untried),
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
