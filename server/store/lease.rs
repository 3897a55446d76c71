//! A server's lease, and the polls by which it hears of others' work.

use std::time::Duration;

use super::{Result, Store};
use crate::model::shards::Shards;

/// What a server wants to go on holding.
pub struct Hold {
    pub server: i64,
    pub turn: i64,
    pub lease: Duration,
    pub leaving: bool,
    pub shards: Shards,
    /// Endpoints outside `shards` that still have a request in flight.
    pub busy: Vec<i64>,
}

/// All that can have changed, in one cheap row.
#[derive(Debug, Clone, Copy, Default, sqlx::FromRow)]
pub struct Pulse {
    pub queue_top: i64,
    pub attempts_top: i64,
    pub version_top: i64,
    pub inbox_waits: bool,
    pub servers: i64,
    pub has_free_shards: bool,
    pub has_expired_leases: bool,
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
    /// Takes a new lease, which holds nothing yet.
    pub async fn join(&self, lease: Duration) -> Result<i64> {
        let query = sqlx::query(
            "INSERT INTO hooklane.servers (expires_at) VALUES (clock_timestamp() + make_interval(secs => $1))
             RETURNING id",
        );
        self.hot.value(query.bind(lease.as_secs_f64())).await
    }

    pub async fn leave(&self, server: i64) -> Result<()> {
        self.hot.run(sqlx::query("SELECT hooklane.release(ARRAY[$1])").bind(server)).await
    }

    /// Renews the lease. Returns the shards now held and the server's fair share, or None if the
    /// lease is lost.
    pub async fn hold(&self, hold: &Hold) -> Result<Option<(Shards, usize)>> {
        let query = sqlx::query(
            "SELECT * FROM hooklane.hold($1, $2, $3, $4, $5, $6) WHERE held IS NOT NULL",
        )
        .bind(hold.server)
        .bind(hold.turn)
        .bind(hold.lease.as_secs_f64())
        .bind(hold.leaving)
        .bind(hold.shards.bits())
        .bind(&hold.busy);
        let held: Option<(i64, i32)> = self.hot.optional(query).await?;
        Ok(held.map(|(shards, share)| (Shards::from_bits(shards), share as usize)))
    }

    pub async fn pulse(&self) -> Result<Pulse> {
        let query = sqlx::query(
            "SELECT hooklane.queue_top(), hooklane.attempts_top(),
                    (SELECT coalesce(max(version), 0) FROM hooklane.endpoints) AS version_top,
                    EXISTS (SELECT FROM hooklane.inbox WHERE num > (SELECT inbox_floor FROM hooklane.meta)) AS inbox_waits,
                    count(*) FILTER (WHERE NOT leaving) AS servers,
                    coalesce(bit_or(shards), 0) <> -1 AS has_free_shards,
                    coalesce(min(expires_at) < now(), false) AS has_expired_leases
             FROM hooklane.servers",
        );
        self.hot.one(query).await
    }

    /// Endpoints in `held` with a delivery after `queue` or a version after `version`, and all with
    /// a backlog in `gained`.
    pub async fn woken(
        &self,
        queue: i64,
        version: i64,
        held: Shards,
        gained: Shards,
    ) -> Result<Vec<Woken>> {
        let query = sqlx::query(
            "SELECT w.endpoint, w.seq, e.version, e.enabled AND (w.seq > 0 OR EXISTS (
                        SELECT FROM hooklane.undelivered WHERE endpoint = w.endpoint AND state = 1
                           AND seq > (SELECT floor FROM hooklane.lanes WHERE endpoint = w.endpoint)
                    )) AS has_work
             FROM (
                 SELECT endpoint, max(seq) AS seq FROM (
                     SELECT endpoint - 0 AS endpoint, seq FROM hooklane.undelivered
                     WHERE state + 0 = 1 AND seq + 0 > least($1, (SELECT folded_queue FROM hooklane.meta WHERE $4 <> 0))
                     UNION ALL
                     SELECT num, 0 FROM hooklane.endpoints
                     WHERE version > least($2, (SELECT folded_log FROM hooklane.meta WHERE $4 <> 0))
                     UNION ALL
                     SELECT endpoint, 0 FROM hooklane.lanes WHERE $4 <> 0 AND backlogged AND hooklane.in_shards(endpoint, $4)
                 ) news
                 WHERE hooklane.in_shards(endpoint, $3) GROUP BY endpoint
             ) w
             CROSS JOIN LATERAL (
                 SELECT version, disabled_reason IS NULL AS enabled FROM hooklane.endpoints WHERE num = w.endpoint LIMIT 1
             ) e",
        )
        .bind(queue)
        .bind(version)
        .bind(held.bits())
        .bind(gained.bits());
        self.hot.all(query).await
    }
}
