//! Says what holds an endpoint's queue up.

use hooklane::{
    health::Health,
    v1::{self, DisabledReason},
};

use super::{parts::Mood, words};

pub struct HoldUp {
    pub mood: Mood,
    pub headline: String,
    pub detail: String,
    /// It is about the oldest delivery, which can be retried or skipped.
    pub blames_head: bool,
}

/// `head_error` is why the oldest delivery's last attempt failed, if it has had one.
pub fn of(endpoint: &v1::Endpoint, head_error: Option<&str>) -> Option<HoldUp> {
    let status = endpoint.status.clone().unwrap_or_default();
    let (waiting, health) = (status.pending_count, Health::of(&status));
    let next_try = words::next_try(&status.next_attempt_time);
    let detail = match health {
        Health::Disabled(reason) => {
            let why = match reason {
                DisabledReason::Gone => "The endpoint was disabled because it answered 410 Gone.",
                DisabledReason::Requested => "The endpoint is disabled.",
                _ => "The endpoint was disabled after too many failures.",
            };
            format!("{why} Its events wait, and go out in order once it is enabled.")
        }
        Health::Stalled => format!("No new event goes out: {}.", status.last_error),
        _ if head_error.is_some() => next_try,
        Health::Failing | Health::KeyFails if waiting > 0 && !status.last_error.is_empty() => {
            format!("The latest request {}. {next_try}", words::failure(&status.last_error))
        }
        Health::Behind => format!("The endpoint is falling behind: {}.", status.behind_cause),
        _ => return None,
    };
    let wait = |count: i64| {
        format!("{} {}", words::events(&count), if count == 1 { "waits" } else { "wait" })
    };
    let headline = match (head_error.map(words::failure), waiting) {
        (Some(failure), ..=1) => format!("This event {failure}"),
        (Some(failure), _) if endpoint.concurrency <= 1 => {
            format!("{} behind this one, which {failure}", wait(waiting - 1))
        }
        (Some(failure), _) => format!("{}. The oldest is this one, which {failure}", wait(waiting)),
        (None, 0) => "Nothing is being sent".into(),
        (None, _) => wait(waiting),
    };
    let mood = words::health(endpoint).mood;
    Some(HoldUp { mood, headline, detail, blames_head: head_error.is_some() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_queue_in_strict_order_is_said_to_wait_behind_its_head() {
        let headline = |pending_count, concurrency, error| {
            let status =
                v1::EndpointStatus { pending_count, consecutive_failures: 1, ..Default::default() };
            let endpoint = v1::Endpoint { status: Some(status), concurrency, ..Default::default() };
            of(&endpoint, error).map(|it| it.headline).unwrap_or_default()
        };
        let denied = Some("HTTP 401");
        assert_eq!(headline(413, 1, denied), "412 events wait behind this one, which gets 401");
        assert_eq!(headline(2, 1, denied), "1 event waits behind this one, which gets 401");
        assert_eq!(headline(9, 4, denied), "9 events wait. The oldest is this one, which gets 401");
        assert_eq!(headline(1, 1, Some("timeout")), "This event fails with “timeout”");
        assert_eq!(headline(0, 1, None), "");
    }
}
