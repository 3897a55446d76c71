//! Removes the rows of deleted endpoints, and all that names an owner.

use super::{Result, State, Store};
use crate::model::event::SYSTEM_OWNER;

/// Removes the next rows of endpoint `$1` after `$2`, and returns the last.
macro_rules! purge {
    ($table:literal, $next:literal) => {
        concat!(
            "WITH batch AS MATERIALIZED (SELECT ctid, seq FROM ",
            $table,
            " WHERE ",
            $next,
            " LIMIT 5000), removed AS (DELETE FROM ",
            $table,
            " WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch)))
             SELECT max(seq) FROM batch"
        )
    };
    // A row comparison is of no use to an index on `seq` alone.
    ($table:literal) => {
        purge!($table, "(endpoint, seq) > ($1, $2) AND endpoint <= $1 ORDER BY endpoint, seq")
    };
}

const UNDELIVERED: &str =
    purge!("hooklane.undelivered", "endpoint = $1 AND state = $3 AND seq > $2 ORDER BY seq");
const PURGES: [(&str, Option<State>); 5] = [
    (UNDELIVERED, Some(State::Pending)),
    (UNDELIVERED, Some(State::Failed)),
    (UNDELIVERED, Some(State::Skipped)),
    (purge!("hooklane.delivered"), None),
    (purge!("hooklane.other_attempts"), None),
];

impl Store {
    /// Removes what deleted endpoints have left behind: one owner's, or with `""` everyone's.
    pub async fn purge(&self, owner: &str) -> Result<()> {
        loop {
            let query = sqlx::query(
                "SELECT endpoint FROM hooklane.purges WHERE $1 = '' OR owner = $1 LIMIT 1",
            );
            let Some((endpoint,)) = self.upkeep.optional::<(i64,)>(query.bind(owner)).await? else {
                return Ok(());
            };
            for (sql, state) in PURGES {
                let mut after = Some(0_i64);
                while let Some(seq) = after {
                    after = self
                        .upkeep
                        .value(sqlx::query(sql).bind(endpoint).bind(seq).bind(state))
                        .await?;
                }
            }
            let query = sqlx::query(
                "WITH lane AS (DELETE FROM hooklane.lanes WHERE endpoint = $1)
                 DELETE FROM hooklane.purges WHERE endpoint = $1",
            );
            self.upkeep.run(query.bind(endpoint)).await?;
        }
    }

    /// Returns how many endpoints and events went. Repeating it finishes one that was cut short.
    pub async fn erase_owner(&self, owner: &str) -> Result<(i64, i64)> {
        self.api
            .run(sqlx::query("DELETE FROM hooklane.tokens WHERE owner = $1").bind(owner))
            .await?;
        self.drain_inbox(owner).await?;

        let endpoints = "SELECT hooklane.delete_endpoints(
                             ARRAY(SELECT num FROM hooklane.endpoints WHERE owner = $1 LIMIT 1000), true)";
        let endpoints = self.until_none(endpoints, owner).await?;
        self.purge(owner).await?;

        // An event with a delivery was emitted since, to an endpoint that was created since.
        let events = "
            WITH batch AS MATERIALIZED (
                SELECT ctid, seq, fanout FROM hooklane.events
                WHERE owner = ANY (ARRAY[$1]) AND seq > $2 ORDER BY owner, seq LIMIT 500
            ), removed AS (
                DELETE FROM hooklane.events WHERE ctid = ANY (ARRAY(
                    SELECT ctid FROM batch
                    WHERE (SELECT true FROM hooklane.deliveries_of(batch.seq, batch.fanout) LIMIT 1) IS NULL))
                RETURNING true
            )
            SELECT max(seq), (SELECT count(*) FROM removed) FROM batch";
        let (mut after, mut event_count) = (0_i64, 0);
        while let (Some(last), removed) =
            self.api.one::<(Option<i64>, i64)>(sqlx::query(events).bind(owner).bind(after)).await?
        {
            (after, event_count) = (last, event_count + removed);
        }

        self.drain_inbox(SYSTEM_OWNER).await?;
        self.until_none("SELECT hooklane.erase_alerts($1, 200)::bigint", owner).await?;
        Ok((endpoints, event_count))
    }

    /// Repeats a statement until it counts nothing, and returns the sum.
    async fn until_none(&self, sql: &'static str, owner: &str) -> Result<i64> {
        let mut total = 0;
        loop {
            match self.api.value::<i64>(sqlx::query(sql).bind(owner)).await? {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }
}
