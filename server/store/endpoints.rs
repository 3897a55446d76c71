//! Endpoints: their settings, and how they are doing.

use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{Result, Store, StoreError, connections::Query};
use crate::model::{
    endpoint::{Config, Settings},
    pattern::Patterns,
};

const UNIQUE_VIOLATION: &str = "23505";

#[derive(sqlx::FromRow)]
pub(super) struct SealedConfig {
    pub num: i64,
    pub version: i64,
    id: String,
    owner: String,
    url: String,
    description: String,
    event_types: Vec<String>,
    settings: Json<Settings>,
    key_id: i64,
    sealed: Vec<u8>,
}

/// An endpoint as listings show it.
#[derive(sqlx::FromRow)]
pub struct EndpointRow {
    pub num: i64,
    pub trouble: i32,
    pub id: String,
    pub owner: String,
    pub url: String,
    pub description: String,
    pub event_types: Vec<String>,
    pub settings: Json<Settings>,
    pub created_at: DateTime<Utc>,
    pub disabled_reason: Option<i16>,
    pub consecutive_failures: i32,
    pub failing: bool,
    pub last_error: String,
    pub pending: i64,
    pub delivered: i64,
    pub head: Option<i64>,
    pub next_attempt_at: Option<DateTime<Utc>>,
}

#[derive(Default)]
pub struct EndpointFilter<'a> {
    pub owner: &'a str,
    pub query: &'a str,
    /// Whether the query may match a URL's path, which can hold a secret.
    pub query_paths: bool,
    pub trouble_first: bool,
}

pub enum InsertError {
    IdTaken,
    OwnerIsFull,
}

/// Adds the status to the endpoints that `$page` selects: what `fold` has summed up, and the rest.
macro_rules! with_status {
    ($page:literal, $order:literal) => {
        concat!(
            "SELECT e.num, e.trouble, e.id, e.owner, e.url, e.description, e.event_types, e.settings, e.created_at,
                    e.disabled_reason, e.consecutive_failures, e.failing, e.last_error,
                    l.pending - logged.finished + (
                        SELECT count(*) FROM hooklane.deliveries_to(e.num, m.folded_queue)) AS pending,
                    l.delivered + logged.delivered AS delivered,
                    (SELECT seq FROM hooklane.undelivered
                     WHERE endpoint = e.num AND state = 1 AND seq > l.floor ORDER BY seq LIMIT 1) AS head,
                    CASE WHEN e.disabled_reason IS NULL AND e.last_error <> '' THEN greatest(e.probe_at, (
                        SELECT min(next_attempt_at) FROM hooklane.undelivered
                        WHERE endpoint = e.num AND state = 1 AND failures > 0)) END AS next_attempt_at
             FROM (SELECT * FROM hooklane.endpoints WHERE ", $page, ") e
             CROSS JOIN (SELECT * FROM hooklane.meta LIMIT 1) m
             CROSS JOIN LATERAL (SELECT * FROM hooklane.lanes WHERE endpoint = e.num LIMIT 1) l
             CROSS JOIN LATERAL (
                 SELECT count(*) FILTER (WHERE finishes) AS finished, count(*) FILTER (WHERE success) AS delivered
                 FROM hooklane.attempts
                 WHERE endpoint = e.num AND seq > m.folded_log AND delivery + 0 IS NOT NULL
             ) logged ", $order
        )
    };
}

impl Store {
    pub(super) fn unseal(&self, row: SealedConfig) -> Result<Config> {
        let SealedConfig { num, version, id, owner, url, description, .. } = row;
        let credentials = self.keys.open(&id, row.key_id, &row.sealed)?;
        let patterns = Patterns::parse(row.event_types)
            .map_err(|it| StoreError::Unreadable(it.to_string()))?;
        Ok(Config {
            num,
            version,
            id,
            owner,
            url,
            description,
            patterns,
            settings: row.settings.0,
            credentials,
        })
    }

    pub async fn config(&self, id: &str) -> Result<Option<Config>> {
        let query = sqlx::query("SELECT * FROM hooklane.endpoints WHERE id = $1").bind(id);
        self.api.optional(query).await?.map(|row| self.unseal(row)).transpose()
    }

    /// The number and the owner of an endpoint.
    pub async fn find_endpoint(&self, id: &str) -> Result<Option<(i64, String)>> {
        self.api
            .optional(
                sqlx::query("SELECT num, owner FROM hooklane.endpoints WHERE id = $1").bind(id),
            )
            .await
    }

    pub async fn endpoint(&self, id: &str) -> Result<Option<EndpointRow>> {
        self.api.optional(sqlx::query(with_status!("id = $1", "")).bind(id)).await
    }

