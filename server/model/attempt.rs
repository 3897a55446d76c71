//! The record of a request.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

/// One request, as the log keeps it.
#[derive(Debug, Clone)]
pub struct Tried {
    pub event_id: String,
    pub event_type: String,
    pub url: Arc<str>,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    pub status: Option<u16>,
    /// Empty on success.
    pub error: String,
    pub response: Vec<u8>,
}
