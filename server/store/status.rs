//! Lists endpoints with how they are doing.

use chrono::{DateTime, Utc};
use hooklane::v1;

use super::{
    Result, Store,
    statement::Statement,
    stored_endpoint::{signing_secrets, visible_settings},
};
use crate::model::behind::Lately;

/// `$5` is known when this is planned, so each CASE folds to a column or a constant. The counts are
/// what the last fold has summed up, and the rest.
static LIST: Statement = Statement::new(
    "SELECT e.num, e.trouble, e.id, e.owner, e.settings, e.created_at, e.disabled_reason, e.consecutive_failures,
            coalesce(e.updated_at, e.created_at) AS updated_at, e.key_id, e.sealed,
            e.failing_upto IS NOT NULL AS failing, e.stalled AND e.disabled_reason IS NULL AS stalled, e.last_error,
            t.pending - since.count
                + (SELECT count(*) FROM routines.deliveries_to(e.num) WHERE seq > m.folded_queue)
                + (SELECT coalesce(sum(pending), 0)::bigint FROM hooklane.tally_changes
                   WHERE endpoint = e.num AND log_seq > m.folded_log) AS pending,
            t.delivered + since.count AS delivered, head.seq AS head, head.queued_at AS oldest_at,
            CASE WHEN e.disabled_reason IS NULL AND (e.last_error <> '' OR head.attempt_count > 0) AND head.seq IS NOT NULL
                 THEN greatest(e.probe_at, routines.next_retry(e.num, e.round)) END AS next_attempt_at,
            e.behind AND e.disabled_reason IS NULL AND head.seq IS NOT NULL AS behind, lately.seconds, lately.failed,
            (SELECT handed_at FROM hooklane.pages WHERE e.behind AND endpoint = e.num) AS pulled_at,
            (SELECT size FROM routines.batch_of(lately.newest) WHERE e.behind) AS batch_size
     FROM (
         SELECT * FROM hooklane.endpoints
         WHERE ($1 = '' OR id = $1) AND ($2 = '' OR owner = $2) AND strpos(haystack, $3) > 0
           AND ($4 OR strpos(lower(concat_ws(' ', id, owner, settings ->> 'description',
                                             split_part(settings ->> 'url', '/', 3))), $3) > 0)
           AND CASE WHEN $5 THEN (trouble, num) > ($6, $7) WHEN $1 = '' THEN num > $7 ELSE true END
         ORDER BY CASE WHEN $5 THEN trouble END, CASE WHEN $1 = '' THEN num END LIMIT $8
     ) e
     CROSS JOIN (SELECT * FROM hooklane.meta LIMIT 1) m
     CROSS JOIN LATERAL (SELECT * FROM hooklane.tallies WHERE endpoint = e.num LIMIT 1) t
     CROSS JOIN routines.delivered_since(e.num, m.folded_log) since
     LEFT JOIN LATERAL (SELECT * FROM routines.pending_to(e.num) ORDER BY seq LIMIT 1) head ON true
     CROSS JOIN LATERAL (
         SELECT avg(duration_us)::float8 / 1e6 AS seconds, max(seq) AS newest, max(status) FILTER (WHERE NOT success) AS failed
         FROM (SELECT * FROM routines.attempts_to(e.num, 9e18::bigint, false, 20) WHERE e.behind OFFSET 0) a
     ) lately
     ORDER BY CASE WHEN $5 THEN e.trouble END, e.num",
);

/// An endpoint as listings show it.
#[derive(sqlx::FromRow)]
pub struct EndpointRow {
    pub num: i64,
    pub trouble: i32,
    pub id: String,
    pub owner: String,
    settings: serde_json::Value,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    key_id: Option<i64>,
    sealed: Vec<u8>,
    /// When its earlier secrets stop signing, or have stopped.
    #[sqlx(skip)]
    pub overlap_end: Option<DateTime<Utc>>,
    pub disabled_reason: Option<String>,
    pub consecutive_failures: i32,
    pub failing: bool,
    pub stalled: bool,
    pub last_error: String,
    pub pending: i64,
    pub delivered: i64,
    pub head: Option<i64>,
    pub oldest_at: Option<DateTime<Utc>>,
    pub next_attempt_at: Option<DateTime<Utc>>,
    pub behind: bool,
    #[sqlx(flatten)]
    pub lately: Lately,
}

/// Empty fields match everything.
#[derive(Default)]
pub struct EndpointFilter<'a> {
    pub id: &'a str,
    pub owner: &'a str,
    pub query: &'a str,
    /// Whether the query may match a URL's path, which can hold a secret.
    pub query_paths: bool,
    pub trouble_first: bool,
}

impl EndpointRow {
    pub fn take_settings(&mut self) -> v1::Endpoint {
        visible_settings(self.settings.take())
    }
}

impl Store {
    /// Endpoints after a position of trouble and number.
    pub async fn endpoints(
        &self,
        filter: &EndpointFilter<'_>,
        after: (i32, i64),
        limit: usize,
    ) -> Result<Vec<EndpointRow>> {
        let query = LIST
            .query()
            .bind(filter.id)
            .bind(filter.owner)
            .bind(filter.query.to_ascii_lowercase())
            .bind(filter.query_paths)
            .bind(filter.trouble_first)
            .bind(after.0)
            .bind(after.1)
            .bind(limit as i64);
        let mut rows: Vec<EndpointRow> = self.api.all(query).await?;
        for row in &mut rows {
            let secrets =
                row.key_id.and_then(|key| signing_secrets(&self.keys, &row.id, key, &row.sealed));
            row.overlap_end = secrets.and_then(|it| it.overlap_end());
        }
        Ok(rows)
    }
}
