//! Runs the lanes of the endpoints that this server holds.
//!
//! A *term* lasts as long as one lease. One task owns all of a term's state, so there are no locks;
//! requests and statements run as jobs beside it and report back. When the lease runs out the term
//! is dropped, which aborts its requests, and a new one starts from what Postgres holds.

mod clock;
mod lanes;
mod reads;
mod term;

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::term::Term;
use crate::{
    metrics::Metrics,
    model::retry::RetryPolicy,
    send::Sender,
    store::{Committed, Store, StoreError},
};

/// The pause before a failed statement is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Dispatcher {
    pub store: Arc<Store>,
    pub sender: Arc<Sender>,
    pub metrics: Arc<Metrics>,
    /// For endpoints that have none of their own.
    pub policy: RetryPolicy,
    pub lease: Duration,
    pub slots: usize,
    /// Told whenever the attempt log may have grown.
    pub log_grew: watch::Sender<()>,
    /// Rung after this server has changed something that lanes should hear of at once.
    pub bell: Arc<tokio::sync::Notify>,
}

impl Dispatcher {
    /// Returns after `stop`, once what was in flight is recorded and the lease is given back.
    pub async fn run(self, mut commits: mpsc::Receiver<Committed>, stop: CancellationToken) {
        let this = Arc::new(self);
        let mut last = None;
        while !stop.is_cancelled() {
            let begun = async {
                if let Some(server) = last {
                    this.store.leave(server).await?;
                }
                Term::begin(this.clone()).await
            };
            match stop.run_until_cancelled(begun).await {
                Some(Ok(term)) => {
                    last = Some(term.server());
                    term.run(&mut commits, &stop).await;
                    this.metrics.note_dispatch(0, 0, 0);
                }
                Some(Err(error)) => pause_after(&error).await,
                None => {}
            }
        }
        if let Some(server) = last {
            let _ = tokio::time::timeout(Duration::from_secs(2), this.store.leave(server)).await;
        }
    }
}

/// An outage is logged once, by the health check. Any other error is a fault.
async fn pause_after(error: &StoreError) {
    if matches!(error, StoreError::Unavailable(_)) {
        tracing::debug!(%error, "trying again");
        tokio::time::sleep(RETRY_PAUSE).await;
    } else {
        tracing::error!(%error, "trying again");
        tokio::time::sleep(10 * RETRY_PAUSE).await;
    }
}

/// Repeats a statement until it works. The end of the term is what ends a hopeless one.
async fn insist<T, F: Future<Output = Result<T, StoreError>>>(statement: impl Fn() -> F) -> T {
    loop {
        match statement().await {
            Ok(value) => return value,
            Err(error) => pause_after(&error).await,
        }
    }
}
