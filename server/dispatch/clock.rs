//! Lanes count on the monotonic clock, and Postgres stores the time of day.

use std::time::Instant;

use chrono::{DateTime, Utc};

pub fn to_instant(time: DateTime<Utc>) -> Instant {
    Instant::now() + (time - Utc::now()).to_std().unwrap_or_default()
}

pub fn to_time(instant: Instant) -> DateTime<Utc> {
    Utc::now() + instant.saturating_duration_since(Instant::now())
}
