//! Replays and skips many deliveries, a thousand to a commit so that other work goes on between.

use super::{Result, State, Store};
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
                           SELECT FROM hooklane.events v, hooklane.deliveries_to($1, v.seq, v.seq + v.fanout)
                           WHERE v.seq = d.event_seq
                           UNION ALL
                           SELECT FROM hooklane.replays_of(d.event_seq, $1) WHERE seq < d.seq) AS is_first
                FROM (
                    SELECT d.* FROM generate_series(2, 4) s, LATERAL (
                        SELECT * FROM hooklane.deliveries
                        WHERE endpoint = $1 AND state = s::smallint AND seq > $2 AND seq < $3 ORDER BY seq LIMIT 1000
                    ) d ORDER BY seq LIMIT 1000
                ) d
                LEFT JOIN LATERAL (
                    SELECT seq, state FROM hooklane.replays_of(d.event_seq, $1) ORDER BY seq DESC LIMIT 1
                ) later ON true
            ) judged";
        let states: Vec<i16> = states.iter().map(|state| *state as i16).collect();
        let (Span { start, end }, mut count) = (self.so_far(span).await?, 0);
        let mut after = start - 1;
        let batch =
            |after: i64| sqlx::query(sql).bind(endpoint).bind(after).bind(end).bind(&states);
        while let (Some(last), seqs) = self.api.one::<Batch>(batch(after)).await? {
            after = last;
            count += match seqs {
                Some(seqs) if !dry_run => self.requeue(endpoint, &seqs, true).await?.len(),
                seqs => seqs.unwrap_or_default().len(),
            };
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
        // Newest first, so that a head in backoff holds the others back until they are skipped.
        let sql = "
            SELECT min(seq), array_agg(seq) FILTER (WHERE (
                       SELECT type ^@ ANY ($4) OR type = ANY ($5) FROM hooklane.events WHERE seq = d.event_seq))
            FROM (SELECT seq, event_seq FROM hooklane.undelivered
                  WHERE endpoint = $1 AND state = 1 AND seq > hooklane.floor_of($1) AND seq >= $2 AND seq < $3
                  ORDER BY seq DESC LIMIT 1000) d";
        let (Span { start, mut end }, mut count) = (self.so_far(span).await?, 0);
        let batch = |end: i64| {
            sqlx::query(sql)
                .bind(endpoint)
                .bind(start)
                .bind(end)
                .bind(types.prefixes())
                .bind(types.as_slice())
        };
        while let (Some(last), seqs) = self.api.one::<Batch>(batch(end)).await? {
            end = last;
            count += match seqs {
                Some(seqs) if !dry_run => self.skip(endpoint, &seqs).await?,
                seqs => seqs.unwrap_or_default().len() as i64,
            };
        }
        Ok(count)
    }

    /// A span ends at what is queued now, whatever is added while it is walked.
    async fn so_far(&self, span: Span) -> Result<Span> {
        let top: i64 = self.api.value(sqlx::query("SELECT hooklane.queue_top()")).await?;
        Ok(Span { end: span.end.min(top + 1), ..span })
    }
}
