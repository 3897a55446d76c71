//! Does what `schedule` decides, for the endpoints that this server holds.
//!
//! One task owns all that belongs to a lease, so there are no locks. Requests and statements run as
//! jobs beside it, and report back. When the lease ends, all of that is dropped, which aborts its
//! requests. The next lease starts from what Postgres holds.

mod clock;
mod entry;
mod lanes;
mod lease_loop;
mod marked;
mod outcomes;
mod reads;
mod retry;
mod shaping;

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::lease_loop::{Ending, LeaseLoop};
use crate::{
    attempt::Sender,
    metrics::Metrics,
    model::retry::RetryPolicy,
    store::{Committed, Store},
};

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
    /// Notified after this server has changed something that lanes should hear of at once.
    pub poll_now: Arc<Notify>,
    /// Set to the cause while the server stands back because it could make no progress.
    pub stuck: watch::Sender<Option<String>>,
}

impl Dispatcher {
    /// Returns after `stop`, once what was in flight is recorded and the lease is given back.
    pub async fn run(self, mut commits: mpsc::Receiver<Committed>, stop: CancellationToken) {
        let (this, mut lease) = (Arc::new(self), new_lease_id());
        while !stop.is_cancelled() {
            let begun = stop.run_until_cancelled(LeaseLoop::begin(this.clone(), lease)).await;
            let ending = match begun {
                Some(Ok(lease_loop)) => {
                    this.stuck.send_replace(None);
                    lease_loop.run(&mut commits, &stop).await
                }
                Some(Err(error)) if error.is_transient() => Ending::NotBegun,
                Some(Err(error)) => Ending::Stuck(error),
                None => break,
            };
            this.metrics.note_dispatch(0, 0, 0);
            let mut pause = Duration::ZERO;
            match ending {
                Ending::Left => break,
                Ending::NotBegun => pause = retry::PAUSE,
                Ending::Lost => {
                    tracing::warn!(
                        "the lease has run out; requests in flight are given up and will be repeated"
                    );
                    this.metrics.leases_lost.inc();
                }
                Ending::Stuck(error) => {
                    // Long enough for the others to take the shards.
                    pause = this.lease.min(Duration::from_secs(10));
                    this.stuck.send_replace(Some(format!("{error}; the lease is given up")));
                }
            }
            // Whether or not the lease was begun, it must be gone before the server takes another.
            let ended = async {
                while this.store.end_lease(lease, None).await.is_err_and(|it| it.is_transient()) {
                    tokio::time::sleep(retry::PAUSE).await;
                }
                lease = new_lease_id();
                tokio::time::sleep(pause).await;
            };
            stop.run_until_cancelled(ended).await;
        }
        let _ =
            tokio::time::timeout(Duration::from_secs(2), this.store.end_lease(lease, None)).await;
    }
}

/// Random, since a database that has gone back in time would hand out a number again.
fn new_lease_id() -> i64 {
    fastrand::i64(1..)
}
