//! Reads the attempt log.

use chrono::{DateTime, Utc};

use super::{Result, Store};

#[derive(Debug, sqlx::FromRow)]
pub struct AttemptRow {
    pub seq: i64,
    /// None if the endpoint has been deleted.
    pub endpoint_id: Option<String>,
    pub delivery: Option<i64>,
    pub owner: String,
    pub event_id: String,
    pub event_type: String,
    pub url: String,
    pub number: i32,
    pub success: bool,
    pub status: Option<i16>,
    pub error: String,
    pub response: Vec<u8>,
    pub started_at: DateTime<Utc>,
    pub duration_us: i64,
    pub next_attempt_at: Option<DateTime<Utc>>,
}

/// Empty fields match everything.
#[derive(Debug, Default)]
pub struct AttemptFilter {
    pub owner: String,
    pub endpoint_id: String,
    pub delivery: Option<i64>,
    pub event_id: String,
    pub failures_only: bool,
}

impl AttemptFilter {
    pub fn matches(&self, attempt: &AttemptRow) -> bool {
        let fits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        attempt.endpoint_id.as_ref().is_some_and(|id| fits(&self.endpoint_id, id))
            && fits(&self.owner, &attempt.owner)
            && fits(&self.event_id, &attempt.event_id)
            && self.delivery.is_none_or(|seq| attempt.delivery == Some(seq))
            && !(self.failures_only && attempt.success)
    }
}

macro_rules! listing {
    ($source:expr) => {
        concat!(
            "SELECT a.*, p.id AS endpoint_id FROM (", $source, ") a
             CROSS JOIN LATERAL (SELECT id FROM hooklane.endpoints WHERE num = a.endpoint LIMIT 1) p
             WHERE ($1 = '' OR a.owner = $1) AND ($2 = '' OR p.id = $2) AND ($4 = '' OR a.event_id = $4)
               AND NOT ($5 AND a.success) AND a.seq < $6
             ORDER BY a.seq DESC LIMIT $7"
        )
    };
}

/// Here and below, a row comparison and a bound stand in for `=`. That keeps the first column in the
/// sort order, and is of no use to an index on `seq` alone.
macro_rules! of_deliveries {
    ($deliveries:literal) => {
        listing!(concat!(
            "SELECT a.* FROM (",
            $deliveries,
            ") d, LATERAL (
                 SELECT * FROM hooklane.attempts
                 WHERE (delivery, seq) < (d.seq, $6) AND delivery >= d.seq AND NOT ($5 AND success)
                 ORDER BY delivery DESC, seq DESC LIMIT $7
             ) a"
        ))
    };
}

const BY_DELIVERY: &str = of_deliveries!("SELECT $3 AS seq");
const BY_EVENT: &str = of_deliveries!(
    "SELECT d.* FROM hooklane.events v,
     LATERAL (SELECT * FROM hooklane.deliveries_of(v.seq, v.fanout) OFFSET 0) d WHERE v.id = $4"
);
/// Merges the endpoints whose newest attempt can reach the page.
const BY_ENDPOINT: &str = listing!(
    "SELECT a.* FROM (
         SELECT p.num FROM hooklane.endpoints p, LATERAL (
             SELECT seq FROM hooklane.attempts
             WHERE (endpoint, seq) < (p.num, $6) AND endpoint >= p.num AND NOT ($5 AND success)
             ORDER BY endpoint DESC, seq DESC LIMIT 1
         ) newest
         WHERE ($1 = '' OR p.owner = $1) AND ($2 = '' OR p.id = $2) ORDER BY newest.seq DESC LIMIT $7
     ) p, LATERAL (
         SELECT * FROM hooklane.attempts
         WHERE (endpoint, seq) < (p.num, $6) AND endpoint >= p.num AND NOT ($5 AND success)
         ORDER BY endpoint DESC, seq DESC LIMIT $7
     ) a ORDER BY a.seq DESC LIMIT $7"
);
const ALL: &str = listing!("SELECT * FROM hooklane.attempts");

impl Store {
    /// Up to `limit` attempts below `before`, newest first.
    pub async fn attempts(
        &self,
        filter: &AttemptFilter,
        before: i64,
        limit: usize,
    ) -> Result<Vec<AttemptRow>> {
        let sql = match (filter.delivery, &*filter.event_id, &*filter.endpoint_id, &*filter.owner) {
            (Some(_), ..) => BY_DELIVERY,
            (None, "", "", "") => ALL,
            (None, "", ..) => BY_ENDPOINT,
            (None, ..) => BY_EVENT,
        };
        let query = sqlx::query(sql)
            .bind(&filter.owner)
            .bind(&filter.endpoint_id)
            .bind(filter.delivery)
            .bind(&filter.event_id)
            .bind(filter.failures_only)
            .bind(before)
            .bind(limit as i64);
        self.api.all(query).await
    }

    /// Up to `limit` attempts after a cursor, in commit order.
    pub async fn attempts_after(&self, cursor: i64, limit: usize) -> Result<Vec<AttemptRow>> {
        let query = sqlx::query(
            "SELECT a.*, (SELECT id FROM hooklane.endpoints WHERE num = a.endpoint) AS endpoint_id
             FROM hooklane.attempts a WHERE seq > $1 ORDER BY seq LIMIT $2",
        );
        self.api.all(query.bind(cursor).bind(limit as i64)).await
    }

    /// The newest attempt that retention has removed, and the newest of all.
    pub async fn log_bounds(&self) -> Result<(i64, i64)> {
        self.api
            .one(sqlx::query("SELECT log_horizon, hooklane.attempts_top() FROM hooklane.meta"))
            .await
    }
}
