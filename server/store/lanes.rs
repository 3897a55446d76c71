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
    pub event_seq: i64,
    pub ordering_key: String,
    pub size: i32,
    pub attempt_count: i32,
    pub failures: i32,
    pub excused: bool,
    pub next_attempt_at: Option<DateTime<Utc>>,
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
    seq: i64,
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
                    AND hooklane.may_send($1, (SELECT shards FROM hooklane.servers WHERE id = $1), num, held_by) AS sendable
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
        let query = sqlx::query(
            "SELECT r.range, d.seq, d.event_seq, d.ordering_key, d.size, d.attempt_count, d.failures, d.excused, d.next_attempt_at
             FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
                  WITH ORDINALITY r(endpoint, key, after, upto, most, range)
             CROSS JOIN LATERAL (
                 SELECT greatest(r.after, floor) AS after FROM hooklane.lanes WHERE endpoint = r.endpoint LIMIT 1
             ) l
             CROSS JOIN LATERAL (
                 (SELECT * FROM hooklane.undelivered
                  WHERE r.key IS NULL AND endpoint = r.endpoint AND state = 1 AND seq > l.after AND seq <= r.upto
                  ORDER BY seq LIMIT r.most)
                 UNION ALL
                 (SELECT * FROM hooklane.waiting_with(r.endpoint, r.key, l.after, r.upto, r.most)
                  WHERE r.key IS NOT NULL OFFSET 0)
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

    /// Events by their number.
    pub async fn load_events(&self, seqs: &[i64]) -> Result<HashMap<i64, Arc<Event>>> {
        if seqs.is_empty() {
            return Ok(HashMap::new());
        }
        let query = sqlx::query("SELECT * FROM hooklane.events WHERE seq = ANY ($1)").bind(seqs);
        let rows: Vec<LoadRow> = self.hot.all(query).await?;
        Ok(rows.into_iter().map(|row| (row.seq, Arc::new(row.event))).collect())
    }

    /// Endpoints that have been deleted are left out.
    pub async fn versions(&self, endpoints: &[i64]) -> Result<HashMap<i64, i64>> {
        if endpoints.is_empty() {
            return Ok(HashMap::new());
        }
        let query = sqlx::query("SELECT num, version FROM hooklane.endpoints WHERE num = ANY ($1)");
        Ok(self.hot.all::<(i64, i64)>(query.bind(endpoints)).await?.into_iter().collect())
    }
}
