//! Reads and steers single deliveries.

use chrono::{DateTime, Utc};

use super::{EventRow, Result, Store, events::event_columns};

/// The numbers are those of the contract and of `hooklane.deliveries`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[repr(i16)]
pub enum State {
    Pending = 1,
    Delivered = 2,
    Failed = 3,
    Skipped = 4,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Pending, Self::Delivered, Self::Failed, Self::Skipped];
}

#[derive(sqlx::FromRow)]
pub struct DeliveryRow {
    pub seq: i64,
    pub endpoint: i64,
    pub endpoint_id: String,
    pub disabled: bool,
    pub state: State,
    pub attempt_count: i32,
    pub next_attempt_at: Option<DateTime<Utc>>,
    #[sqlx(flatten)]
    pub event: EventRow,
}

/// Empty fields match everything.
pub struct DeliveryFilter<'a> {
    pub owner: &'a str,
    pub endpoint_id: &'a str,
    pub event_id: &'a str,
    pub state: Option<State>,
    pub oldest_first: bool,
}

/// Adds its endpoint and its event to each delivery of `$source`. Those of a deleted endpoint drop out.
macro_rules! described {
    ($($source:expr),+; $($order:expr),*) => {
        concat!(
            "SELECT d.seq, d.endpoint, d.state, d.attempt_count, p.id AS endpoint_id, p.disabled,
                    CASE WHEN NOT p.disabled THEN d.next_attempt_at END AS next_attempt_at, ", event_columns!(), "
             FROM (", $($source),+, ") d
             CROSS JOIN LATERAL (
                 SELECT id, disabled_reason IS NOT NULL AS disabled FROM hooklane.endpoints WHERE num = d.endpoint LIMIT 1
             ) p
             CROSS JOIN LATERAL (SELECT * FROM hooklane.events WHERE seq = d.event_seq LIMIT 1) e ", $($order),*
        )
    };
}

/// The listings by event, by endpoint or owner, and of everything, in one direction.
///
/// An index is in order only within one endpoint and state. So a listing takes the first row of each
/// such run, keeps the runs that can reach the page, and merges those.
macro_rules! listings {
    ($beyond:literal, $direction:literal) => {
        [
            described!(
                "SELECT d.* FROM hooklane.events v
                 CROSS JOIN LATERAL (SELECT * FROM hooklane.deliveries_of(v.seq, v.fanout) OFFSET 0) d
                 WHERE v.id = $3 AND ($1 = '' OR d.owner = $1) AND d.state = ANY ($4) AND d.seq", $beyond, "$5
                   AND (SELECT $2 = '' OR id = $2 FROM hooklane.endpoints WHERE num = d.endpoint)
                 ORDER BY d.seq", $direction, "LIMIT $6";
                "ORDER BY d.seq", $direction
            ),
            described!(
                "SELECT d.* FROM (
                     SELECT p.num, s.* FROM hooklane.endpoints p, LATERAL (
                         SELECT state, coalesce((
                             SELECT floor FROM hooklane.lanes WHERE state = 1 AND endpoint = p.num), 0) AS floor
                         FROM unnest($4) state OFFSET 0
                     ) s, LATERAL (
                         SELECT seq FROM hooklane.deliveries
                         WHERE endpoint = p.num AND state = s.state AND seq > s.floor AND seq", $beyond, "$5
                         ORDER BY seq", $direction, "LIMIT 1
                     ) first
                     WHERE ($1 = '' OR p.owner = $1) AND ($2 = '' OR p.id = $2)
                     ORDER BY first.seq", $direction, "LIMIT $6
                 ) run, LATERAL (
                     SELECT * FROM hooklane.deliveries
                     WHERE endpoint = run.num AND state = run.state AND seq > run.floor AND seq", $beyond, "$5
                     ORDER BY seq", $direction, "LIMIT $6
                 ) d
                 ORDER BY d.seq", $direction, "LIMIT $6";
                "ORDER BY d.seq", $direction
            ),
            described!(
                "SELECT d.* FROM (
                     SELECT state, CASE WHEN state = 1 THEN hooklane.lowest_floor() ELSE 0 END AS floor
                     FROM unnest($4) state OFFSET 0
                 ) s, LATERAL (
                     SELECT * FROM hooklane.deliveries d
                     WHERE state + 0 = s.state AND seq + 0 > s.floor AND seq + 0", $beyond, "$5
                       AND endpoint NOT IN (SELECT endpoint FROM hooklane.purges)
                     ORDER BY seq + 0", $direction, "LIMIT $6
                 ) d
                 ORDER BY d.seq", $direction, "LIMIT $6";
                "ORDER BY d.seq", $direction
            ),
        ]
    };
}

const NEWEST_FIRST: [&str; 3] = listings!(" < ", " DESC ");
const OLDEST_FIRST: [&str; 3] = listings!(" > ", " ");

impl Store {
    pub async fn delivery(&self, seq: i64) -> Result<Option<DeliveryRow>> {
        let sql = described!("SELECT * FROM hooklane.delivery($1)";);
        self.api.optional(sqlx::query(sql).bind(seq)).await
    }

    /// Up to `limit` deliveries beyond `from`, or from the start.
    pub async fn deliveries(
        &self,
        filter: &DeliveryFilter<'_>,
        from: Option<i64>,
        limit: usize,
    ) -> Result<Vec<DeliveryRow>> {
        let ([by_event, by_endpoint, all], start) =
            if filter.oldest_first { (OLDEST_FIRST, 0) } else { (NEWEST_FIRST, i64::MAX) };
        let sql = match (filter.event_id, filter.endpoint_id, filter.owner) {
            ("", "", "") => all,
            ("", ..) => by_endpoint,
            _ => by_event,
        };
        let states =
            State::ALL.into_iter().filter(|state| filter.state.is_none_or(|it| it == *state));
        let query = sqlx::query(sql)
            .bind(filter.owner)
            .bind(filter.endpoint_id)
            .bind(filter.event_id)
            .bind(states.map(|state| state as i16).collect::<Vec<_>>())
            .bind(from.unwrap_or(start))
            .bind(limit as i64);
        self.api.all(query).await
    }

    /// Ends a waiting delivery's backoff. False if it waits behind another.
    pub async fn retry_now(&self, endpoint: i64, seq: i64) -> Result<bool> {
        self.api
            .value(sqlx::query("SELECT hooklane.retry_now($1, $2)").bind(endpoint).bind(seq))
            .await
    }

    /// Returns how many of the deliveries were still waiting.
    pub async fn skip(&self, endpoint: i64, seqs: &[i64]) -> Result<i64> {
        self.api.value(sqlx::query("SELECT hooklane.skip($1, $2)").bind(endpoint).bind(seqs)).await
    }

    /// Queues finished deliveries again, and returns the new ones. With `only_latest` it passes over
    /// those that have been queued again already.
    pub async fn requeue(
        &self,
        endpoint: i64,
        seqs: &[i64],
        only_latest: bool,
    ) -> Result<Vec<i64>> {
        self.api
            .value(
                sqlx::query("SELECT hooklane.requeue($1, $2, $3)")
                    .bind(endpoint)
                    .bind(seqs)
                    .bind(only_latest),
            )
            .await
    }
}
