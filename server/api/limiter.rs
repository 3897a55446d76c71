//! Bounds how often an owner's token can make the server send out of turn.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::{
    auth::Caller,
    error::{Error, Result},
};

const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_secs(1);

/// For each owner with a recent call, when its allowance is whole again.
#[derive(Default)]
pub struct Limiter(Mutex<HashMap<Arc<str>, Instant>>);

impl Limiter {
    pub fn admit(&self, caller: &Caller) -> Result<()> {
        let Some(owner) = caller.owner() else { return Ok(()) };
        let (now, mut owners) =
            (Instant::now(), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        owners.retain(|_, whole_at| *whole_at > now);
        let whole_at = owners.entry(owner.clone()).or_insert(now);
        if *whole_at + INTERVAL > now + BURST * INTERVAL {
            return Err(Error::exhausted(format!(
                "too many tests, retries, replays and restarts; after {BURST} at once, one a second is allowed"
            )));
        }
        *whole_at += INTERVAL;
        Ok(())
    }
}
