//! Writes attempts to the log, and their verdicts to the queue.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{
    AttemptRow, Result, Store,
    packed::pack,
    statement::{Statement, column},
};
use crate::{
    model::{attempt::Attempt, endpoint::Endpoint, event::Event, ids, retry::Verdict},
    schedule::lane::{Judgement, MOST_LINES},
};

static RECORD: Statement = Statement::new(
    "SELECT routines.record($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
);
static PASS_OVER: Statement = Statement::new("SELECT routines.pass_over($1, $2, $3, $4, $5)");
static STALL: Statement = Statement::new("SELECT routines.stall($1, $2, $3)");
/// The row lock makes a delete that wins the log lock first visible here.
static RECORD_PING: Statement = Statement::new(
    "WITH logged AS (
         INSERT INTO hooklane.other_attempts (seq, endpoint, started_at, duration_us, number, status, success,
                                              event_id, event_type, url, error, response, response_headers, version,
                                              test_time, test_source, test_data)
         SELECT drawn, num, $2, $3, 1, $4, $8 = '', $5, $6, $7, $8, $9, $13, $14, $15, $16, $17
         FROM routines.next_log_seq() drawn
         CROSS JOIN LATERAL (SELECT num FROM hooklane.endpoints WHERE num = $1 AND drawn > 0 FOR KEY SHARE) e
         RETURNING *
     ), batch AS (
         INSERT INTO hooklane.batches (first_seq, endpoint, size, id, response, response_headers)
         SELECT seq, endpoint, 1, $12::text, response, response_headers FROM logged WHERE $12 IS NOT NULL RETURNING id, size
     )
     SELECT seq, delivery, started_at, duration_us, next_attempt_at, number, status, success, event_id, event_type,
            url, error, response, $10 AS endpoint_id, $11 AS owner, batch.id AS batch_id, batch.size AS batch_size
     FROM logged LEFT JOIN batch ON true",
);

/// A lane's request and what follows from it.
pub struct Finished {
    pub endpoint: i64,
    /// The number that the lane knows the request by.
    pub request: i64,
    /// For each of the attempt's events: its delivery, and which try of that this was.
    pub tries: Vec<(i64, i32)>,
    pub attempt: Attempt,
    pub judgement: Judgement,
    /// The judgement's two moments, as times of day.
    pub retry_at: Option<DateTime<Utc>>,
    pub probe_at: Option<DateTime<Utc>>,
}

impl Finished {
    pub fn is_success(&self) -> bool {
        self.judgement.verdict == Verdict::Delivered
    }

    fn is_notable(&self) -> bool {
        !self.is_success() || self.judgement.standing.is_some() || self.attempt.batch_id.is_some()
    }

    /// One of `notable`, for `routines.record`.
    fn to_json(&self, place: i32) -> Value {
        let Self { attempt, judgement, .. } = self;
        let cause = match judgement.standing.is_some_and(|it| it.stalled) {
            true => {
                format!("{MOST_LINES} keys are failing, and later events wait: {}", attempt.error)
            }
            false => attempt.error.clone(),
        };
        // The deliveries of a success are in the arrays, and the first stands for them here.
        let listed = if self.is_success() { 1 } else { self.tries.len() };
        let (tries, events) = (self.tries.iter().take(listed), attempt.events.iter().take(listed));
        json!({
            "place": place,
            "seqs": column(tries.clone(), |(seq, _)| seq),
            "numbers": column(tries, |(_, number)| number),
            "event_ids": column(events.clone(), |it| &it.id),
            "event_types": column(events, |it| &it.r#type),
            "size": self.tries.len(),
            "batch_id": attempt.batch_id,
            "delivery_id": self.tries.first().map(|(seq, _)| ids::DELIVERY.encode(*seq)),
            "event_id": attempt.events.first().map(|it| &it.id),
            "url": &*attempt.url,
            "started_at": attempt.started_at,
            "duration_us": micros(attempt),
            "status": attempt.status,
            "error": attempt.error,
            "response": hex::encode(&attempt.response),
            "response_headers": hex::encode(pack(&attempt.response_headers)),
            "version": judgement.version,
            "failures": judgement.failures,
            "overtaken": judgement.overtaken,
            "retry_at": self.retry_at,
            "give_up": judgement.verdict == Verdict::GiveUp,
            "disable": if let Verdict::Disable(reason) = judgement.verdict { Some(reason.name()) } else { None },
            "cause": cause,
            "health": judgement.standing.map(|standing| json!({
                "consecutive_failures": standing.consecutive_failures,
                "probe_at": self.probe_at,
                "failing_upto": standing.failing_upto,
                "stalled": standing.stalled,
            })),
        })
    }
}

/// The deliveries that an endpoint's filter has passed over, under one version of it.
pub struct PassedOver {
    pub endpoint: i64,
    pub version: i64,
    pub seqs: Vec<i64>,
}

/// A batch's response is stored once.
fn unless_in_a_batch<'a>(finished: &Finished, bytes: &'a [u8]) -> &'a [u8] {
    if finished.attempt.batch_id.is_some() { &[] } else { bytes }
}

