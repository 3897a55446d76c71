//! When to try again, and what follows the last try.

use std::time::Duration;

use hooklane::presets::Preset;
use serde::{Deserialize, Serialize};

use super::invalid::{self, Invalid};

const MOST_DELAYS: usize = 100;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub delays: Vec<Duration>,
    /// Zero means one more than there are delays.
    pub max_attempts: u32,
    /// Whether a delivery that is out of retries is marked failed, or disables its endpoint.
    pub continue_when_exhausted: bool,
    /// Zero means no such limit.
    pub disable_after_failures: u32,
    pub stop_on_client_error: bool,
}

/// How a request ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outcome {
    /// None if no response arrived.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

/// What had failed by the end of a request, that request included.
#[derive(Debug, Clone, Copy, Default)]
pub struct Failures {
    pub of_delivery: u32,
    /// In a row.
    pub of_endpoint: u32,
    /// The endpoint's tries are probes, spread over its keys, and so count as one delivery's.
    pub probing: bool,
    /// Other keys show, or may yet show, that the endpoint works.
    pub spared: bool,
}

/// What a lane does after an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    RetryAfter(Duration),
    GiveUp,
    Disable(DisabledReason),
}

/// The numbers are those of the contract and of the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DisabledReason {
    RetriesExhausted = 2,
    ConsecutiveFailures = 3,
    Gone = 4,
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    fn is_client_error(&self) -> bool {
        matches!(self.status, Some(status @ 400..500) if status != 408 && status != 429)
    }
}

impl From<Preset> for RetryPolicy {
    fn from(preset: Preset) -> Self {
        Self {
            delays: preset.delays(),
            max_attempts: preset.max_attempts(),
            continue_when_exhausted: preset.continues(),
            disable_after_failures: preset.disable_after_failures(),
            stop_on_client_error: false,
        }
    }
}

impl RetryPolicy {
    pub fn check(&self) -> Result<(), Invalid> {
        invalid::count("delays", self.delays.len(), MOST_DELAYS)?;
        if self.delays.is_empty() && self.max_attempts > 1 {
            return Err(Invalid::new("delays", "needs an entry, since max_attempts is above 1"));
        }
        let allowed = Duration::from_millis(10)..=Duration::from_hours(7 * 24);
        self.delays
            .iter()
            .try_for_each(|delay| invalid::duration("delays", *delay, allowed.clone()))
    }

    /// `jitter` is from 0 to 1.
    pub fn judge(&self, outcome: &Outcome, failures: Failures, jitter: f64) -> Verdict {
        if outcome.is_success() {
            return Verdict::Delivered;
        } else if outcome.status == Some(410) {
            return Verdict::Disable(DisabledReason::Gone);
        } else if !failures.spared
            && (1..=failures.of_endpoint).contains(&self.disable_after_failures)
        {
            return Verdict::Disable(DisabledReason::ConsecutiveFailures);
        }

        let exhausted = failures.of_delivery >= self.attempts()
            || (self.stop_on_client_error && outcome.is_client_error());
        let hopeless =
            if failures.probing { failures.of_endpoint >= self.attempts() } else { exhausted };
        if self.continue_when_exhausted {
            if exhausted {
                return Verdict::GiveUp;
            }
        } else if !failures.spared && hopeless {
            return Verdict::Disable(DisabledReason::RetriesExhausted);
        }
        let step = if exhausted { u32::MAX } else { failures.of_delivery };
        Verdict::RetryAfter(self.wait(step, outcome, jitter))
    }

    /// The wait after so many failures.
    pub fn wait(&self, failures: u32, outcome: &Outcome, jitter: f64) -> Duration {
        let scheduled = self.delays.get(failures.saturating_sub(1) as usize).or(self.delays.last());
        // With no delays, only a spared key or a probe is ever tried again.
        let scheduled = scheduled.copied().unwrap_or(Duration::from_mins(1));
        let asked = outcome.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        scheduled.mul_f64(1.0 + jitter / 10.0).max(asked)
    }

