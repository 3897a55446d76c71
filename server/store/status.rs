//! Lists endpoints with how they are doing.

use chrono::{DateTime, Utc};
use hooklane::v1;

use super::{
    Result, Store,
    statement::Statement,
    stored_endpoint::{signing_secrets, visible_settings},
};
use crate::model::behind::Lately;

/// `$5` and `$9` are known when this is planned, so each CASE folds to a column or a constant. Without the
/// candidates `$9` it walks an index in order. With them, the first sort key keeps it from that, so it looks each up.
static LIST: Statement = Statement::new(
    "SELECT * FROM routines.statuses(ARRAY(
         SELECT num FROM hooklane.endpoints
         WHERE ($1 = '' OR id = $1) AND ($2 = '' OR owner = $2) AND strpos(haystack, $3) > 0
           AND ($9::bigint[] IS NULL OR num = ANY ($9))
           AND ($4 OR strpos(lower(concat_ws(' ', id, owner, settings ->> 'description',
                                             split_part(settings ->> 'url', '/', 3))), $3) > 0)
           AND CASE WHEN $5 THEN (trouble, num) > ($6, $7) WHEN $1 = '' THEN num > $7 ELSE true END
         ORDER BY CASE WHEN $9 IS NOT NULL THEN num * 0 END, CASE WHEN $5 THEN trouble END,
                  CASE WHEN $1 = '' THEN num END LIMIT $8))",
);
static CANDIDATES: Statement = Statement::new("SELECT routines.endpoints_with($1)");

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
        let text = filter.query.to_ascii_lowercase();
        let candidates: Option<Vec<i64>> = match !text.is_empty() && filter.owner.is_empty() {
            true => self.api.value(CANDIDATES.query().bind(&text)).await?,
            false => None,
        };
        let query = LIST
            .query()
            .bind(filter.id)
            .bind(filter.owner)
            .bind(text)
            .bind(filter.query_paths)
            .bind(filter.trouble_first)
            .bind(after.0)
            .bind(after.1)
            .bind(limit as i64)
            .bind(candidates);
        let mut rows: Vec<EndpointRow> = self.api.all(query).await?;
        for row in &mut rows {
            let secrets =
                row.key_id.and_then(|key| signing_secrets(&self.keys, &row.id, key, &row.sealed));
            row.overlap_end = secrets.and_then(|it| it.overlap_end());
        }
        Ok(rows)
    }
}