fn micros(attempt: &Attempt) -> i64 {
    attempt.duration.as_micros() as i64
}

impl Store {
    /// Returns each outcome's endpoint version, or None where the outcome was refused because the
    /// endpoint is gone or no longer this lease's. It is safe to repeat.
    pub async fn record(&self, lease: i64, all: &[Finished]) -> Result<Vec<Option<i64>>> {
        let mut endpoints = column(all, |it| (it.endpoint, it.judgement.version));
        endpoints.sort_unstable();
        endpoints.dedup_by_key(|(endpoint, _)| *endpoint);
        let index =
            |it: &Finished| endpoints.partition_point(|(endpoint, _)| *endpoint < it.endpoint);
        let place = |it: &Finished| index(it) as i32 + 1;
        let successes = all.iter().filter(|it| it.is_success()).flat_map(|it| {
            it.tries.iter().zip(&it.attempt.events).map(move |(tried, event)| (it, *tried, event))
        });
        let successes: Vec<_> = successes.collect();
        let notable = all.iter().filter(|it| it.is_notable());
        let notable: Vec<Value> = notable.map(|it| it.to_json(place(it))).collect();

        let query = RECORD
            .query()
            .bind(lease)
            .bind(column(&endpoints, |(endpoint, _)| *endpoint))
            .bind(column(&endpoints, |(_, version)| *version))
            .bind(column(&successes, |(it, ..)| place(it)))
            .bind(column(&successes, |(_, (seq, _), _)| *seq))
            .bind(column(&successes, |(_, (_, number), _)| *number))
            .bind(column(&successes, |(.., event)| &event.id))
            .bind(column(&successes, |(.., event)| &event.r#type))
            .bind(column(&successes, |(it, ..)| &*it.attempt.url))
            .bind(column(&successes, |(it, ..)| it.attempt.started_at))
            .bind(column(&successes, |(it, ..)| micros(&it.attempt)))
            .bind(column(&successes, |(it, ..)| it.attempt.status.map(u16::cast_signed)))
            .bind(column(&successes, |(it, ..)| it.judgement.version))
            .bind(column(&successes, |(it, ..)| {
                pack(unless_in_a_batch(it, &it.attempt.response_headers))
            }))
            .bind(column(&successes, |(it, ..)| unless_in_a_batch(it, &it.attempt.response)))
            .bind((!notable.is_empty()).then_some(Value::Array(notable)));
        let versions: Vec<Option<i64>> = self.outcomes.value(query).await?;
        Ok(all.iter().map(|it| versions.get(index(it)).copied().flatten()).collect())
    }

    /// Ends the deliveries as filtered, where the version is still current. Returns the versions as
    /// [`record`](Self::record) does. A pull has no lease.
    pub async fn pass_over(
        &self,
        lease: Option<i64>,
        all: &[&PassedOver],
    ) -> Result<Vec<Option<i64>>> {
        let places = all.iter().zip(1_i32..);
        let (places, seqs): (Vec<i32>, Vec<i64>) =
            places.flat_map(|(it, place)| it.seqs.iter().map(move |seq| (place, *seq))).unzip();
        let query = PASS_OVER.query().bind(lease).bind(column(all, |it| it.endpoint));
        let query = query.bind(column(all, |it| it.version)).bind(places).bind(seqs);
        if lease.is_some() { &self.outcomes } else { &self.pulls }.value(query).await
    }

    /// Marks an endpoint as stalled, and raises the alert.
    pub async fn stall(&self, lease: i64, endpoint: i64, cause: &str) -> Result<()> {
        self.dispatch.run(STALL.query().bind(lease).bind(endpoint).bind(cause)).await
    }

    /// Logs a test ping, which belongs to no delivery. None if the endpoint is gone.
    pub async fn record_ping(
        &self,
        endpoint: &Endpoint,
        event: &Event,
        attempt: &Attempt,
    ) -> Result<Option<AttemptRow>> {
        let query = RECORD_PING
            .query()
            .bind(endpoint.num)
            .bind(attempt.started_at)
            .bind(micros(attempt))
            .bind(attempt.status.map(u16::cast_signed))
            .bind(&event.id)
            .bind(&event.r#type)
            .bind(&*attempt.url)
            .bind(&attempt.error)
            .bind(&attempt.response)
            .bind(&endpoint.id)
            .bind(&endpoint.owner)
            .bind(&attempt.batch_id)
            .bind(pack(&attempt.response_headers))
            .bind(endpoint.version)
            .bind(event.time)
            .bind(&event.source)
            .bind(&event.data);
        self.api.optional(query).await
    }
}
