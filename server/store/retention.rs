//! Removes finished work that is past the retention period.
//!
//! Deliveries go first, then the attempts and events that no delivery needs any more. So whatever
//! waits keeps its event and its history. Each sweep walks its table once, in small commits.

use std::time::Duration;

use super::{Result, State, Store};

// Each statement takes the next rows after `$1` and below `$2`, and returns the last it looked at.
// SKIP LOCKED lets several servers sweep at once.

const DELIVERIES: &str = "
    WITH batch AS MATERIALIZED (
        SELECT ctid, seq, finished_seq FROM hooklane.deliveries
        WHERE state + 0 = $3 AND seq > $1 AND seq < $2 ORDER BY seq LIMIT 5000
    ), removed AS (
        DELETE FROM hooklane.deliveries WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.deliveries
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE finished_seq < $4)) FOR UPDATE SKIP LOCKED))
    )
    SELECT max(seq) FROM batch";

const ATTEMPTS: &str = "
    WITH batch AS MATERIALIZED (
        SELECT ctid, seq, delivery FROM hooklane.attempts WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT 5000
    ), removed AS (
        DELETE FROM hooklane.attempts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM hooklane.attempts WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM batch WHERE (
                    SELECT true FROM hooklane.deliveries
                    WHERE state + 0 = ANY ('{1,2,3,4}') AND seq = batch.delivery LIMIT 1) IS NULL
            )) FOR UPDATE SKIP LOCKED))
        RETURNING seq
    ), raised AS (
        UPDATE hooklane.meta SET log_horizon = (SELECT max(seq) FROM removed)
        WHERE log_horizon < (SELECT max(seq) FROM removed)
    )
    SELECT max(seq) FROM batch";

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

        let finished = [State::Delivered, State::Failed, State::Skipped];
        let deliveries = finished.map(|state| (DELIVERIES, queue_cutoff, state));
        let rest =
            [(ATTEMPTS, log_cutoff, State::Delivered), (EVENTS, queue_cutoff, State::Delivered)];
        for (sql, below, state) in deliveries.into_iter().chain(rest) {
            let mut after = Some(0_i64);
            while let Some(seq) = after {
                let query = sqlx::query(sql).bind(seq).bind(below).bind(state).bind(log_cutoff);
                after = self.upkeep.value(query).await?;
            }
        }
        Ok(())
    }
}
