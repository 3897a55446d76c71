//! Statements, and the routines that they call.
//!
//! The files in `server/routines/` are edited in place. SQL there and here names a routine as
//! `routines.accept`. A server installs it as `hooklane.r1a2b3c4d_accept`, where the prefix is a hash of
//! the files, so that two versions can run side by side. To paste a statement into `EXPLAIN`, load the
//! files into a schema named `routines`.

use std::sync::{LazyLock, OnceLock};

use sha2::{Digest, Sha256};
use sqlx::{Postgres, postgres::PgArguments};

const ROUTINES: &str = concat!(
    include_str!("../routines/counters.sql"),
    include_str!("../routines/access.sql"),
    include_str!("../routines/audit.sql"),
    include_str!("../routines/erasure.sql"),
    include_str!("../routines/inbox.sql"),
    include_str!("../routines/accept.sql"),
    include_str!("../routines/leases.sql"),
    include_str!("../routines/record.sql"),
    include_str!("../routines/endpoints.sql"),
    include_str!("../routines/status.sql"),
    include_str!("../routines/deliveries.sql"),
    include_str!("../routines/pull.sql"),
    include_str!("../routines/fold.sql"),
    include_str!("../routines/behind.sql"),
    include_str!("../routines/search.sql"),
    include_str!("../routines/retention.sql"),
);
/// These have fixed names, and all versions share them.
pub const SHARED_ROUTINES: &str = include_str!("../routines/emit.sql");

pub static PREFIX: LazyLock<String> = LazyLock::new(|| {
    let digest = Sha256::new().chain_update(ROUTINES).chain_update(SHARED_ROUTINES).finalize();
    format!("r{}_", hex::encode(&digest[..4]))
});

pub type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

/// Its result must list its columns. With `*`, it would fail once a later version has added one.
pub struct Statement {
    text: &'static str,
    resolved: OnceLock<String>,
}

impl Statement {
    pub const fn new(text: &'static str) -> Self {
        Self { text, resolved: OnceLock::new() }
    }

    pub fn query(&'static self) -> Query {
        sqlx::query(self.resolved.get_or_init(|| resolve(self.text)).as_str())
    }
}

/// The SQL that creates this version's routines.
pub fn routines() -> String {
    resolve(ROUTINES)
}

fn resolve(sql: &str) -> String {
    sql.replace("routines.", &format!("hooklane.{}", *PREFIX))
}

/// One field of every item, to bind as an array.
pub fn column<'a, T: 'a, F>(
    items: impl IntoIterator<Item = &'a T>,
    field: impl Fn(&'a T) -> F,
) -> Vec<F> {
    items.into_iter().map(field).collect()
}
