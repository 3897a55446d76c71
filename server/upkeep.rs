//! The chores that every server does beside its lanes. Each is safe to run on several at once.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::store::{Store, StoreError};

const TICK: Duration = Duration::from_secs(1);
/// Expired tokens are listed for this long, so that their holders can be told why they fail.
const EXPIRED_TOKEN_DAYS: i32 = 7;

pub fn start(store: Arc<Store>, retention: Duration, stop: &CancellationToken) {
    tokio::spawn(stop.clone().run_until_cancelled_owned(sum_up(store.clone())));
    tokio::spawn(stop.clone().run_until_cancelled_owned(remove(store, retention)));
}

async fn sum_up(store: Arc<Store>) {
    let mut mark = None;
    loop {
        report("sum up the lanes", store.fold().await);
        mark = report("raise the inbox's floor", store.raise_inbox_floor(mark).await).flatten();
        sleep(TICK).await;
    }
}

async fn remove(store: Arc<Store>, retention: Duration) {
    // A sweep passes over old rows that must stay, so it runs no more often than is of use.
    let interval = (retention / 20).clamp(TICK, Duration::from_mins(10));
    let mut sweep_at = Instant::now();
    loop {
        report("remove a deleted endpoint's rows", store.purge("").await);
        if sweep_at <= Instant::now() {
            sweep_at = Instant::now() + interval;
            report("apply retention", store.remove_expired(retention).await);
            report("remove expired tokens", store.remove_expired_tokens(EXPIRED_TOKEN_DAYS).await);
        }
        sleep(TICK).await;
    }
}

/// An outage is logged once, by the health check.
fn report<T>(chore: &str, result: Result<T, StoreError>) -> Option<T> {
    match &result {
        Err(error @ StoreError::Unavailable(_)) => tracing::debug!(%error, "cannot {chore}"),
        Err(error) => tracing::error!(%error, "cannot {chore}"),
        Ok(_) => {}
    }
    result.ok()
}
