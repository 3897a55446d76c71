//! What lanes read, each kind for all lanes in one statement.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc};

use super::{Result, Store, column, endpoints::SealedConfig};
use crate::model::{endpoint::Config, event::Event, lane::Range};

pub struct Opened {
    pub version: i64,
    /// None if the endpoint is disabled, or is another server's to send to.
    pub config: Option<Result<Config>>,
    pub consecutive_failures: i32,
    pub probe_at: Option<DateTime<Utc>>,
}

#[derive(sqlx::FromRow)]
pub struct Scanned {
    range: i64,
    pub seq: i64,
    pub ordering_key: String,
    pub size: i32,
    pub attempt_count: i32,
    pub failures: i32,
    pub excused: bool,
    pub next_attempt_at: Option<DateTime<Utc>>,
}

/// An endpoint's version, and the events of those of its deliveries that still wait.
#[derive(Default)]
pub struct Loaded {
    pub version: i64,
    pub events: Vec<(i64, Arc<Event>)>,
}

#[derive(sqlx::FromRow)]
struct OpenRow {
    #[sqlx(flatten)]
    config: SealedConfig,
    sendable: bool,
    consecutive_failures: i32,
    probe_at: Option<DateTime<Utc>>,
}

#[derive(sqlx::FromRow)]
struct LoadRow {
    endpoint: i64,
    version: i64,
    delivery: i64,
    #[sqlx(flatten)]
    event: Event,
}

impl Store {
    /// Endpoints that have been deleted are left out.
    pub async fn open_lanes(&self, server: i64, endpoints: &[i64]) -> Result<HashMap<i64, Opened>> {
        if endpoints.is_empty() {
            return Ok(HashMap::new());
        }
        let query = sqlx::query(
            "SELECT e.*, disabled_reason IS NULL
                    AND hooklane.holder(num, held_by, (SELECT hooklane.holders())) IS NOT DISTINCT FROM $1 AS sendable
             FROM hooklane.endpoints e WHERE num = ANY ($2)",
        );
        let rows: Vec<OpenRow> = self.hot.all(query.bind(server).bind(endpoints)).await?;
        let opened = |OpenRow { config, sendable, consecutive_failures, probe_at }| {
            let (num, version) = (config.num, config.version);
            let config = sendable.then(|| self.unseal(config));
            (num, Opened { version, config, consecutive_failures, probe_at })
        };
        Ok(rows.into_iter().map(opened).collect())
    }

    /// The waiting deliveries in each range, in order.
    pub async fn scan_lanes(&self, ranges: &[(i64, &Range)]) -> Result<Vec<Vec<Scanned>>> {
        let mut found: Vec<Vec<Scanned>> = ranges.iter().map(|_| Vec::new()).collect();
        if ranges.is_empty() {
            return Ok(found);
        }
        // `= ANY` keeps the key in the sort order, which only the index by key can give.
        let query = sqlx::query(
            "SELECT r.range, d.seq, d.ordering_key, d.size, d.attempt_count, d.failures, d.excused, d.next_attempt_at
             FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
                  WITH ORDINALITY r(endpoint, key, after, upto, most, range)
             CROSS JOIN LATERAL (
                 SELECT greatest(r.after, floor) AS after FROM hooklane.lanes WHERE endpoint = r.endpoint LIMIT 1
             ) l
             CROSS JOIN LATERAL (
                 (SELECT * FROM hooklane.deliveries
                  WHERE r.key IS NULL AND endpoint = r.endpoint AND state = 1 AND seq > l.after AND seq <= r.upto
                  ORDER BY seq LIMIT r.most)
                 UNION ALL
                 (SELECT * FROM hooklane.deliveries
                  WHERE r.key IS NOT NULL AND ordering_key = ANY (ARRAY[r.key]) AND ordering_key <> ''
                    AND endpoint = r.endpoint AND state = 1 AND seq > l.after AND seq <= r.upto
                  ORDER BY ordering_key, seq LIMIT r.most)
             ) d
             ORDER BY d.seq",
        )
        .bind(column(ranges, |(endpoint, _)| *endpoint))
        .bind(column(ranges, |(_, range)| range.key.as_deref()))
        .bind(column(ranges, |(_, range)| range.after))
        .bind(column(ranges, |(_, range)| range.upto))
        .bind(column(ranges, |(_, range)| range.limit as i64));
        for row in self.hot.all::<Scanned>(query).await? {
            if let Some(found) = found.get_mut(row.range as usize - 1) {
                found.push(row);
            }
        }
        Ok(found)
    }

    /// Takes pairs of endpoint and delivery. An endpoint none of whose deliveries wait is left out.
    pub async fn load_events(&self, deliveries: &[(i64, i64)]) -> Result<HashMap<i64, Loaded>> {
        let mut loaded: HashMap<i64, Loaded> = HashMap::new();
        if deliveries.is_empty() {
            return Ok(loaded);
        }
        let query = sqlx::query(
            "SELECT w.endpoint, w.delivery, (SELECT version FROM hooklane.endpoints WHERE num = w.endpoint), e.*
             FROM unnest($1::bigint[], $2::bigint[]) w(endpoint, delivery)
             CROSS JOIN LATERAL (
                 SELECT * FROM hooklane.events WHERE seq = (
                     SELECT event_seq FROM hooklane.deliveries
                     WHERE endpoint = w.endpoint AND state = 1 AND seq = w.delivery
                 ) LIMIT 1
             ) e
             WHERE (SELECT true FROM hooklane.endpoints WHERE num = w.endpoint)",
        )
        .bind(column(deliveries, |(endpoint, _)| *endpoint))
        .bind(column(deliveries, |(_, seq)| *seq));
        for row in self.hot.all::<LoadRow>(query).await? {
            let lane = loaded.entry(row.endpoint).or_default();
            lane.version = row.version;
            lane.events.push((row.delivery, Arc::new(row.event)));
        }
        Ok(loaded)
    }
}
