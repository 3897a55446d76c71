//! Pools of connections, with a deadline on every use.
//!
//! sqlx's pool pings a connection on its way back, with no timeout. That costs a round trip for each
//! statement, and a database that has gone silent keeps the connection for good. Here a connection
//! goes back only after a whole answer, and is dropped otherwise.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use sqlx::{
    Decode, FromRow, PgConnection, Postgres, Row, Type,
    postgres::{PgDatabaseError, PgRow, PgSeverity},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{
    Result, StoreError,
    session::{Database, Planning},
    statement::Query,
};

const DEADLINE: Duration = Duration::from_secs(7);
/// Postgres keeps a plan until the next ANALYZE, however much its tables have grown.
const PLAN_LIFE: Duration = Duration::from_secs(2);

/// What a pool's statements are like.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Each is short, so one that gets no answer shows that all connections have gone silent.
    Steady,
    /// Clients start them, and may give up. A statement runs to its end even so: Postgres does not
    /// notice a closed socket while it works or waits, so its sessions would pile up.
    OnDemand,
}

pub struct Connections {
    pool: Arc<Pool>,
    permits: Arc<Semaphore>,
}

struct Pool {
    database: Arc<Database>,
    planning: Planning,
    work: Work,
    idle: Mutex<Vec<Pooled>>,
}

struct Pooled {
    connection: PgConnection,
    generation: u64,
    planned: Instant,
}

impl Connections {
    pub fn new(database: &Arc<Database>, size: usize, planning: Planning, work: Work) -> Self {
        let pool = Pool { database: database.clone(), planning, work, idle: Mutex::default() };
        Self { pool: pool.into(), permits: Semaphore::new(size).into() }
    }

    pub async fn rows(&self, query: Query) -> Result<Vec<PgRow>> {
        let deadline = Instant::now() + DEADLINE;
        let permit =
            timeout_at(deadline, self.permits.clone().acquire_owned()).await.map_err(|_| late())?;
        let pool = self.pool.clone();
        let statement = async move {
            let _permit = permit;
            pool.fetch(query, deadline).await
        };
        match self.pool.work {
            Work::OnDemand => tokio::spawn(statement).await.map_err(StoreError::unavailable)?,
            Work::Steady => statement.await,
        }
    }

    /// Opens a connection ahead of need. If that fails, the first statement tries again and reports the cause.
    pub async fn open_one(&self) {
        let _ = self.run(sqlx::query("SELECT")).await;
    }

    pub async fn run(&self, query: Query) -> Result<()> {
        self.rows(query).await.map(drop)
    }

    /// Whether the statement returns any row.
    pub async fn any(&self, query: Query) -> Result<bool> {
        Ok(!self.rows(query).await?.is_empty())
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
        let generation = self.database.generation();
        let answered = timeout_at(deadline, async {
            let mut pooled = self.take(generation).await?;
            let result = query.fetch_all(&mut pooled.connection).await;
            if result.as_ref().is_err_and(is_disk_full) {
                self.database.out_of_space.store(true, Relaxed);
            }
            match result.as_ref().is_err_and(ends_connection) {
                true => self.database.distrust(pooled.generation),
                false => self.idle().push(pooled),
            }
            Ok(result?)
        });
        answered.await.unwrap_or_else(|_| {
            if self.work == Work::Steady {
                self.database.distrust(generation);
            }
            Err(late())
        })
    }

    async fn take(&self, generation: u64) -> Result<Pooled> {
        let idle = {
            let mut idle = self.idle();
            idle.retain(|pooled| pooled.generation >= generation);
            idle.pop()
        };
        if let Some(mut pooled) = idle {
            if pooled.planned.elapsed() <= PLAN_LIFE {
                return Ok(pooled);
            }
            // This also finds a connection that was closed while it lay idle, before it is relied on.
            match sqlx::raw_sql("DISCARD PLANS").execute(&mut pooled.connection).await {
                Ok(_) => return Ok(Pooled { planned: Instant::now(), ..pooled }),
                Err(_) => self.database.distrust(pooled.generation),
            }
        }
        // Boxed, or its 3 KiB of state would be copied about with every statement.
        let connection = Box::pin(self.database.connect(self.planning)).await;
        let connection = connection.map_err(|error| match error {
            StoreError::Refused { message, .. } => StoreError::Unavailable(message),
            error => error,
        })?;
        Ok(Pooled { connection, generation: self.database.generation(), planned: Instant::now() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Pooled>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A connection to a database that has become read-only counts as ended, since the URL may lead to
/// another by now.
fn ends_connection(error: &sqlx::Error) -> bool {
    match error.as_database_error().and_then(|it| it.try_downcast_ref::<PgDatabaseError>()) {
        Some(error) => error.severity() != PgSeverity::Error || error.code() == "25006",
        None => true,
    }
}

fn is_disk_full(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|it| it.code()).is_some_and(|code| code == "53100")
}

fn late() -> StoreError {
    StoreError::Unavailable(format!("no answer in {} s", DEADLINE.as_secs()))
}
