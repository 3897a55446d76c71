//! What is stored of one attempt's request and response.

use chrono::{DateTime, Utc};

use super::{Result, Store, packed::unpack, statement::Statement, stored_endpoint::StoredEndpoint};
use crate::model::{endpoint::Endpoint, event::Event};

static EXCHANGE: Statement = Statement::new(
    "SELECT a.endpoint, a.version, coalesce(b.response_headers, a.response_headers) AS response_headers,
            coalesce(b.response, a.response) AS response, coalesce(b.first_seq, $1) AS first_seq, coalesce(b.size, 1) AS size,
            test_time, test_source, test_data
     FROM (SELECT endpoint, version, response_headers, response, test_time, test_source, test_data
           FROM hooklane.other_attempts WHERE seq = $1
           UNION ALL
           SELECT endpoint, version, response_headers, response, NULL, NULL, NULL FROM hooklane.delivered WHERE log_seq = $1) a
     LEFT JOIN routines.batch_of($1) b ON true",
);
/// It stops short after `$3` bytes.
static CARRIED: Statement = Statement::new(
    "SELECT time, owner, id, type, subject, source, ordering_key, traceparent, data FROM (
         SELECT e.*, a.seq AS place, sum(octet_length(e.data)) OVER (ORDER BY a.seq) AS bytes
         FROM (SELECT seq, endpoint, delivery FROM hooklane.attempts WHERE seq >= $1 AND seq < $1 + $2 OFFSET 0) a,
              routines.delivery(a.endpoint, a.delivery) d,
              LATERAL (SELECT * FROM hooklane.events WHERE seq = d.event_seq LIMIT 1) e
     ) sized WHERE bytes <= $3 ORDER BY place",
);
static SETTINGS_AT: Statement = Statement::new(
    "SELECT num, version, id, owner, coalesce(p.settings, e.settings) AS settings, coalesce(p.key_id, e.key_id) AS key_id,
            coalesce(p.sealed, e.sealed) AS sealed
     FROM hooklane.endpoints e LEFT JOIN LATERAL (
         SELECT settings, key_id, sealed FROM hooklane.past_settings
         WHERE endpoint = e.num AND replaced_by > $2 ORDER BY replaced_by LIMIT 1
     ) p ON true WHERE num = $1",
);
/// A template can make a small batch of large events.
const CARRIED_BYTES: i64 = 16 << 20;

#[derive(sqlx::FromRow)]
pub struct Exchange {
    endpoint: i64,
    version: Option<i64>,
    pub response_headers: Vec<u8>,
    pub response: Vec<u8>,
    first_seq: i64,
    /// How many events the request had.
    pub size: i32,
    pub test_time: Option<DateTime<Utc>>,
    pub test_source: Option<String>,
    pub test_data: Option<Vec<u8>>,
}

impl Store {
    pub async fn exchange(&self, attempt: i64) -> Result<Option<Exchange>> {
        let stored: Option<Exchange> = self.api.optional(EXCHANGE.query().bind(attempt)).await?;
        Ok(stored.map(|it| Exchange { response_headers: unpack(&it.response_headers), ..it }))
    }

    /// In order. Some may be gone.
    pub async fn events_of(&self, exchange: &Exchange) -> Result<Vec<Event>> {
        self.api
            .all(CARRIED.query().bind(exchange.first_seq).bind(exchange.size).bind(CARRIED_BYTES))
            .await
    }

    /// The endpoint as it was then. None if that is not known.
    pub async fn endpoint_of(&self, exchange: &Exchange) -> Result<Option<Endpoint>> {
        let Some(version) = exchange.version else { return Ok(None) };
        let stored: Option<StoredEndpoint> =
            self.api.optional(SETTINGS_AT.query().bind(exchange.endpoint).bind(version)).await?;
        stored.map(|stored| stored.open(&self.keys)).transpose()
    }
}
