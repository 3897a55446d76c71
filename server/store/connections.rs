//! Connections with a deadline on every use.
//!
//! sqlx's pool pings a connection on its way back, with no timeout. That costs a round trip for each
//! statement, and a database that has gone silent keeps the connection for good. Here a connection
//! goes back only after a whole answer, and is dropped otherwise.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use sqlx::{
    Connection, Decode, FromRow, PgConnection, Postgres, Row, Type,
    postgres::{PgArguments, PgConnectOptions, PgRow},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{Result, StoreError};

const DEADLINE: Duration = Duration::from_secs(7);
/// Postgres keeps a plan until the next ANALYZE, however much its tables have grown.
const PLAN_LIFE: Duration = Duration::from_secs(2);

/// The database may be the application's, with any defaults, which may also change later. Every
/// query here is meant to walk an index, whatever the statistics say, and to see what was committed
/// before it took its lock. An index-only scan is one that the planner may run without any condition.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false);
    SET default_transaction_isolation = 'read committed';
    SET search_path = pg_catalog, pg_temp;
    SET statement_timeout = '8s';
    SET lock_timeout = 0;
    SET tcp_keepalives_idle = 30;
    SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_indexonlyscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET enable_memoize = off;
";

pub type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

#[derive(Clone, Copy)]
pub enum Planning {
    /// For the statements that run thousands of times a second.
    Cached,
    /// For those whose optional filters fold away once their values are known.
    EachTime,
}

pub struct Connections {
    pool: Arc<Pool>,
    permits: Arc<Semaphore>,
    /// A statement runs to its end even if its caller leaves. Postgres does not notice a closed
    /// socket while it works or waits, so clients that give up early would pile up its sessions.
    outlives_callers: bool,
}

struct Pool {
    options: PgConnectOptions,
    planning: Planning,
    idle: Mutex<Vec<Pooled>>,
    /// Rises when a connection breaks. Those made before have most likely broken with it.
    generation: Arc<AtomicU64>,
}

struct Pooled {
    connection: PgConnection,
    generation: u64,
    planned: Instant,
}

impl Connections {
    pub fn new(options: PgConnectOptions, size: usize, planning: Planning) -> Self {
        let pool = Pool { options, planning, idle: Mutex::default(), generation: Arc::default() };
        Self { pool: pool.into(), permits: Semaphore::new(size).into(), outlives_callers: false }
    }

    /// More connections to the same database.
    pub fn sibling(&self, size: usize, planning: Planning) -> Self {
        let (options, generation) = (self.pool.options.clone(), self.pool.generation.clone());
        let pool = Pool { options, planning, idle: Mutex::default(), generation };
        Self { pool: pool.into(), permits: Semaphore::new(size).into(), outlives_callers: false }
    }

    /// For work that clients can start and give up.
    pub fn for_clients(self) -> Self {
        Self { outlives_callers: true, ..self }
    }

    /// It changes when a connection has broken, as all do in a crash or a failover.
    pub fn generation(&self) -> u64 {
        self.pool.generation.load(Ordering::Relaxed)
    }

    pub async fn rows(&self, query: Query) -> Result<Vec<PgRow>> {
        let deadline = Instant::now() + DEADLINE;
        let permit =
            timeout_at(deadline, self.permits.clone().acquire_owned()).await.map_err(late)?;
        let pool = self.pool.clone();
        let statement = async move {
            let _permit = permit;
            pool.fetch(query, deadline).await
        };
        match self.outlives_callers {
            true => tokio::spawn(statement).await.map_err(unavailable)?,
            false => statement.await,
        }
    }

    pub async fn run(&self, query: Query) -> Result<()> {
        self.rows(query).await.map(drop)
    }

    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<Vec<T>> {
        self.rows(query).await?.into_iter().map(|row| Ok(T::from_row(&row)?)).collect()
    }

    pub async fn optional<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<Option<T>> {
        Ok(self.all(query).await?.pop())
    }

    pub async fn one<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<T> {
        self.optional(query).await?.ok_or_else(|| sqlx::Error::RowNotFound.into())
    }

    /// The first column of the only row.
    pub async fn value<T>(&self, query: Query) -> Result<T>
    where
        T: for<'r> Decode<'r, Postgres> + Type<Postgres>,
    {
        Ok(self.rows(query).await?.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?)
    }
}

impl Pool {
    async fn fetch(&self, query: Query, deadline: Instant) -> Result<Vec<PgRow>> {
        let generation = self.generation.load(Ordering::Relaxed);
        let result = timeout_at(deadline, async {
            let mut pooled = self.take(generation).await.map_err(unavailable)?;
            let result = query.fetch_all(&mut pooled.connection).await.map_err(StoreError::from);
            if !matches!(result, Err(StoreError::Unavailable(_))) {
                self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(pooled);
            }
            result
        });
        let result = result.await.map_err(late).flatten();
        if matches!(result, Err(StoreError::Unavailable(_))) {
            self.generation.fetch_max(generation + 1, Ordering::Relaxed);
        }
        result
    }

    /// Connecting is boxed, or its 3 KiB of state would be copied about with every statement.
    async fn take(&self, generation: u64) -> sqlx::Result<Pooled> {
        let idle = {
            let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
            idle.retain(|pooled| pooled.generation >= generation);
            idle.pop()
        };
        let Some(mut pooled) = idle else { return Box::pin(self.connect(generation)).await };
        if pooled.planned.elapsed() > PLAN_LIFE {
            // This also finds a connection that was closed while it lay idle, before it is relied on.
            if sqlx::raw_sql("DISCARD PLANS").execute(&mut pooled.connection).await.is_err() {
                self.generation.fetch_max(generation + 1, Ordering::Relaxed);
                return Box::pin(self.connect(generation + 1)).await;
            }
            pooled.planned = Instant::now();
        }
        Ok(pooled)
    }

    async fn connect(&self, generation: u64) -> sqlx::Result<Pooled> {
        let mut connection = PgConnection::connect_with(&self.options).await?;
        let planning = match self.planning {
            Planning::Cached => "SET plan_cache_mode = force_generic_plan",
            Planning::EachTime => "SET plan_cache_mode = force_custom_plan",
        };
        sqlx::raw_sql(SESSION).execute(&mut connection).await?;
        sqlx::raw_sql(planning).execute(&mut connection).await?;
        Ok(Pooled { connection, generation, planned: Instant::now() })
    }
}

fn late(_: tokio::time::error::Elapsed) -> StoreError {
    StoreError::Unavailable(format!("no answer in {} s", DEADLINE.as_secs()))
}

fn unavailable(error: impl ToString) -> StoreError {
    StoreError::Unavailable(error.to_string())
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        // Connection, read-only, deadlock, out of resources, shutdown or timeout, and I/O.
        const PASSING: [&str; 6] = ["08", "25006", "40", "53", "57", "58"];
        match error {
            sqlx::Error::Database(error) => {
                let (code, message) = (error.code().unwrap_or_default(), error.message().into());
                match PASSING.iter().any(|class| code.starts_with(class)) {
                    true => Self::Unavailable(message),
                    false => Self::Refused { code: code.into(), message },
                }
            }
            sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => {
                unavailable(error)
            }
            other => Self::Unreadable(other.to_string()),
        }
    }
}
