//! When the dispatcher should stay awake for its next answer.
//!
//! A lane in strict order waits twice an event: for its receiver, and for Postgres. If both answer
//! quickly, falling asleep and being woken is a quarter of its time.

use std::time::{Duration, Instant};

/// From one outcome's commit to the next. A slower lane would gain too little for the CPU that it takes.
const LAP: Duration = Duration::from_millis(1);

/// One endpoint's outcomes being committed one by one, in quick succession.
#[derive(Debug, Default)]
pub struct Sprint {
    /// The endpoint of the last lone outcome, and when its next is due.
    last: Option<(i64, Instant)>,
    was_in_time: bool,
}

impl Sprint {
    /// Outcomes of these endpoints have been committed together.
    pub fn recorded(&mut self, mut endpoints: impl Iterator<Item = i64>, now: Instant) {
        let lone = endpoints.next().filter(|_| endpoints.next().is_none());
        self.was_in_time = self.last.is_some_and(|(last, due)| lone == Some(last) && now < due);
        self.last = lone.map(|endpoint| (endpoint, now + LAP));
    }

    /// The cores have other work.
    pub fn interrupt(&mut self) {
        self.last = None;
    }

    pub fn goes_on(&self, now: Instant) -> bool {
        self.was_in_time && self.last.is_some_and(|(_, due)| now < due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After commits of these endpoints at these times, in microseconds.
    fn goes_on(commits: &[(&[i64], u64)], now: u64) -> bool {
        let (start, mut sprint) = (Instant::now(), Sprint::default());
        let at = |micros| start + Duration::from_micros(micros);
        for (endpoints, micros) in commits {
            sprint.recorded(endpoints.iter().copied(), at(*micros));
        }
        sprint.goes_on(at(now))
    }

    #[test]
    fn a_sprint_ends_one_lap_after_its_last_commit() {
        assert!(goes_on(&[(&[1], 0), (&[1], 400)], 1_399));
        assert!(!goes_on(&[(&[1], 0), (&[1], 400)], 1_400));
    }

    #[test]
    fn lone_slow_or_shared_commits_are_no_sprint() {
        assert!(!goes_on(&[(&[1], 0)], 1));
        assert!(!goes_on(&[(&[1], 0), (&[1], 400), (&[1], 1_400)], 1_401));
        assert!(!goes_on(&[(&[1], 0), (&[2], 400)], 401));
        assert!(!goes_on(&[(&[1], 0), (&[1, 2], 400)], 401));
        assert!(!goes_on(&[(&[1, 2], 0), (&[1], 400)], 401));
    }

    #[test]
    fn after_other_work_it_takes_two_commits_again() {
        let (now, mut sprint) = (Instant::now(), Sprint::default());
        for _ in 0..2 {
            for expected in [false, true] {
                sprint.recorded([1].into_iter(), now);
                assert_eq!(sprint.goes_on(now), expected);
            }
            sprint.interrupt();
            assert!(!sprint.goes_on(now));
        }
    }
}
