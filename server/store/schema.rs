//! Migrations, and the checks that a database and a server belong together.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sqlx::{
    Connection, PgConnection, Row, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
    postgres::PgConnectOptions,
};

use super::Keyring;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// In order, and numbered from 1. One that has been released never changes.
const MIGRATIONS: [(&str, &str); 1] = [(
    "first schema",
    concat!(
        include_str!("../migrations/0001/tables.sql"),
        include_str!("../migrations/0001/deliveries.sql"),
        include_str!("../migrations/0001/counters.sql"),
        include_str!("../migrations/0001/accept.sql"),
        include_str!("../migrations/0001/emit.sql"),
        include_str!("../migrations/0001/record.sql"),
        include_str!("../migrations/0001/lease.sql"),
        include_str!("../migrations/0001/steer.sql"),
        include_str!("../migrations/0001/upkeep.sql"),
    ),
)];

/// A connection of its own, since sqlx keeps its migration lock after an error.
pub struct Schema(PgConnection);

impl Schema {
    /// Refuses a database that this server cannot use.
    pub async fn connect(options: &PgConnectOptions) -> Result<Self> {
        let patience = Duration::from_secs(10);
        let mut connection = tokio::time::timeout(patience, own_session(options))
            .await
            .context("the database gave no answer in 10 s")??;
        let (version, encoding, migrated): (i32, String, bool) = sqlx::query_as(
            "SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
                    to_regclass('hooklane.meta') IS NOT NULL,
                    set_config('synchronous_commit', 'on', false), set_config('statement_timeout', '0', false),
                    set_config('default_transaction_isolation', 'read committed', false)",
        )
        .fetch_one(&mut connection)
        .await?;
        ensure!(
            version >= 140_000,
            "Hooklane needs Postgres 14 or later, not {}",
            version / 10_000
        );
        ensure!(encoding == "UTF8", "the database's encoding is {encoding}; Hooklane needs UTF8");

        if migrated {
            let (oldest, usable): (String, bool) = sqlx::query_as(
                "SELECT oldest_server, string_to_array(oldest_server, '.')::integer[]
                        <= string_to_array(split_part($1, '-', 1), '.')::integer[]
                 FROM hooklane.meta",
            )
            .bind(VERSION)
            .fetch_one(&mut connection)
            .await?;
            ensure!(
                usable,
                "this database needs hooklane-server {oldest} or later; this is {VERSION}"
            );
        }
        Ok(Self(connection))
    }

    pub async fn migrate(&mut self) -> Result<()> {
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let mut migrator = Migrator::with_migrations(migrations.collect());
        migrator.dangerous_set_table_name("hooklane.migrations");
        // A later server may have added some. `oldest_server` says whether they shut this one out.
        migrator.set_ignore_missing(true);
        // Even with IF NOT EXISTS, creating a schema takes a right that its owner need not have.
        if !self.ask("SELECT to_regnamespace('hooklane') IS NOT NULL").await? {
            migrator.create_schema("hooklane");
        }
        migrator
            .run(&mut self.0)
            .await
            .map_err(|error| anyhow::anyhow!("cannot migrate the database: {error}"))
    }

    pub async fn ensure_migrated(&mut self) -> Result<()> {
        let mut applied = 0;
        if self.ask("SELECT to_regclass('hooklane.migrations') IS NOT NULL").await? {
            applied = sqlx::query_scalar("SELECT count(*) FROM hooklane.migrations WHERE success")
                .fetch_one(&mut self.0)
                .await?;
        }
        if applied < MIGRATIONS.len() as i64 {
            bail!("the database's schema is not up to date; run `hooklane-server migrate`");
        }
        Ok(())
    }

    /// Records the key of a new database, and refuses keys that cannot read an old one.
    pub async fn check_keys(&mut self, keys: &Keyring) -> Result<()> {
        sqlx::query("UPDATE hooklane.meta SET key_id = $1 WHERE key_id IS NULL")
            .bind(keys.current_id())
            .execute(&mut self.0)
            .await?;
        let in_use: Vec<i64> = sqlx::query_scalar(
            "SELECT key_id FROM hooklane.meta UNION SELECT key_id FROM hooklane.endpoints",
        )
        .fetch_all(&mut self.0)
        .await?;
        ensure!(
            in_use.into_iter().all(|id| keys.has(id)),
            "the encryption key does not match this database; give the key that it was set up with, \
             and during a key rotation give the other one as --spare-encryption-key"
        );
        Ok(())
    }

    async fn ask(&mut self, question: &'static str) -> Result<bool> {
        Ok(sqlx::query_scalar(question).fetch_one(&mut self.0).await?)
    }
}

/// A pool that shares sessions would pass Hooklane's session settings on to the application. It
/// shows as two connections with one backend, or one connection with two.
async fn own_session(options: &PgConnectOptions) -> Result<PgConnection> {
    let connect = async || {
        let connected = PgConnection::connect_with(options).await;
        connected.map_err(|error| anyhow::anyhow!("cannot connect to the database: {error}"))
    };
    let (mut connection, mut other) = (connect().await?, connect().await?);
    let before = backend(&mut connection).await?;
    ensure!(
        backend(&mut other).await? != before && backend(&mut connection).await? == before,
        "the database URL leads to a pool in transaction mode; give Postgres itself, or a pool in session mode"
    );
    other.close().await?;
    Ok(connection)
}

async fn backend(connection: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?.try_get(0)
}
