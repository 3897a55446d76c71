//! Removes finished work that is past the retention period.
//!
//! Deliveries go first, then the other attempts and the events that none needs any more. So whatever
//! waits keeps its event and its history. Each sweep walks its table once, in small commits.

use std::time::Duration;

use super::{Result, State, Store};

// Each statement takes the next rows after `$1` and below `$2`, and returns the last it looked at.
// SKIP LOCKED lets several servers sweep at once.

const UNDELIVERED: &str = "
    WITH batch AS MATERIALIZED (
        SELECT ctid, seq, finished_seq FROM hooklane.undelivered
        WHERE state + 0 = $3 AND seq + 0 > $1 AND seq + 0 < $2 ORDER BY seq + 0 LIMIT 5000
    ), removed AS (
        DELETE FROM hooklane.undelivered WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.undelivered
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE finished_seq < $4)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(seq) FROM batch";

/// Removes the attempts that are `$unneeded` from one table of the log, and tells watchers so.
macro_rules! of_log {
    ($table:literal, $seq:literal, $unneeded:literal) => {
        concat!(
            "WITH batch AS MATERIALIZED (
                 SELECT ctid, ", $seq, " AS seq, ", $unneeded, " AS unneeded FROM hooklane.", $table, " a
                 WHERE ", $seq, " > $1 AND ", $seq, " < $2 ORDER BY 2 LIMIT 5000
             ), removed AS (
                 DELETE FROM hooklane.", $table, " WHERE ctid = ANY (ARRAY(
                     SELECT ctid FROM hooklane.", $table, "
                     WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE unneeded)) FOR UPDATE SKIP LOCKED))
                 RETURNING ", $seq, " AS seq
             ), raised AS (
                 UPDATE hooklane.meta SET log_horizon = (SELECT max(seq) FROM removed)
                 WHERE log_horizon < (SELECT max(seq) FROM removed)
             )
             SELECT max(seq) FROM batch"
        )
    };
}

const DELIVERED: &str = of_log!("delivered", "log_seq", "true");
const OTHER_ATTEMPTS: &str = of_log!(
    "other_attempts",
    "seq",
    "(SELECT true FROM hooklane.deliveries WHERE state + 0 = ANY ('{1,2,3,4}') AND seq + 0 = a.delivery LIMIT 1) IS NULL"
);

const EVENTS: &str = "
    WITH batch AS MATERIALIZED (
        SELECT ctid, seq, fanout, sum(octet_length(data)) OVER (ORDER BY seq) < 67108864 AS fits
        FROM (SELECT ctid, seq, fanout, data FROM hooklane.events
              WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT 5000) oldest
    ), removed AS (
        DELETE FROM hooklane.events WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.events WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM batch
                WHERE fits AND (SELECT true FROM hooklane.deliveries_of(batch.seq, batch.fanout) LIMIT 1) IS NULL
            )) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(seq) FROM batch WHERE fits";

impl Store {
    pub async fn remove_expired(&self, retention: Duration) -> Result<()> {
        // Rows are summed up before they may go, or the counts would lose them.
        let query = sqlx::query(
            "SELECT least(cutoff, folded_queue + 1), least(cutoff, folded_log + 1)
             FROM hooklane.meta, (SELECT hooklane.now_seq() - $1 AS cutoff) c",
        );
        let micros = i64::try_from(retention.as_micros()).unwrap_or(i64::MAX);
        let (queue_cutoff, log_cutoff): (i64, i64) = self.upkeep.one(query.bind(micros)).await?;

        for (sql, below, state) in [
            (UNDELIVERED, queue_cutoff, Some(State::Failed)),
            (UNDELIVERED, queue_cutoff, Some(State::Skipped)),
            (DELIVERED, log_cutoff, None),
            (OTHER_ATTEMPTS, log_cutoff, None),
            (EVENTS, queue_cutoff, None),
        ] {
            let mut after = Some(0_i64);
            while let Some(seq) = after {
                let query = sqlx::query(sql).bind(seq).bind(below).bind(state).bind(log_cutoff);
                after = self.upkeep.value(query).await?;
            }
        }
        Ok(())
    }
}
