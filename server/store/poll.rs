//! The polls by which a server hears of others' work.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{FromRow, Row};

use super::{Result, Store, statement::Statement};
use crate::{model::shards::Shards, schedule::peers::Peer};

/// One row for each lease, or one if there is none.
static LATEST: Statement = Statement::new(
    "SELECT queue_top, attempts_top, version_top, inbox_waits, now() AS now,
            l.id, l.turn, l.length_ms, l.expires_at, l.shards, NOT (l.leaving OR l.void) AS takes_shards, l.void
     FROM (
         SELECT routines.queue_top(), routines.attempts_top(),
                (SELECT coalesce(max(version), 0) FROM hooklane.endpoints),
                EXISTS (SELECT FROM hooklane.inbox WHERE num > routines.inbox_floor()) OFFSET 0
     ) latest (queue_top, attempts_top, version_top, inbox_waits) LEFT JOIN hooklane.leases l ON true",
);
/// For shards that are new to the server, it also looks back to the last fold and at the tallies.
static WOKEN: Statement = Statement::new(
    "SELECT w.endpoint, w.seq, e.version,
            e.sends AND (w.seq > 0 OR EXISTS (SELECT FROM routines.pending_to(w.endpoint))) AS has_work
     FROM (
         SELECT endpoint, max(seq) AS seq FROM (
             SELECT endpoint, seq FROM routines.numbered(
                 (SELECT CASE WHEN $4 <> 0 THEN least($1, folded_queue) ELSE $1 END FROM hooklane.meta), $5)
             UNION ALL
             SELECT num, 0 FROM hooklane.endpoints WHERE version > $2
             UNION ALL
             SELECT endpoint, 0 FROM hooklane.tallies WHERE $4 <> 0 AND backlogged AND routines.in_shards(endpoint, $4)
         ) news
         WHERE routines.in_shards(endpoint, $3) GROUP BY endpoint
     ) w
     CROSS JOIN LATERAL (
         SELECT version, disabled_reason IS NULL AND NOT pull AS sends FROM hooklane.endpoints WHERE num = w.endpoint LIMIT 1
     ) e",
);

/// All that can have changed, read cheaply.
#[derive(Debug, Clone, Default, sqlx::FromRow)]
pub struct Latest {
    pub queue_top: i64,
    pub attempts_top: i64,
    pub version_top: i64,
    pub inbox_waits: bool,
    /// Whether the lease of the server that asks is there, and not void.
    #[sqlx(skip)]
    pub lease_stands: bool,
    #[sqlx(skip)]
    pub peers: Vec<Peer>,
}

#[derive(sqlx::FromRow)]
struct LeaseRow {
    now: DateTime<Utc>,
    id: i64,
    turn: i64,
    length_ms: i64,
    expires_at: DateTime<Utc>,
    shards: i64,
    takes_shards: bool,
    void: bool,
}

/// An endpoint that has changed, or has deliveries that its lane has not heard of.
#[derive(sqlx::FromRow)]
pub struct Woken {
    pub endpoint: i64,
    pub version: i64,
    /// Its newest such delivery, or 0.
    pub seq: i64,
    pub has_work: bool,
}

impl Store {
    pub async fn latest(&self, lease: i64) -> Result<Latest> {
        let rows = self.dispatch.rows(LATEST.query()).await?;
        let mut latest = Latest::from_row(rows.first().ok_or(sqlx::Error::RowNotFound)?)?;
        for row in rows.iter().filter(|row| row.try_get::<i64, _>("id").is_ok()) {
            let row = LeaseRow::from_row(row)?;
            if row.id == lease {
                latest.lease_stands = !row.void;
                continue;
            }
            latest.peers.push(Peer {
                id: row.id,
                turn: row.turn,
                length: Duration::from_millis(row.length_ms.unsigned_abs()),
                // Either clock may have stepped ahead, so the earlier counts.
                left: (row.expires_at - row.now.min(Utc::now())).to_std().unwrap_or_default(),
                shards: Shards::from_bits(row.shards),
                takes_shards: row.takes_shards,
            });
        }
        Ok(latest)
    }

    /// Endpoints in `held` with a delivery after `queue` and up to `top`, or a version after `version`,
    /// and all with a backlog in `gained`.
    pub async fn woken(
        &self,
        (queue, top): (i64, i64),
        version: i64,
        held: Shards,
        gained: Shards,
    ) -> Result<Vec<Woken>> {
        let query = WOKEN.query().bind(queue).bind(version).bind(held.bits()).bind(gained.bits());
        self.dispatch.all(query.bind(top)).await
    }
}
