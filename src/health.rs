//! How an endpoint is doing, in one word. The console and the portal each have their own text for it.

use crate::v1::{DisabledReason, EndpointStatus};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Disabled(DisabledReason),
    Stalled,
    Failing,
    /// One ordering key fails, and the others go on.
    KeyFails,
    Behind,
    Recovering,
    Sending,
    Ok,
}

impl Health {
    pub fn of(status: &EndpointStatus) -> Self {
        match status.disabled_reason() {
            reason if reason != DisabledReason::Unspecified => Self::Disabled(reason),
            _ if status.stalled => Self::Stalled,
            _ if status.consecutive_failures > 0 => Self::Failing,
            _ if status.next_attempt_time.is_some() => Self::KeyFails,
            _ if status.behind => Self::Behind,
            _ if status.failing => Self::Recovering,
            _ if status.pending_count > 0 => Self::Sending,
            _ => Self::Ok,
        }
    }
}
