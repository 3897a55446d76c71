//! Sums that are kept up to date once a second, and not by every emit and outcome.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{Result, Store, statement::Statement};

static FOLD: Statement = Statement::new("SELECT routines.fold()");
static MARK_BEHIND: Statement =
    Statement::new("SELECT routines.mark_behind(make_interval(secs => $1))");
static BACKLOG: Statement = Statement::new(
    "SELECT coalesce(sum(pending), 0)::bigint AS pending, min(oldest_at) AS oldest_at,
            (SELECT count(*) FROM hooklane.leases WHERE NOT leaving AND NOT void AND expires_at > now()) AS servers,
            (SELECT count(*) FROM hooklane.endpoints WHERE behind AND disabled_reason IS NULL) AS behind
     FROM hooklane.tallies WHERE backlogged AND endpoint NOT IN (SELECT endpoint FROM hooklane.purges)",
);
static BACKLOG_OF: Statement = Statement::new(
    "SELECT coalesce(sum(pending), 0)::bigint AS pending, min(oldest_at) AS oldest_at, 0::bigint AS servers,
            count(*) FILTER (WHERE behind AND disabled_reason IS NULL) AS behind
     FROM hooklane.endpoints, LATERAL (SELECT * FROM hooklane.tallies WHERE endpoint = num LIMIT 1) t
     WHERE owner = $1 AND $2 IN (0, num)",
);
static HOURS: Statement = Statement::new(
    "SELECT h.endpoint, to_timestamp(hour) AS start, delivered, failed, (total_us / (delivered + failed))::bigint AS mean_us, longest_us
     FROM unnest($1::text[], $2::bigint[]) w(owner, endpoint), LATERAL (
         SELECT * FROM hooklane.hours WHERE owner = w.owner AND endpoint = w.endpoint AND hour > $3 ORDER BY hour DESC LIMIT 20000
     ) h ORDER BY hour",
);
/// The 60 seconds before `$1`.
static TRAFFIC: Statement = Statement::new(
    "WITH counts AS MATERIALIZED (
         SELECT second, delivered, failed FROM hooklane.seconds
         UNION ALL
         SELECT second, sum(delivered), sum(failed)
         FROM routines.attempts_by_second((SELECT folded_log FROM hooklane.meta), 9e18::bigint) GROUP BY 1
     )
     SELECT array_agg(c.delivered ORDER BY s) AS delivered, array_agg(c.failed ORDER BY s) AS failed, (
                SELECT percentile_disc(ARRAY[0.5, 0.95, 0.99]) WITHIN GROUP (ORDER BY duration_us)
                FROM (SELECT started_at, duration_us FROM hooklane.attempts ORDER BY seq DESC LIMIT 2000) newest
                WHERE started_at + duration_us * interval '1 microsecond' > to_timestamp($1 - 60)
            ) AS latencies
     FROM generate_series($1 - 60, $1 - 1) s, LATERAL (
         SELECT coalesce(sum(delivered), 0)::bigint AS delivered, coalesce(sum(failed), 0)::bigint AS failed
         FROM counts WHERE second = s
     ) c",
);

#[derive(sqlx::FromRow)]
pub struct Backlog {
    pub pending: i64,
    /// When the oldest waiting delivery was queued.
    pub oldest_at: Option<DateTime<Utc>>,
    pub servers: i64,
    /// How many endpoints are behind.
    pub behind: i64,
}

#[derive(Default, sqlx::FromRow)]
pub struct Traffic {
    pub delivered: Vec<i64>,
    pub failed: Vec<i64>,
    /// The 50th, 95th and 99th percentile, in microseconds.
    pub latencies: Option<Vec<i64>>,
}

#[derive(sqlx::FromRow)]
pub struct Hour {
    pub endpoint: i64,
    pub start: DateTime<Utc>,
    pub delivered: i64,
    pub failed: i64,
    pub mean_us: i64,
    pub longest_us: i64,
}

impl Store {
    pub async fn fold(&self) -> Result<()> {
        self.upkeep.run(FOLD.query()).await
    }

    /// Marks endpoints whose oldest event has waited so long, or no longer has. True if there may be more.
    pub async fn mark_behind(&self, after: Duration) -> Result<bool> {
        self.upkeep.value(MARK_BEHIND.query().bind(after.as_secs_f64())).await
    }

    /// As of the last fold.
    pub async fn backlog(&self) -> Result<Backlog> {
        self.api.one(BACKLOG.query()).await
    }

    /// The same for one endpoint, or with 0 for all of its owner's.
    pub async fn backlog_of(&self, owner: &str, endpoint: i64) -> Result<Backlog> {
        self.api.one(BACKLOG_OF.query().bind(owner).bind(endpoint)).await
    }

    /// The hours that began after a time, oldest first, of some owners' endpoints. The endpoint 0 stands for all
    /// of its owner's, and with no owner for everyone's.
    pub async fn hours(&self, of: &[(&str, i64)], after: DateTime<Utc>) -> Result<Vec<Hour>> {
        let (owners, endpoints): (Vec<&str>, Vec<i64>) = of.iter().copied().unzip();
        self.api.all(HOURS.query().bind(owners).bind(endpoints).bind(after.timestamp())).await
    }

    /// The last 60 whole seconds.
    pub async fn traffic(&self) -> Result<Traffic> {
        self.api.one(TRAFFIC.query().bind(Utc::now().timestamp())).await
    }
}