    /// Endpoints after a position of trouble and number.
    pub async fn endpoints(
        &self,
        filter: &EndpointFilter<'_>,
        after: (i32, i64),
        limit: usize,
    ) -> Result<Vec<EndpointRow>> {
        // `$4` is known when this is planned, so each CASE folds to a column or a constant.
        let query = sqlx::query(with_status!(
            "($1 = '' OR owner = $1)
             AND strpos(haystack, $2) > 0
             AND ($3 OR strpos(lower(id || ' ' || owner || ' ' || description || ' ' || split_part(url, '/', 3)), $2) > 0)
             AND CASE WHEN $4 THEN (trouble, num) > ($5, $6) ELSE num > $6 END
             ORDER BY CASE WHEN $4 THEN trouble END, num LIMIT $7",
            "ORDER BY CASE WHEN $4 THEN e.trouble END, e.num"
        ))
        .bind(filter.owner)
        .bind(filter.query.to_ascii_lowercase())
        .bind(filter.query_paths)
        .bind(filter.trouble_first)
        .bind(after.0)
        .bind(after.1)
        .bind(limit as i64);
        self.api.all(query).await
    }

    /// Stores a new endpoint, unless its owner has `most` already.
    pub async fn insert_endpoint(
        &self,
        config: &Config,
        disabled: bool,
        most: u32,
    ) -> Result<Result<(), InsertError>> {
        let query = sqlx::query(
            "WITH created AS (
                 INSERT INTO hooklane.endpoints (id, url, description, event_types, type_prefixes, settings,
                                                 key_id, sealed, owner, disabled_reason, version)
                 SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, CASE WHEN $10 THEN 1 END, hooklane.next_log_seq()
                 WHERE hooklane.count_endpoints($9) < $11
                 RETURNING num, owner
             )
             INSERT INTO hooklane.lanes (endpoint, owner) SELECT * FROM created RETURNING true",
        );
        let query = self
            .bind_config(query, config)?
            .bind(&config.owner)
            .bind(disabled)
            .bind(i64::from(most));
        match self.api.rows(query).await {
            Ok(rows) if rows.is_empty() => Ok(Err(InsertError::OwnerIsFull)),
            Ok(_) => Ok(Ok(())),
            Err(StoreError::Refused { code, .. }) if code == UNIQUE_VIOLATION => {
                Ok(Err(InsertError::IdTaken))
            }
            Err(error) => Err(error),
        }
    }

    /// Saves changes to a config. False if the endpoint has changed since that was read.
    pub async fn update_endpoint(&self, config: &Config, try_at_once: bool) -> Result<bool> {
        let query = sqlx::query(
            "UPDATE hooklane.endpoints
             SET (url, description, event_types, type_prefixes, settings, key_id, sealed) = ($2, $3, $4, $5, $6, $7, $8),
                 version = hooklane.next_log_seq(), probe_at = CASE WHEN NOT $10 THEN probe_at END
             WHERE id = $1 AND version = $9
             RETURNING CASE WHEN $10 THEN hooklane.end_backoff(num, false) END",
        );
        let query = self.bind_config(query, config)?.bind(config.version).bind(try_at_once);
        Ok(!self.api.rows(query).await?.is_empty())
    }

    pub async fn set_enabled(&self, endpoint: i64, enabled: bool) -> Result<()> {
        self.api
            .run(sqlx::query("SELECT hooklane.set_enabled($1, $2)").bind(endpoint).bind(enabled))
            .await
    }

    /// False if it was spared for its waiting deliveries, or is gone already.
    pub async fn delete_endpoint(&self, endpoint: i64, force: bool) -> Result<bool> {
        let query = sqlx::query("SELECT hooklane.delete_endpoints(ARRAY[$1], $2) > 0");
        self.api.value(query.bind(endpoint).bind(force)).await
    }

    /// Seals every endpoint with the current key, and returns how many had another.
    pub async fn rekey(&self) -> Result<usize> {
        let (key_id, mut resealed) = (self.keys.current_id(), 0);
        loop {
            let query = sqlx::query(
                "SELECT id, key_id, sealed FROM hooklane.endpoints WHERE key_id <> $1 LIMIT 500",
            );
            let rows: Vec<(String, i64, Vec<u8>)> = self.api.all(query.bind(key_id)).await?;
            if rows.is_empty() {
                self.api
                    .run(sqlx::query("UPDATE hooklane.meta SET key_id = $1").bind(key_id))
                    .await?;
                return Ok(resealed);
            }
            let reseal = |(id, key, old): &(String, i64, Vec<u8>)| {
                self.keys.seal(id, &self.keys.open(id, *key, old)?)
            };
            let query = sqlx::query(
                "UPDATE hooklane.endpoints e SET key_id = $1, sealed = r.new
                 FROM hooklane.lock_log(), unnest($2::text[], $3::bytea[], $4::bytea[]) r(id, old, new)
                 WHERE e.id = r.id AND e.sealed = r.old RETURNING true",
            )
            .bind(key_id)
            .bind(super::column(&rows, |(id, ..)| id))
            .bind(super::column(&rows, |(.., old)| old))
            .bind(rows.iter().map(reseal).collect::<Result<Vec<_>>>()?);
            resealed += self.api.rows(query).await?.len();
        }
    }

    /// Binds `$1` to `$8`.
    fn bind_config(&self, query: Query, config: &Config) -> Result<Query> {
        Ok(query
            .bind(&config.id)
            .bind(&config.url)
            .bind(&config.description)
            .bind(config.patterns.as_slice())
            .bind(config.patterns.prefixes())
            .bind(Json(&config.settings))
            .bind(self.keys.current_id())
            .bind(self.keys.seal(&config.id, &config.credentials)?))
    }
}
