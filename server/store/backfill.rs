//! Queues an owner's stored events for an endpoint that they never went to.

use sqlx::types::Json;

use super::{Result, Store, TimeRange, statement::Statement};
use crate::model::{audit::Entry, endpoint::Endpoint, pattern, search};

/// The next thousand events that may be the owner's, each with its type if it is wanted.
static MISSING: Statement = Statement::new(
    "SELECT c.seq, (
                SELECT type FROM (SELECT seq, owner, type, fanout FROM hooklane.events WHERE seq = c.seq AND octet_length(data) > 0 LIMIT 1) e
                WHERE owner = $2 AND (SELECT at >= $6 AND at < $7 FROM routines.unless_queued($1, e.seq, fanout)))
     FROM (SELECT c.seq FROM (SELECT indexed_queue FROM hooklane.meta LIMIT 1) m,
                             routines.candidates_ascending($3, indexed_queue, $4, $5) c LIMIT 1000) c",
);
static BACKFILL: Statement =
    Statement::new("SELECT routines.audited_count(routines.backfill($1, $2), $3)");

/// What an endpoint has missed is most often the oldest, and a healthy one's whole history is long.
const PROBED_PAGES: usize = 5;

/// What a replay does with what it finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Queue,
    Count,
    /// It stops counting once it has found any, and may give up.
    Probe,
}

impl Store {
    /// Oldest first, a thousand to a commit. Returns how many.
    pub async fn backfill(
        &self,
        endpoint: &Endpoint,
        range: TimeRange,
        mode: Mode,
        entry: &Entry,
    ) -> Result<i64> {
        let Some((mut first, last)) = self.numbers_in(range).await? else { return Ok(0) };
        let (is_wanted, mut count) = (pattern::matcher(&endpoint.settings.event_types), 0);
        for page in 0.. {
            if mode == Mode::Probe && (count > 0 || page == PROBED_PAGES) {
                break;
            }
            let query = MISSING.query().bind(endpoint.num).bind(&endpoint.owner);
            let query = query.bind(search::owner_term(&endpoint.owner)).bind(first).bind(last);
            let rows: Vec<(i64, Option<String>)> =
                self.api.all(query.bind(range.start).bind(range.end)).await?;
            let Some((reached, _)) = rows.last() else { break };
            first = reached + 1;
            let wanted =
                rows.iter().filter(|(_, r#type)| r#type.as_deref().is_some_and(&is_wanted));
            let events: Vec<i64> = wanted.map(|(seq, _)| *seq).collect();
            count += match mode == Mode::Queue && !events.is_empty() {
                true => {
                    self.api
                        .value(BACKFILL.query().bind(endpoint.num).bind(events).bind(Json(entry)))
                        .await?
                }
                false => events.len() as i64,
            };
        }
        Ok(count)
    }
}
