//! Reads and steers single deliveries, and lists them.
//!
//! A listing first finds the endpoints and numbers of its page, and then describes those. Each way of
//! finding them takes `$1` owner, `$2` endpoint id, `$3` event id, `$4` states, `$5` and `$6` the numbers
//! that the page lies between, `$7` a limit and `$8` oldest first. `$8` is known when the statement is
//! planned, so one of the two keys of each ORDER BY folds away.

use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{EventFilter, EventRow, Page, Result, Store, statement::Statement};
use crate::model::audit::Entry;

static BY_EVENT: Statement = Statement::new(
    "SELECT d.endpoint, d.seq, false FROM routines.events_named($3, $1) v, routines.deliveries_of(v.seq, v.fanout) d
     WHERE d.state = ANY ($4) AND d.seq > $5 AND d.seq < $6
       AND (SELECT $2 = '' OR id = $2 FROM hooklane.endpoints WHERE num = d.endpoint)
     ORDER BY CASE WHEN $8 THEN d.seq END, CASE WHEN NOT $8 THEN d.seq END DESC LIMIT $7",
);
/// An index is in order only within one endpoint and state. So this takes the first row of each such
/// run, keeps the runs that can reach the page, and merges those. With no owner and no endpoint it is
/// for pending deliveries, and looks at the endpoints that may have any.
static BY_ENDPOINT: Statement = Statement::new(
    "SELECT d.endpoint, d.seq, false FROM (
         SELECT num, state FROM (
             SELECT num FROM hooklane.endpoints WHERE $1 || $2 <> '' AND ($1 = '' OR owner = $1) AND ($2 = '' OR id = $2)
             UNION ALL
             SELECT endpoint FROM routines.backlogged() WHERE $1 || $2 = '' AND $3 = ''
         ) p, unnest($4::text[]) state, LATERAL (
             SELECT seq FROM routines.deliveries_in(num, state) WHERE seq > $5 AND seq < $6
             ORDER BY CASE WHEN $8 THEN seq END, CASE WHEN NOT $8 THEN seq END DESC LIMIT 1
         ) first
         ORDER BY CASE WHEN $8 THEN first.seq END, CASE WHEN NOT $8 THEN first.seq END DESC LIMIT $7
     ) run, LATERAL (
         SELECT endpoint, seq FROM routines.deliveries_in(run.num, run.state) WHERE seq > $5 AND seq < $6
         ORDER BY CASE WHEN $8 THEN seq END, CASE WHEN NOT $8 THEN seq END DESC LIMIT $7
     ) d
     ORDER BY CASE WHEN $8 THEN d.seq END, CASE WHEN NOT $8 THEN d.seq END DESC LIMIT $7",
);
static ABANDONED: Statement = Statement::new(
    "SELECT endpoint, seq, false FROM routines.abandoned_as(($4::text[])[1])
     WHERE $1 || $2 || $3 = '' AND seq > $5 AND seq < $6 AND endpoint NOT IN (SELECT endpoint FROM hooklane.purges)
     ORDER BY CASE WHEN $8 THEN seq END, CASE WHEN NOT $8 THEN seq END DESC LIMIT $7",
);
/// Passes over up to 10,000 numbers. The last of those comes with `true`, and with no endpoint unless
/// it matches.
static BY_LEDGER: Statement = Statement::new(
    "SELECT CASE WHEN matches THEN endpoint END, seq, is_last FROM (
         SELECT n.*, row_number() OVER () = 10000 AS is_last,
                endpoint NOT IN (SELECT endpoint FROM hooklane.purges)
                AND EXISTS (SELECT FROM routines.delivery(n.endpoint, n.seq) WHERE state = ANY ($4)) AS matches
         FROM (
             SELECT seq, endpoints[seq - first_seq + 1] AS endpoint FROM (
                 SELECT * FROM routines.ledger_over($5, $6) WHERE $1 || $2 || $3 = ''
                 ORDER BY CASE WHEN $8 THEN first_seq END, CASE WHEN NOT $8 THEN first_seq END DESC OFFSET 0
             ) l, generate_series(CASE WHEN $8 THEN first_seq ELSE last_seq END, CASE WHEN $8 THEN last_seq ELSE first_seq END,
                                  CASE WHEN $8 THEN 1 ELSE -1 END) seq
             WHERE seq > $5 AND seq < $6 LIMIT 10000
         ) n
     ) judged WHERE matches OR is_last LIMIT $7",
);
/// The deliveries of some events, by event. It goes on below the delivery `$5` of the event `$4`.
static OF_EVENTS: Statement = Statement::new(
    "SELECT d.endpoint, d.seq FROM unnest($1::bigint[]) w(seq), LATERAL (
         SELECT seq, fanout FROM hooklane.events WHERE seq = w.seq LIMIT 1
     ) v, routines.deliveries_of(v.seq, v.fanout) d
     WHERE d.state = ANY ($3) AND (v.seq, d.seq) < ($4, $5)
       AND (SELECT $2 = '' OR id = $2 FROM hooklane.endpoints WHERE num = d.endpoint)
     ORDER BY v.seq DESC, d.seq DESC LIMIT $6",
);
/// Those of a deleted endpoint drop out.
static DESCRIBE: Statement = Statement::new(
    "SELECT d.seq, d.endpoint, d.state, d.attempt_count, d.queued_at, p.id AS endpoint_id,
            p.disabled_reason IS NOT NULL AS disabled,
            (SELECT next_attempt_at FROM hooklane.pending
             WHERE p.disabled_reason IS NULL AND endpoint = d.endpoint AND seq = d.seq AND round = p.round),
            e.seq AS event_seq, octet_length(e.data) AS size, e.time, e.owner, e.id, e.type, e.subject, e.source,
            e.ordering_key, e.traceparent, ''::bytea AS data, false AS unmatched
     FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY w(endpoint, seq, place)
     CROSS JOIN routines.delivery(w.endpoint, w.seq) d
     CROSS JOIN LATERAL (SELECT * FROM hooklane.endpoints WHERE num = d.endpoint LIMIT 1) p
     CROSS JOIN LATERAL (SELECT * FROM hooklane.events WHERE seq = d.event_seq LIMIT 1) e
     ORDER BY w.place",
);
static ENDPOINT_OF: Statement =
    Statement::new("SELECT endpoint FROM routines.numbered($1 - 1, $1)");
