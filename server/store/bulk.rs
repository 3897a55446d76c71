//! Replays and skips many deliveries, a thousand to a commit so that other work goes on between.

use super::{Result, State, Store, connections::Query};
use crate::model::pattern::Patterns;

/// The queue numbers from `start` up to but not including `end`.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

/// The next thousand of an endpoint's deliveries: the last one looked at, and those that qualify.
type Batch = (Option<i64>, Option<Vec<i64>>);

impl Store {
    /// Queues again each event in the span whose latest delivery is in one of `states`.
    pub async fn replay(
        &self,
        endpoint: i64,
        states: &[State],
        span: Span,
        dry_run: bool,
    ) -> Result<i64> {
        // An event stands where its first delivery does, so earlier replays do not change the order.
        let sql = "
            SELECT max(seq), array_agg(latest_seq ORDER BY seq) FILTER (WHERE is_first AND latest_state = ANY ($4))
            FROM (
                SELECT d.seq, coalesce(later.seq, d.seq) AS latest_seq, coalesce(later.state, d.state) AS latest_state,
                       NOT d.replay OR NOT EXISTS (
                           SELECT FROM hooklane.deliveries
                           WHERE event_seq = d.event_seq AND endpoint + 0 = $1 AND seq < d.seq) AS is_first
                FROM (
                    SELECT d.* FROM generate_series(2, 4) s, LATERAL (
                        SELECT * FROM hooklane.deliveries
                        WHERE endpoint = $1 AND state = s::smallint AND seq > $2 AND seq < $3 ORDER BY seq LIMIT 1000
                    ) d ORDER BY seq LIMIT 1000
                ) d
                LEFT JOIN LATERAL (
                    SELECT seq, state FROM hooklane.deliveries
                    WHERE replay AND event_seq = d.event_seq AND endpoint = $1 ORDER BY seq DESC LIMIT 1
                ) later ON true
            ) judged";
        let states: Vec<i16> = states.iter().map(|state| *state as i16).collect();
        let mut walk = self.walk(endpoint, span).await?;
        let mut count = 0;
        while let Some(seqs) = walk.next(self, walk.query(sql).bind(&states)).await? {
            let skip_write = dry_run || seqs.is_empty();
            count +=
                if skip_write { seqs.len() } else { self.requeue(endpoint, &seqs).await?.len() };
        }
        Ok(count as i64)
    }

    /// Skips the waiting deliveries in the span whose type matches.
    pub async fn skip_matching(
        &self,
        endpoint: i64,
        types: &Patterns,
        span: Span,
        dry_run: bool,
    ) -> Result<i64> {
        let sql = "
            SELECT max(seq), array_agg(seq) FILTER (WHERE (
                       SELECT type ^@ ANY ($4) OR type = ANY ($5) FROM hooklane.events WHERE seq = d.event_seq))
            FROM (SELECT seq, event_seq FROM hooklane.deliveries
                  WHERE endpoint = $1 AND state = 1 AND seq > $2 AND seq < $3 ORDER BY seq LIMIT 1000) d";
        let mut walk = self.walk(endpoint, span).await?;
        let mut count = 0;
        let query = |walk: &Walk| walk.query(sql).bind(types.prefixes()).bind(types.as_slice());
        while let Some(seqs) = walk.next(self, query(&walk)).await? {
            let skip_write = dry_run || seqs.is_empty();
            count +=
                if skip_write { seqs.len() as i64 } else { self.skip(endpoint, &seqs).await? };
        }
        Ok(count)
    }

    /// A walk ends at what is queued now, whatever it or others add on the way.
    async fn walk(&self, endpoint: i64, span: Span) -> Result<Walk> {
        let top: i64 = self.api.value(sqlx::query("SELECT hooklane.queue_top()")).await?;
        Ok(Walk { endpoint, after: span.start - 1, end: span.end.min(top + 1) })
    }
}

struct Walk {
    endpoint: i64,
    after: i64,
    end: i64,
}

impl Walk {
    fn query(&self, sql: &'static str) -> Query<'static> {
        sqlx::query(sql).bind(self.endpoint).bind(self.after).bind(self.end)
    }

    async fn next(&mut self, store: &Store, query: Query<'_>) -> Result<Option<Vec<i64>>> {
        let (Some(last), seqs): Batch = store.api.one(query).await? else { return Ok(None) };
        self.after = last;
        Ok(Some(seqs.unwrap_or_default()))
    }
}
