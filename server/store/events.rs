//! Lists and searches events.

use std::collections::HashMap;

use super::{Result, Span, Store};
use crate::model::event::Event;

/// An event with the size of its data, but not the data.
#[derive(sqlx::FromRow)]
pub struct EventRow {
    pub event_seq: i64,
    pub size: i32,
    #[sqlx(flatten)]
    pub event: Event,
}

#[derive(sqlx::FromRow)]
struct Passed {
    #[sqlx(flatten)]
    row: EventRow,
    matches: bool,
    /// The listing has passed over as many rows as one page may.
    last: bool,
}

/// Empty fields match everything.
pub struct EventFilter<'a> {
    pub owner: &'a str,
    pub id: &'a str,
    pub r#type: &'a str,
    pub subject: &'a str,
    pub query: &'a str,
    pub span: Span,
}

/// The columns of an [`EventRow`], from `e`.
macro_rules! event_columns {
    () => {
        "e.seq AS event_seq, octet_length(e.data) AS size, e.owner, e.id, e.type, e.subject, e.source,
         e.ordering_key, e.traceparent, e.time, ''::bytea AS data"
    };
}
pub(super) use event_columns;

/// Walks up to 10,000 events, newest first, and keeps those that pass every filter.
macro_rules! listing {
    ($source:literal) => { listing!("seq", $source) };
    ($seq:literal, $source:literal) => {
        concat!(
            "SELECT * FROM (
                 SELECT *, row_number() OVER () = 10000 AS last,
                        ($1 = '' OR owner = $1) AND ($2 = '' OR id = $2) AND ($3 = '' OR type = $3)
                        AND ($4 = '' OR subject = $4) AS matches
                 FROM (SELECT ", event_columns!(), " FROM hooklane.events e
                       WHERE ", $seq, " >= $6 AND ", $seq, " < $7 AND ", $source, " LIMIT 10000) walked
             ) judged WHERE matches OR last LIMIT $8"
        )
    };
}

// Without `+ 0`, a table that has not been analyzed could be walked by number.
const BY_ID: &str = listing!("seq + 0", "id = $2 ORDER BY seq + 0 DESC");
// In each, `= ANY` keeps the column in the sort order, so that only its index can serve.
const BY_SUBJECT: &str =
    listing!("subject = ANY (ARRAY[$4]) AND subject <> '' ORDER BY subject DESC, seq DESC");
const BY_OWNER: &str = listing!("owner = ANY (ARRAY[$1]) ORDER BY owner DESC, seq DESC");
const BY_TYPE: &str = listing!("type = ANY (ARRAY[$3]) ORDER BY type DESC, seq DESC");
const BY_TIME: &str = listing!("true ORDER BY seq DESC");

/// Finds an id or a subject's words among all events, and parts of them among the next 5,000. A
/// word that is common enough to fill the page from those needs no look at the others.
const BY_QUERY: &str = listing!(
    "seq = ANY (ARRAY(
         WITH near AS MATERIALIZED (
             SELECT seq FROM (
                 SELECT seq, owner, id, type, subject FROM hooklane.events WHERE seq < $7 ORDER BY seq DESC LIMIT 5000
             ) newest
             WHERE ($1 = '' OR owner = $1) AND ($2 = '' OR id = $2) AND ($3 = '' OR type = $3) AND ($4 = '' OR subject = $4)
               AND (starts_with(id, $5) OR lower(subject || ' ' || type) LIKE ALL ($9)) LIMIT $8
         )
         SELECT seq FROM near
         UNION ALL
         SELECT seq FROM hooklane.events WHERE id = $5
         UNION ALL
         (SELECT seq FROM hooklane.events_about($5)
          WHERE (SELECT count(*) FROM near) < $8 AND seq < $7 AND ($1 = '' OR owner = $1)
            AND lower(haystack COLLATE \"C\") LIKE ALL ($9)
          ORDER BY seq DESC LIMIT 10000)
     )) ORDER BY seq DESC"
);

impl Store {
    /// Up to `limit` events, newest first, and the number to go on below if the walk ended early.
    pub async fn events(
        &self,
        filter: &EventFilter<'_>,
        limit: usize,
    ) -> Result<(Vec<EventRow>, Option<i64>)> {
        let by = [
            (filter.query, BY_QUERY),
            (filter.id, BY_ID),
            (filter.subject, BY_SUBJECT),
            (filter.owner, BY_OWNER),
            (filter.r#type, BY_TYPE),
        ];
        let sql =
            by.into_iter().find(|(value, _)| !value.is_empty()).map_or(BY_TIME, |(_, sql)| sql);
        let query = sqlx::query(sql)
            .bind(filter.owner)
            .bind(filter.id)
            .bind(filter.r#type)
            .bind(filter.subject)
            .bind(filter.query)
            .bind(filter.span.start)
            .bind(filter.span.end)
            .bind(limit as i64)
            .bind(like_patterns(filter.query));
        let passed: Vec<Passed> = self.api.all(query).await?;
        let cut_short = passed.last().filter(|it| it.last).map(|it| it.row.event_seq);
        Ok((passed.into_iter().filter(|it| it.matches).map(|it| it.row).collect(), cut_short))
    }

    /// The data of these events. One that retention has just removed is left out.
    pub async fn event_data(&self, seqs: &[i64]) -> Result<HashMap<i64, Vec<u8>>> {
        let query = sqlx::query("SELECT seq, data FROM hooklane.events WHERE seq = ANY ($1)");
        Ok(self.api.all::<(i64, Vec<u8>)>(query.bind(seqs)).await?.into_iter().collect())
    }
}

/// One `LIKE` pattern for each word of a search.
fn like_patterns(query: &str) -> Vec<String> {
    let escape = |word: &str| word.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
    let pattern =
        |word: &str| format!("%{}%", escape(word.trim_start_matches('#')).to_ascii_lowercase());
    query.split_whitespace().map(pattern).collect()
}
