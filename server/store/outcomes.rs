//! Writes attempts to the log, and their verdicts to the queue.

use chrono::{DateTime, Utc};
use foldhash::HashSet;

use super::{AttemptRow, Result, State, Store, column};
use crate::model::{attempt::Tried, endpoint::Config, lane::Judgement, retry::Verdict};

/// A lane's attempt and what follows from it.
pub struct Finished {
    pub endpoint: i64,
    pub seq: i64,
    pub number: i32,
    pub tried: Tried,
    pub judgement: Judgement,
    pub retry_at: Option<DateTime<Utc>>,
    pub probe_at: Option<DateTime<Utc>>,
}

impl Finished {
    pub fn is_success(&self) -> bool {
        self.judgement.verdict == Verdict::Delivered
    }
}

impl Tried {
    fn micros(&self) -> i64 {
        self.duration.as_micros() as i64
    }

    fn status(&self) -> Option<i16> {
        self.status.map(u16::cast_signed)
    }
}

impl Store {
    /// Returns each outcome's endpoint version, or None where the outcome was refused because the
    /// endpoint is gone or no longer this server's. It is safe to repeat.
    pub async fn record(&self, server: i64, all: &[Finished]) -> Result<Vec<Option<i64>>> {
        // An endpoint's health is what its last outcome says, so no success may pass its failure.
        let failed: HashSet<i64> =
            all.iter().filter(|it| !it.is_success()).map(|it| it.endpoint).collect();
        let successes: Vec<&Finished> =
            all.iter().filter(|it| !failed.contains(&it.endpoint)).collect();
        let recorded = match successes[..] {
            [] => HashSet::default(),
            [one] => {
                self.record_success(server, one).await?.then_some(one.seq).into_iter().collect()
            }
            _ => self.record_successes(server, &successes).await?,
        };
        let rest: Vec<&Finished> = all.iter().filter(|it| !recorded.contains(&it.seq)).collect();
        let mut versions = self.record_any(server, &rest).await?.into_iter();
        let version = |it: &Finished| match recorded.contains(&it.seq) {
            true => Some(it.judgement.version),
            false => versions.next().flatten(),
        };
        Ok(all.iter().map(version).collect())
    }

    async fn record_success(&self, server: i64, one: &Finished) -> Result<bool> {
        let query = sqlx::query(
            "SELECT hooklane.record_success($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        )
        .bind(server)
        .bind(one.endpoint)
        .bind(one.judgement.version)
        .bind(one.seq)
        .bind(one.number)
        .bind(&one.tried.event_id)
        .bind(&one.tried.event_type)
        .bind(&*one.tried.url)
        .bind(one.tried.started_at)
        .bind(one.tried.micros())
        .bind(one.tried.status());
        self.outcomes.value(query).await
    }

    async fn record_successes(&self, server: i64, all: &[&Finished]) -> Result<HashSet<i64>> {
        let query = sqlx::query(
            "SELECT ARRAY(SELECT hooklane.record_successes($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11))",
        )
        .bind(server)
        .bind(column(all, |it| it.endpoint))
        .bind(column(all, |it| it.judgement.version))
        .bind(column(all, |it| it.seq))
        .bind(column(all, |it| it.number))
        .bind(column(all, |it| &it.tried.event_id))
        .bind(column(all, |it| &it.tried.event_type))
        .bind(column(all, |it| &*it.tried.url))
        .bind(column(all, |it| it.tried.started_at))
        .bind(column(all, |it| it.tried.micros()))
        .bind(column(all, |it| it.tried.status()));
        Ok(self.outcomes.value::<Vec<i64>>(query).await?.into_iter().collect())
    }

    async fn record_any(&self, server: i64, all: &[&Finished]) -> Result<Vec<Option<i64>>> {
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let state = |verdict| match verdict {
            Verdict::Delivered => State::Delivered,
            Verdict::GiveUp => State::Failed,
            Verdict::RetryAfter(_) | Verdict::Disable(_) => State::Pending,
        };
        let disable = |verdict| match verdict {
            Verdict::Disable(reason) => Some(reason as i16),
            _ => None,
        };
        let query = sqlx::query(
            "SELECT hooklane.record($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,
                                    $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)",
        )
        .bind(server)
        .bind(column(all, |it| it.endpoint))
        .bind(column(all, |it| it.judgement.version))
        .bind(column(all, |it| it.seq))
        .bind(column(all, |it| it.number))
        .bind(column(all, |it| state(it.judgement.verdict) as i16))
        .bind(column(all, |it| it.judgement.failures.cast_signed()))
        .bind(column(all, |it| it.judgement.excused))
        .bind(column(all, |it| it.retry_at))
        .bind(column(all, |it| it.judgement.consecutive_failures.cast_signed()))
        .bind(column(all, |it| it.probe_at))
        .bind(column(all, |it| disable(it.judgement.verdict)))
        .bind(column(all, |it| &it.tried.event_id))
        .bind(column(all, |it| &it.tried.event_type))
        .bind(column(all, |it| &*it.tried.url))
        .bind(column(all, |it| it.tried.started_at))
        .bind(column(all, |it| it.tried.micros()))
        .bind(column(all, |it| it.tried.status()))
        .bind(column(all, |it| &it.tried.error))
        .bind(column(all, |it| &it.tried.response));
        self.outcomes.value(query).await
    }

    /// Logs a test ping, which belongs to no delivery. None if the endpoint is gone.
    pub async fn record_ping(
        &self,
        endpoint: &Config,
        tried: &Tried,
    ) -> Result<Option<AttemptRow>> {
        // The row lock makes a delete that wins the log lock first visible here.
        let query = sqlx::query(
            "INSERT INTO hooklane.other_attempts (seq, endpoint, started_at, duration_us, number, status, success,
                                                  finishes, owner, event_id, event_type, url, error, response)
             SELECT drawn, num, $3, $4, 1, $5, $9 = '', false, owner, $6, $7, $8, $9, $10
             FROM hooklane.next_log_seq() drawn
             CROSS JOIN LATERAL (SELECT * FROM hooklane.endpoints WHERE num = $1 AND drawn > 0 FOR KEY SHARE) e
             RETURNING *, $2 AS endpoint_id",
        )
        .bind(endpoint.num)
        .bind(&endpoint.id)
        .bind(tried.started_at)
        .bind(tried.micros())
        .bind(tried.status())
        .bind(&tried.event_id)
        .bind(&tried.event_type)
        .bind(&*tried.url)
        .bind(&tried.error)
        .bind(&tried.response);
        self.api.optional(query).await
    }
}
