//! Sums that are kept up to date once a second, and not by every emit and outcome.

use super::{Result, Store};

#[derive(sqlx::FromRow)]
pub struct Backlog {
    pub pending: i64,
    /// The number of the oldest waiting delivery.
    pub oldest: Option<i64>,
    pub servers: i64,
}

#[derive(sqlx::FromRow)]
pub struct Traffic {
    pub delivered: Vec<i64>,
    pub failed: Vec<i64>,
    /// The 50th, 95th and 99th percentile, in microseconds.
    pub latencies: Option<Vec<i64>>,
}

impl Store {
    pub async fn fold(&self) -> Result<()> {
        self.upkeep.run(sqlx::query("SELECT hooklane.fold()")).await
    }

    /// As of the last fold.
    pub async fn backlog(&self) -> Result<Backlog> {
        let query = sqlx::query(
            "SELECT coalesce(sum(pending), 0)::bigint AS pending, min(floor) + 1 AS oldest,
                    (SELECT count(*) FROM hooklane.servers WHERE NOT leaving AND expires_at > now()) AS servers
             FROM hooklane.lanes WHERE backlogged AND endpoint NOT IN (SELECT endpoint FROM hooklane.purges)",
        );
        self.api.one(query).await
    }

    /// The last 60 whole seconds.
    pub async fn traffic(&self) -> Result<Traffic> {
        let query = sqlx::query(
            "WITH now AS MATERIALIZED (SELECT hooklane.now_seq() / 1000000 AS second),
             counts AS MATERIALIZED (
                 SELECT second, delivered, failed FROM hooklane.seconds
                 UNION ALL
                 SELECT seq / 1000000, count(*) FILTER (WHERE success), count(*) FILTER (WHERE NOT success)
                 FROM hooklane.attempts
                 WHERE seq > (SELECT folded_log FROM hooklane.meta) AND delivery + 0 IS NOT NULL GROUP BY 1
             )
             SELECT array_agg(c.delivered ORDER BY s) AS delivered, array_agg(c.failed ORDER BY s) AS failed, (
                        SELECT percentile_disc(ARRAY[0.5, 0.95, 0.99]) WITHIN GROUP (ORDER BY duration_us) FROM (
                            SELECT duration_us FROM hooklane.attempts
                            WHERE seq > (SELECT (second - 60) * 1000000 FROM now) ORDER BY seq DESC LIMIT 2000
                        ) newest
                    ) AS latencies
             FROM now, generate_series(now.second - 60, now.second - 1) s, LATERAL (
                 SELECT coalesce(sum(delivered), 0)::bigint AS delivered, coalesce(sum(failed), 0)::bigint AS failed
                 FROM counts WHERE second = s
             ) c",
        );
        self.api.one(query).await
    }
}
