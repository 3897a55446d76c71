//! All SQL, the sharing of commits, and encryption at rest.
//!
//! Every write is one autocommit statement. Work that needs several steps under a lock is a routine
//! in `server/routines/`.

mod accept;
mod attempts;
mod audit;
mod backfill;
mod bulk;
mod catalogue;
mod cipher;
mod commits;
mod connections;
mod deliveries;
mod emit;
mod endpoints;
mod erasure;
mod error;
mod events;
mod exchange;
mod inbox;
mod index;
mod leases;
mod outcomes;
mod packed;
mod poll;
mod pull;
mod queue;
mod readiness;
mod rekey;
mod retention;
pub mod schema;
mod session;
mod statement;
mod status;
mod stored_endpoint;
mod subscriptions;
mod summary;
mod tokens;
mod tunnel;
mod url;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

pub use self::{
    accept::{Committed, Queued},
    attempts::{AttemptFilter, AttemptRow, LogBounds},
    audit::AuditRow,
    backfill::Mode,
    cipher::{Key, Keyring},
    deliveries::{DeliveryFilter, DeliveryRow, State},
    emit::{EmitError, NewEvent},
    endpoints::InsertError,
    error::{Result, StoreError},
    events::{EventFilter, EventRow},
    exchange::Exchange,
    index::TimeRange,
    outcomes::{Finished, PassedOver},
    poll::{Latest, Woken},
    pull::{Pull, PullPage, Pulled},
    queue::{Opened, Scanned},
    status::{EndpointFilter, EndpointRow},
    summary::Hour,
    tokens::TokenRow,
    url::DatabaseUrl,
};
use self::{
    connections::{Connections, Work},
    session::{Database, Planning},
};

/// Part of a listing.
pub struct Page<T> {
    pub rows: Vec<T>,
    /// The number to go on from, if the listing stopped after passing over many that do not match.
    pub stopped_at: Option<i64>,
}

pub struct Store {
    database: Arc<Database>,
    /// For lanes' reads, polls and leases, which have one statement each under way.
    dispatch: Connections,
    /// Emits and lanes wait for their commits, which are quicker in processes that do nothing else.
    intake: Connections,
    outcomes: Connections,
    api: Connections,
    upkeep: Connections,
    /// For emits that are too large for a shared commit.
    parking: Connections,
    pulls: Connections,
    /// For the subscriptions that emits wait for, and the news that pulls wait for.
    lookups: Connections,
    /// So that a flood of wrong tokens takes no connection from calls that have a right one.
    auth: Connections,
    keys: Keyring,
    /// The source of events that name none.
    source: String,
    subscriptions: subscriptions::Cache,
    wanted_subscriptions: mpsc::Sender<subscriptions::Wanted>,
    commit_queue: commits::Queue,
    drains: mpsc::Sender<inbox::Wish>,
    /// When it is full a commit is not announced, and the next poll finds it.
    commits: mpsc::Sender<Committed>,
}

impl Store {
    /// Starts the tasks that share commits, and returns the news of those commits.
    pub fn start(
        url: DatabaseUrl,
        keys: Keyring,
        source: String,
    ) -> (Arc<Self>, mpsc::Receiver<Committed>) {
        let database = Arc::new(Database::new(url));
        let pool = |size, planning, work| Connections::new(&database, size, planning, work);
        let (commit_queue, submitted) = commits::Queue::new();
        let (drains, wishes) = mpsc::channel(commits::QUEUED_EMITS);
        let (wanted_subscriptions, wanted) = mpsc::channel(commits::QUEUED_EMITS);
        let (commits, committed) = mpsc::channel(8);
        let store = Arc::new(Self {
            dispatch: pool(5, Planning::Cached, Work::Steady),
            intake: pool(2, Planning::Cached, Work::Steady),
            outcomes: pool(1, Planning::Cached, Work::Steady),
            api: pool(4, Planning::EachTime, Work::OnDemand),
            upkeep: pool(3, Planning::Cached, Work::OnDemand),
            parking: pool(1, Planning::Cached, Work::OnDemand),
            pulls: pool(2, Planning::Cached, Work::OnDemand),
            lookups: pool(subscriptions::READS_AT_ONCE, Planning::Cached, Work::OnDemand),
            auth: pool(1, Planning::Cached, Work::OnDemand),
            database,
            keys,
            source,
            subscriptions: subscriptions::new_cache(),
            wanted_subscriptions,
            commit_queue,
            drains,
            commits,
        });
        tokio::spawn(store.clone().share_commits(submitted));
        tokio::spawn(store.clone().drain_on_request(wishes));
        tokio::spawn(store.clone().share_reads(wanted));
        (store, committed)
    }

    /// Opens the connections that an emit needs, so that the first does not wait for them.
    pub async fn prepare_emits(&self) {
        tokio::join!(self.lookups.open_one(), self.intake.open_one());
    }

    /// Opens the connection that records outcomes, so that the first does not wait for it.
    pub async fn prepare_outcomes(&self) {
        self.outcomes.open_one().await;
    }

    pub fn source(&self) -> &str {
        &self.source
    }
}

type Reply<T> = oneshot::Sender<Result<T>>;

/// Hands a question to one of the store's tasks, and waits for its reply.
async fn ask<Q, T>(task: &mpsc::Sender<Q>, question: impl FnOnce(Reply<T>) -> Q) -> Result<T> {
    let stopped = || StoreError::unavailable("the server is stopping");
    let (reply, answer) = oneshot::channel();
    task.send(question(reply)).await.map_err(|_| stopped())?;
    answer.await.map_err(|_| stopped())?
}
