//! Says why an endpoint is behind, and what would help.

use chrono::{DateTime, Utc};
use hooklane::v1;

use super::span;

/// What an endpoint that is behind has done lately. Its last twenty attempts count.
#[derive(Debug, Default, sqlx::FromRow)]
pub struct Lately {
    /// How long they took, on average.
    pub seconds: Option<f64>,
    /// The status of one that failed.
    pub failed: Option<i16>,
    /// How many events the newest one's batch had.
    pub batch_size: Option<i32>,
    pub pulled_at: Option<DateTime<Utc>>,
}

/// `waited` is the age of its oldest event, in seconds.
pub fn cause(endpoint: &v1::Endpoint, lately: &Lately, waited: f64, now: DateTime<Utc>) -> String {
    let status = endpoint.status.clone().unwrap_or_default();
    // All that waits has come since the oldest did.
    let arriving = status.pending_count as f64 / waited.max(1.0);
    let arrive = format!("{} arrive", per_time(arriving));
    if endpoint.pull {
        return match lately.pulled_at.map(|at| (now - at).as_seconds_f64().max(0.0)) {
            None => "nothing has been pulled; start its consumer".into(),
            Some(ago) => format!(
                "its last page was pulled {} ago, and {arrive}; see that its consumer runs and confirms, or pull larger pages",
                span::words(ago)
            ),
        };
    } else if !status.last_error.is_empty() && (status.failing || status.consecutive_failures > 0) {
        let cause = status.last_error;
        return format!("it fails with {cause}; mend the receiver, or skip the event that fails");
    }
    let Some(seconds) = lately.seconds else { return "no request to it has ended yet".into() };

    let unhindered = f64::from(endpoint.concurrency.max(1)) / seconds.max(1e-6);
    let is_limited = endpoint.rate_limit > 0.0 && endpoint.rate_limit < unhindered;
    let requests = if is_limited { endpoint.rate_limit } else { unhindered };
    let batch_size = endpoint.batch.and(lately.batch_size).unwrap_or(1);
    let events = requests * f64::from(batch_size);
    let batches = if endpoint.batch.is_some() { "larger batches" } else { "batches" };
    let (takes, sent) = (span::words(seconds), per_time(events));

    let (why, help) = match (lately.failed, endpoint.concurrency) {
        (Some(status), _) => (
            format!("answers some requests with HTTP {status}"),
            format!("try {batches}, or a rate limit that it can bear"),
        ),
        _ if is_limited => {
            (format!("its rate limit allows {sent}"), format!("raise that, or try {batches}"))
        }
        (None, ..=1) if events > arriving => (
            format!("takes {takes}, so {sent}"),
            format!("it is catching up, and {batches} or ordering keys would speed that"),
        ),
        (None, ..=1) => {
            (format!("takes {takes}, so {sent}"), format!("try {batches} or ordering keys"))
        }
        (None, _) => (
            format!(
                "takes {takes}, so {} for one key and {sent} for all",
                per_time(f64::from(batch_size) / seconds)
            ),
            format!("try {batches}, more ordering keys or more concurrency"),
        ),
    };
    format!("{why}, and {arrive}; {help}")
}

fn per_time(per_second: f64) -> String {
    match per_second {
        1.0.. => format!("{per_second:.0} a second"),
        0.02.. => format!("{:.0} a minute", per_second * 60.0),
        _ => format!("{:.0} an hour", (per_second * 3600.0).ceil()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_names_what_limits_the_endpoint() {
        let status = Some(v1::EndpointStatus { pending_count: 6_000, ..Default::default() });
        let slow = v1::Endpoint { status, concurrency: 1, ..Default::default() };
        let of = |endpoint, failed| {
            let lately = Lately { seconds: Some(0.3), failed, ..Lately::default() };
            cause(&endpoint, &lately, 300.0, Utc::now())
        };
        assert_eq!(
            of(slow.clone(), None),
            "takes 300 ms, so 3 a second, and 20 a second arrive; try batches or ordering keys"
        );
        assert_eq!(
            of(v1::Endpoint { rate_limit: 0.5, ..slow.clone() }, None),
            "its rate limit allows 30 a minute, and 20 a second arrive; raise that, or try batches"
        );
        let keyed = of(v1::Endpoint { concurrency: 3, ..slow.clone() }, None);
        assert!(keyed.contains("3 a second for one key and 10 a second for all"), "{keyed}");
        assert!(of(slow.clone(), Some(429)).starts_with("answers some requests with HTTP 429"));
        assert!(of(v1::Endpoint { pull: true, ..slow }, None).ends_with("start its consumer"));
    }
}
