//! All SQL, the sharing of commits, and encryption at rest.
//!
//! Every write is one autocommit statement. Work that needs several steps under a lock is a
//! function in `migrations/`.

mod accept;
mod attempts;
mod bulk;
mod catalogue;
mod cipher;
mod connections;
mod deliveries;
mod emit;
mod endpoints;
mod erasure;
mod events;
mod inbox;
mod lanes;
mod lease;
mod outcomes;
mod retention;
pub mod schema;
mod summary;
mod tokens;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::postgres::PgConnectOptions;
use tokio::sync::{Semaphore, mpsc};

use self::connections::{Connections, Planning};
pub use self::{
    accept::{Committed, NewEvent, Queued},
    attempts::{AttemptFilter, AttemptRow},
    bulk::Span,
    cipher::{Key, Keyring},
    deliveries::{DeliveryFilter, DeliveryRow, State},
    emit::EmitError,
    endpoints::{EndpointFilter, EndpointRow, InsertError},
    events::{EventFilter, EventRow},
    lanes::{Opened, Scanned},
    lease::{Hold, Pulse, Woken},
    outcomes::Finished,
    tokens::TokenRow,
};

/// One each for reading, polling, the lease and health.
const HOT_CONNECTIONS: usize = 4;
/// One for emits, and one for draining the inbox.
const INTAKE_CONNECTIONS: usize = 2;
const API_CONNECTIONS: usize = 4;
/// One for folding, and one for removing rows.
const UPKEEP_CONNECTIONS: usize = 2;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// Try again later. A write may or may not have happened.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// Postgres refused the statement, which changed nothing.
    #[error("the database refused: {message}")]
    Refused { code: String, message: String },
    /// What is stored cannot be read.
    #[error("{0}")]
    Unreadable(String),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    hot: Connections,
    /// Emits and lanes wait for their commits, which are quicker in processes that do nothing else.
    intake: Connections,
    outcomes: Connections,
    api: Connections,
    upkeep: Connections,
    /// So that a flood of wrong tokens takes no connection from calls that have a right one.
    auth: Connections,
    keys: Keyring,
    /// The source of events that name none.
    source: String,
    submissions: mpsc::Sender<emit::Submission>,
    queued_bytes: Arc<Semaphore>,
    drains: mpsc::Sender<inbox::Waiter>,
    /// When it is full a commit is not announced, and the next poll finds it.
    commits: mpsc::Sender<Committed>,
}

impl Store {
    /// Starts the tasks that share commits, and returns the news of those commits.
    pub fn start(
        options: PgConnectOptions,
        keys: Keyring,
        source: String,
    ) -> (Arc<Self>, mpsc::Receiver<Committed>) {
        let hot = Connections::new(options, HOT_CONNECTIONS, Planning::Cached);
        let intake = hot.sibling(INTAKE_CONNECTIONS, Planning::Cached);
        let outcomes = hot.sibling(1, Planning::Cached);
        let api = hot.sibling(API_CONNECTIONS, Planning::EachTime).for_clients();
        let upkeep = hot.sibling(UPKEEP_CONNECTIONS, Planning::Cached).for_clients();
        let auth = hot.sibling(1, Planning::Cached).for_clients();
        let (submissions, submitted) = mpsc::channel(emit::QUEUED_REQUESTS);
        let (drains, waiters) = mpsc::channel(emit::QUEUED_REQUESTS);
        let (commits, committed) = mpsc::channel(4);

        let queued_bytes = Arc::new(Semaphore::new(emit::QUEUED_BYTES));
        let store = Arc::new(Self {
            hot,
            intake,
            outcomes,
            api,
            upkeep,
            auth,
            keys,
            source,
            submissions,
            queued_bytes,
            drains,
            commits,
        });
        tokio::spawn(store.clone().accept_submissions(submitted));
        tokio::spawn(store.clone().drain_on_request(waiters));
        (store, committed)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the database answers and takes writes.
    pub async fn is_writable(&self) -> Result<bool> {
        self.hot.value(sqlx::query("SELECT current_setting('transaction_read_only') = 'off'")).await
    }
}

/// When a number of the queue or the log was drawn.
pub fn time_of(seq: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(seq).unwrap_or_default()
}

/// The first number that is drawn at or after a time.
pub fn seq_at(time: DateTime<Utc>) -> i64 {
    time.timestamp_micros()
}

/// One field of every item, to bind as an array.
fn column<'a, T, F>(items: impl IntoIterator<Item = &'a T>, field: impl Fn(&'a T) -> F) -> Vec<F>
where
    T: 'a,
{
    items.into_iter().map(field).collect()
}