static RETRY_NOW: Statement =
    Statement::new("SELECT routines.audited(routines.retry_now($1, $2), $3)");
static SKIP: Statement = Statement::new("SELECT routines.audited_count(routines.skip($1, $2), $3)");
static REQUEUE: Statement = Statement::new(
    "SELECT queued, routines.audited_count(cardinality(queued), $4) FROM routines.requeue($1, $2, $3) queued",
);

/// The numbers are those of the contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    Pending = 1,
    Delivered = 2,
    Failed = 3,
    Skipped = 4,
    Filtered = 5,
}

impl State {
    pub const ALL: [Self; 5] =
        [Self::Pending, Self::Delivered, Self::Failed, Self::Skipped, Self::Filtered];
}

#[derive(sqlx::FromRow)]
pub struct DeliveryRow {
    pub seq: i64,
    pub endpoint: i64,
    pub endpoint_id: String,
    pub disabled: bool,
    pub state: State,
    pub attempt_count: i32,
    pub queued_at: DateTime<Utc>,
    pub next_attempt_at: Option<DateTime<Utc>>,
    #[sqlx(flatten)]
    pub event: EventRow,
}

/// Empty fields match everything.
pub struct DeliveryFilter<'a> {
    pub owner: &'a str,
    pub endpoint_id: &'a str,
    pub event_id: &'a str,
    /// A search for their events.
    pub query: &'a str,
    pub state: Option<State>,
    pub oldest_first: bool,
    /// The first and the last number that may be listed.
    pub numbers: (i64, i64),
}

impl<'a> DeliveryFilter<'a> {
    pub fn of_owner(owner: &'a str) -> Self {
        let numbers = (1, i64::MAX - 1);
        Self {
            owner,
            endpoint_id: "",
            event_id: "",
            query: "",
            state: None,
            oldest_first: false,
            numbers,
        }
    }

    fn states(&self) -> &[State] {
        self.state.as_ref().map_or(&State::ALL[..], std::slice::from_ref)
    }
}

impl Store {
    pub async fn delivery(&self, seq: i64) -> Result<Option<DeliveryRow>> {
        let endpoint: Option<(i64,)> = self.api.optional(ENDPOINT_OF.query().bind(seq)).await?;
        let Some((endpoint,)) = endpoint else { return Ok(None) };
        self.api.optional(DESCRIBE.query().bind([endpoint]).bind([seq])).await
    }

