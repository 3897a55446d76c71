//! Moves events that were emitted in SQL from the inbox to the queue.
//!
//! Rows are numbered when `hooklane.emit` is called. If one transaction committed before another
//! emitted, its rows have the lower numbers and any snapshot that shows the second shows the first.
//! So taking the lowest visible rows, again and again, keeps the promised order.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{
    Result, Store, StoreError,
    accept::{Answer, INBOX_ROWS_TAKEN, NewEvent, Request, TOO_MANY_DELIVERIES, firsts},
};
use crate::model::event::{EVENTS_PER_REQUEST, Event, is_traceparent};

pub type Waiter = Option<oneshot::Sender<Result<()>>>;

#[derive(sqlx::FromRow)]
struct InboxRow {
    num: i64,
    #[sqlx(flatten)]
    event: Event,
}

/// The last number drawn at some moment, and the transactions that were writing to the inbox then.
#[derive(sqlx::FromRow)]
pub struct InboxMark {
    num: i64,
    writers: Vec<String>,
}

impl Store {
    /// Returns once all that was committed to the inbox before the call is in the queue.
    pub async fn drain_inbox(&self) -> Result<()> {
        let stopped = || StoreError::Unavailable("the server is stopping".into());
        let (reply, drained) = oneshot::channel();
        self.drains.send(Some(reply)).await.map_err(|_| stopped())?;
        drained.await.map_err(|_| stopped())?
    }

    /// Starts a drain, unless one is about to start.
    pub fn request_drain(&self) {
        if self.drains.capacity() == self.drains.max_capacity() {
            let _ = self.drains.try_send(None);
        }
    }

    pub(super) async fn drain_on_request(self: Arc<Self>, mut requests: mpsc::Receiver<Waiter>) {
        let mut waiters = Vec::new();
        while requests.recv_many(&mut waiters, usize::MAX).await > 0 {
            let result = self.drain().await;
            if let Err(error @ (StoreError::Refused { .. } | StoreError::Unreadable(_))) = &result {
                tracing::error!(%error, "cannot drain the inbox");
            }
            waiters.drain(..).flatten().for_each(|reply| drop(reply.send(result.clone())));
        }
    }

    async fn drain(&self) -> Result<()> {
        let newest = "SELECT max(num) FROM hooklane.inbox WHERE num > (SELECT inbox_floor FROM hooklane.meta)";
        let Some(top) = self.hot.value::<Option<i64>>(sqlx::query(newest)).await? else {
            return Ok(());
        };
        let mut limit = EVENTS_PER_REQUEST;
        loop {
            let query = sqlx::query(
                "SELECT * FROM (
                     SELECT *, sum(octet_length(data)) OVER (ORDER BY num) - octet_length(data) AS bytes_before
                     FROM (SELECT * FROM hooklane.inbox
                           WHERE num > (SELECT inbox_floor FROM hooklane.meta) AND num <= $1
                           ORDER BY num LIMIT $2) oldest
                 ) sized WHERE bytes_before < 4194304 ORDER BY num",
            );
            let rows: Vec<InboxRow> = self.hot.all(query.bind(top).bind(limit as i64)).await?;
            let Some(last) = rows.last().map(|row| row.num) else { return Ok(()) };
            match self.move_rows(rows).await {
                Ok(()) if last == top => return Ok(()),
                Ok(()) => {}
                Err(StoreError::Refused { code, .. }) if code == INBOX_ROWS_TAKEN => {}
                Err(StoreError::Refused { code, .. })
                    if code == TOO_MANY_DELIVERIES && limit > 1 =>
                {
                    limit = limit.div_ceil(4);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Transactions that raced on one id meet here. Both were accepted, so identical events are
    /// merged and a different one gets a fresh id.
    async fn move_rows(&self, rows: Vec<InboxRow>) -> Result<()> {
        let nums: Vec<i64> = rows.iter().map(|row| row.num).collect();
        let all: Vec<NewEvent> = rows.into_iter().map(|row| self.complete(row.event)).collect();

        let mut request = Request { events: Vec::new(), patient: true };
        for (index, first) in firsts(&all).into_iter().enumerate() {
            if first == index {
                request.events.push(all[index].clone());
            } else if !all[first].event.same_content(&all[index].event) {
                request.events.push(renamed(&all[index]));
            }
        }
        while let Some(Answer::Conflict(index)) = self.accept(&[&request], &nums).await?.pop() {
            request.events[index] = renamed(&request.events[index]);
        }
        Ok(())
    }

    fn complete(&self, mut event: Event) -> NewEvent {
        if event.source.is_empty() {
            event.source.clone_from(&self.source);
        }
        if !is_traceparent(&event.traceparent) {
            event.traceparent.clear();
        }
        NewEvent { event: Arc::new(event), chosen: true }
    }

    /// Raises the floor to an earlier mark once its writers have ended, and returns the next mark.
    ///
    /// A writer locks the table before it draws a number. So when those that held the lock are
    /// gone, no row up to the mark can still appear.
    pub async fn raise_inbox_floor(&self, earlier: Option<InboxMark>) -> Result<Option<InboxMark>> {
        // A prepared transaction has no process, and may not keep its name.
        let query = sqlx::query(
            "SELECT last_value AS num, ARRAY(
                        SELECT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END FROM pg_locks
                        WHERE relation = 'hooklane.inbox'::regclass AND mode = 'RowExclusiveLock'
                          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                          AND s.is_called
                    ) AS writers
             FROM hooklane.inbox_num_seq s, hooklane.meta WHERE is_called AND last_value > inbox_floor",
        );
        let now: Option<InboxMark> = self.upkeep.optional(query).await?;
        let (Some(earlier), Some(current)) = (earlier, &now) else { return Ok(now) };
        if current
            .writers
            .iter()
            .any(|writer| writer == "prepared" || earlier.writers.contains(writer))
        {
            return Ok(Some(earlier));
        }
        let query = sqlx::query(
            "UPDATE hooklane.meta SET inbox_floor = greatest(inbox_floor, least($1,
                 (SELECT min(num) - 1 FROM hooklane.inbox WHERE num > inbox_floor)))",
        );
        self.upkeep.run(query.bind(earlier.num)).await?;
        Ok(now)
    }
}

fn renamed(new: &NewEvent) -> NewEvent {
    let event = Event { id: hooklane::new_id("msg"), ..Event::clone(&new.event) };
    tracing::warn!(
        owner = ?event.owner, taken_id = new.event.id, new_id = event.id,
        "two transactions emitted different events under one id; the later has a new id"
    );
    NewEvent { event: Arc::new(event), chosen: false }
}