    fn attempts(&self) -> u32 {
        if self.max_attempts == 0 { self.delays.len() as u32 + 1 } else { self.max_attempts }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn answered(status: u16) -> Outcome {
        Outcome { status: Some(status), retry_after: None }
    }

    fn failures(count: u32) -> Failures {
        Failures { of_delivery: count, of_endpoint: count, ..Failures::default() }
    }

    /// The waits in seconds, and the verdict that ends them.
    fn schedule(policy: &RetryPolicy) -> (Vec<u64>, Verdict) {
        let mut waits = Vec::new();
        loop {
            match policy.judge(&answered(500), failures(waits.len() as u32 + 1), 0.0) {
                Verdict::RetryAfter(wait) => waits.push(wait.as_secs()),
                end => return (waits, end),
            }
        }
    }

    #[test]
    fn the_presets_keep_their_schedules() {
        let exhausted = Verdict::Disable(DisabledReason::RetriesExhausted);
        assert_eq!(schedule(&Preset::Quick.into()), (vec![2, 4, 8, 16, 32], exhausted));

        let patient = vec![30, 120, 600, 3600, 21_600, 86_400, 172_800];
        assert_eq!(schedule(&Preset::Patient.into()), (patient, Verdict::GiveUp));
        let twentieth = Failures { of_endpoint: 20, ..failures(4) };
        assert_eq!(
            RetryPolicy::from(Preset::Patient).judge(&answered(500), twentieth, 0.0),
            Verdict::Disable(DisabledReason::ConsecutiveFailures)
        );

        let (waits, end) = schedule(&Preset::Standard.into());
        assert_eq!((&waits[..3], waits.last(), end), (&[2, 4, 8][..], Some(&3600), exhausted));
        assert_eq!(waits.iter().sum::<u64>() / 3600, 72);
    }

    #[test]
    fn a_client_error_ends_the_retries_only_if_asked() {
        let lenient = RetryPolicy::from(Preset::Patient);
        let strict = RetryPolicy { stop_on_client_error: true, ..lenient.clone() };
        let gives_up = |policy: &RetryPolicy, status| {
            policy.judge(&answered(status), failures(1), 0.0) == Verdict::GiveUp
        };
        assert!(gives_up(&strict, 404) && !gives_up(&lenient, 404));
        assert!(![408, 429, 500, 301].into_iter().any(|status| gives_up(&strict, status)));
    }

    prop_compose! {
        fn policy()(
            delays in prop::collection::vec((10u64..10_000_000).prop_map(Duration::from_millis), 1..6),
            max_attempts in 0u32..9,
            continue_when_exhausted: bool,
            disable_after_failures in 0u32..9,
            stop_on_client_error: bool,
        ) -> RetryPolicy {
            RetryPolicy { delays, max_attempts, continue_when_exhausted, disable_after_failures, stop_on_client_error }
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn only_2xx_delivers_and_only_continue_drops(
            policy in policy(), status in 100u16..600, count in 1u32..12, spared: bool,
        ) {
            let verdict = policy.judge(&answered(status), Failures { spared, ..failures(count) }, 0.5);
            prop_assert_eq!(verdict == Verdict::Delivered, status / 100 == 2);
            prop_assert!(verdict != Verdict::GiveUp || policy.continue_when_exhausted);
            prop_assert!(!spared || status == 410 || !matches!(verdict, Verdict::Disable(_)));
        }

        #[test]
        fn retries_end_within_the_allowed_attempts(policy in policy()) {
            prop_assert!(schedule(&policy).0.len() < policy.attempts() as usize);
        }

        #[test]
        fn a_wait_is_only_ever_lengthened_and_within_bounds(
            policy in policy(), count in 1usize..9, jitter in 0.0..1.0,
            asked in prop_oneof![0u64..5000, any::<u64>()].prop_map(Duration::from_secs),
        ) {
            let scheduled = policy.delays[count.min(policy.delays.len()) - 1];
            let outcome = Outcome { retry_after: Some(asked), ..answered(429) };
            let wait = policy.wait(count as u32, &outcome, jitter);
            let asked = asked.min(Duration::from_hours(1));
            prop_assert!((scheduled.max(asked)..=scheduled.mul_f64(1.1).max(asked)).contains(&wait));
        }
    }
}