    /// Up to `limit` deliveries beyond `from`, or from the start.
    pub async fn deliveries(
        &self,
        filter: &DeliveryFilter<'_>,
        from: Option<i64>,
        limit: usize,
    ) -> Result<Page<DeliveryRow>> {
        let Page { rows: found, stopped_at } = match filter.query {
            "" => self.find_deliveries(filter, from, limit).await?,
            _ => self.search_deliveries(filter, from, limit).await?,
        };
        let (endpoints, seqs): (Vec<i64>, Vec<i64>) = found.into_iter().unzip();
        let mut rows: Vec<DeliveryRow> =
            self.api.all(DESCRIBE.query().bind(endpoints).bind(seqs)).await?;
        // Between the two statements a delivery can finish, or be removed.
        rows.retain(|row| filter.state.is_none_or(|state| row.state == state));
        Ok(Page { rows, stopped_at })
    }

    /// Their endpoints and numbers.
    async fn find_deliveries(
        &self,
        filter: &DeliveryFilter<'_>,
        from: Option<i64>,
        limit: usize,
    ) -> Result<Page<(i64, i64)>> {
        let statement = match (filter.event_id, filter.endpoint_id, filter.owner, filter.state) {
            ("", "", "", None | Some(State::Delivered)) => &BY_LEDGER,
            ("", "", "", Some(State::Failed | State::Skipped | State::Filtered)) => &ABANDONED,
            ("", ..) => &BY_ENDPOINT,
            _ => &BY_EVENT,
        };
        let query = statement
            .query()
            .bind(filter.owner)
            .bind(filter.endpoint_id)
            .bind(filter.event_id)
            .bind(filter.states())
            .bind(from.filter(|_| filter.oldest_first).unwrap_or(0).max(filter.numbers.0 - 1))
            .bind(
                from.filter(|_| !filter.oldest_first)
                    .unwrap_or(i64::MAX)
                    .min(filter.numbers.1.saturating_add(1)),
            )
            .bind(limit as i64)
            .bind(filter.oldest_first);
        let found: Vec<(Option<i64>, i64, bool)> = self.api.all(query).await?;
        let has_more = |(.., is_last): &&(_, _, bool)| *is_last || found.len() == limit;
        Ok(Page {
            rows: found
                .iter()
                .filter_map(|(endpoint, seq, _)| Some(((*endpoint)?, *seq)))
                .collect(),
            stopped_at: found.last().filter(has_more).map(|(_, seq, _)| *seq),
        })
    }

    /// The same, by a search. It stops at a delivery, or at an event that it has finished. One counter
    /// numbers both, so the number tells which.
    async fn search_deliveries(
        &self,
        filter: &DeliveryFilter<'_>,
        from: Option<i64>,
        limit: usize,
    ) -> Result<Page<(i64, i64)>> {
        let (event, below) = match from {
            Some(seq) => self.delivery(seq).await?.map_or((seq, 0), |it| (it.event.event_seq, seq)),
            None => (filter.numbers.1, i64::MAX),
        };
        let search = EventFilter {
            query: filter.query,
            id: filter.event_id,
            ..EventFilter::of_owner(filter.owner)
        };
        let events = self.find_events(&search, event.saturating_add(1), limit).await?;
        let query =
            OF_EVENTS.query().bind(&events.rows).bind(filter.endpoint_id).bind(filter.states());
        let rows: Vec<(i64, i64)> =
            self.api.all(query.bind(event).bind(below).bind(limit as i64)).await?;
        let last_event = events.rows.get(limit - 1).copied().or(events.stopped_at);
        Ok(Page { stopped_at: rows.get(limit - 1).map(|(_, seq)| *seq).or(last_event), rows })
    }

    /// Ends a waiting delivery's backoff. False if it waits behind another.
    pub async fn retry_now(&self, endpoint: i64, seq: i64, entry: &Entry) -> Result<bool> {
        self.api.value(RETRY_NOW.query().bind(endpoint).bind(seq).bind(Json(entry))).await
    }

    /// Returns how many of the deliveries were still waiting.
    pub async fn skip(&self, endpoint: i64, seqs: &[i64], entry: &Entry) -> Result<i64> {
        self.api.value(SKIP.query().bind(endpoint).bind(seqs).bind(Json(entry))).await
    }

    /// Queues finished deliveries again, and returns the new ones. With `only_latest` it passes over
    /// those that have been queued again already.
    pub async fn requeue(
        &self,
        endpoint: i64,
        seqs: &[i64],
        only_latest: bool,
        entry: &Entry,
    ) -> Result<Vec<i64>> {
        self.api
            .value(REQUEUE.query().bind(endpoint).bind(seqs).bind(only_latest).bind(Json(entry)))
            .await
    }
}
