//! Removes finished work that is past the retention period.
//!
//! Deliveries go first, then the other attempts and the events that none needs any more. So whatever
//! waits keeps its event and its history. Each sweep walks its table once, in small commits.

use std::time::Duration;

use super::{Result, State, Store};

/// `$batch` is a table's next rows after `$1` and below `$2`. This removes those that are `unneeded`,
/// and returns the last that it looked at. SKIP LOCKED lets several servers sweep at once.
macro_rules! sweep {
    ($table:literal by $seq:literal, $batch:literal $(, $then:expr)?) => {
        concat!(
            "WITH batch AS MATERIALIZED (", $batch, "), removed AS (
                 DELETE FROM ", $table, " WHERE ctid = ANY (ARRAY(
                     SELECT ctid FROM ", $table, "
                     WHERE ctid = ANY (ARRAY(SELECT ctid FROM batch WHERE unneeded)) FOR UPDATE SKIP LOCKED))
                 RETURNING ", $seq, " AS seq
             )", $($then,)? "
             SELECT max(seq) FROM batch"
        )
    };
}

/// Tells watchers that attempts have gone.
macro_rules! raise_horizon {
    () => {
        ", raised AS (
             UPDATE hooklane.meta SET log_horizon = (SELECT max(seq) FROM removed)
             WHERE log_horizon < (SELECT max(seq) FROM removed))"
    };
}

const UNDELIVERED: &str = sweep!(
    "hooklane.undelivered" by "seq",
    "SELECT ctid, seq, finished_seq < $4 AS unneeded FROM hooklane.undelivered
     WHERE state + 0 = $3 AND seq + 0 > $1 AND seq + 0 < $2 ORDER BY seq + 0 LIMIT 5000"
);
const DELIVERED: &str = sweep!(
    "hooklane.delivered" by "log_seq",
    "SELECT ctid, log_seq AS seq, true AS unneeded FROM hooklane.delivered
     WHERE log_seq > $1 AND log_seq < $2 ORDER BY log_seq LIMIT 5000",
    raise_horizon!()
);
const OTHER_ATTEMPTS: &str = sweep!(
    "hooklane.other_attempts" by "seq",
    "SELECT ctid, seq, (SELECT true FROM hooklane.delivery(a.delivery) LIMIT 1) IS NULL AS unneeded
     FROM hooklane.other_attempts a WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT 5000",
    raise_horizon!()
);
const EVENTS: &str = sweep!(
    "hooklane.events" by "seq",
    "SELECT ctid, seq, (SELECT true FROM hooklane.deliveries_of(e.seq, e.fanout) LIMIT 1) IS NULL AS unneeded
     FROM (
         SELECT ctid, seq, fanout, sum(size) OVER (ORDER BY seq) AS bytes FROM (
             SELECT ctid, seq, fanout, octet_length(data) AS size FROM hooklane.events
             WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT 5000
         ) oldest
     ) e WHERE bytes < 67108864"
);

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
