//! Moves events that were emitted in SQL from the inbox to the queue.
//!
//! Rows are numbered when `hooklane.emit` is called. If one transaction committed before another
//! emitted, its rows have the lower numbers and any snapshot that shows the second shows the first.
//! So taking the lowest visible rows, again and again, keeps the promised order.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use tokio::sync::{mpsc, oneshot};

use super::{
    Result, Store, StoreError,
    accept::{Answer, INBOX_ROWS_TAKEN, NewEvent, Request, TOO_MANY_DELIVERIES, firsts},
};
use crate::model::event::{EVENTS_PER_REQUEST, Event, is_traceparent};

/// One owner, and whom to tell once its rows are drained. None asks for all rows, and waits for none.
pub type Waiter = Option<(String, oneshot::Sender<Result<()>>)>;

/// The rows of one owner, or with `""` of all, up to `top`.
struct Job {
    owner: String,
    top: i64,
    replies: Vec<oneshot::Sender<Result<()>>>,
}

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
    /// A crash or a failover can set the numbers back, so a mark does not outlive its connection.
    #[sqlx(skip)]
    generation: u64,
}

impl Store {
    /// Returns once all that was committed for an owner before the call is in the queue.
    pub async fn drain_inbox(&self, owner: &str) -> Result<()> {
        let stopped = || StoreError::Unavailable("the server is stopping".into());
        let (reply, drained) = oneshot::channel();
        self.drains.send(Some((owner.into(), reply))).await.map_err(|_| stopped())?;
        drained.await.map_err(|_| stopped())?
    }

    /// Starts a drain, unless one is about to start.
    pub fn request_drain(&self) {
        if self.drains.capacity() == self.drains.max_capacity() {
            let _ = self.drains.try_send(None);
        }
    }

    /// Jobs take turns, a batch each, so that no caller waits for another owner's million rows.
    pub(super) async fn drain_on_request(self: Arc<Self>, mut requests: mpsc::Receiver<Waiter>) {
        let (mut jobs, mut limit) = (VecDeque::new(), EVENTS_PER_REQUEST);
        loop {
            let mut waiters = Vec::new();
            if (jobs.is_empty() || !requests.is_empty())
                && requests.recv_many(&mut waiters, usize::MAX).await == 0
            {
                return;
            }
            self.add_jobs(waiters, &mut jobs).await;
            let Some(mut job) = jobs.pop_front() else { continue };
            let result = self.drain_batch(&job, limit).await;
            // A batch that makes too many deliveries, or takes too long, may pass as a smaller one.
            limit = if result.is_ok() { limit * 2 } else { limit / 8 }.clamp(1, EVENTS_PER_REQUEST);
            job.replies.retain(|reply| !reply.is_closed());
            match result {
                _ if job.replies.is_empty() && !job.owner.is_empty() => {}
                Ok(false) => jobs.push_back(job),
                Err(StoreError::Refused { code, .. })
                    if [INBOX_ROWS_TAKEN, TOO_MANY_DELIVERIES].contains(&&*code) =>
                {
                    jobs.push_back(job);
                }
                result => job.finish(&result.map(drop)),
            }
        }
    }

    async fn add_jobs(&self, waiters: Vec<Waiter>, jobs: &mut VecDeque<Job>) {
        let mut new: HashMap<String, Vec<_>> = HashMap::new();
        for waiter in waiters {
            match waiter {
                Some((owner, reply)) => new.entry(owner).or_default().push(reply),
                None if jobs.iter().any(|job| job.owner.is_empty()) => {}
                None => drop(new.insert(String::new(), Vec::new())),
            }
        }
        if new.is_empty() {
            return;
        }
        let newest = "SELECT max(num) FROM hooklane.inbox WHERE num > (SELECT inbox_floor FROM hooklane.meta)";
        let top = self.intake.value::<Option<i64>>(sqlx::query(newest)).await;
        for (owner, replies) in new {
            match &top {
                Ok(Some(top)) => jobs.push_back(Job { owner, top: *top, replies }),
                top => Job { owner, top: 0, replies }.finish(&top.clone().map(drop)),
            }
        }
    }

    /// True if nothing is left of the job.
    async fn drain_batch(&self, job: &Job, limit: usize) -> Result<bool> {
        let query = sqlx::query(
            "SELECT * FROM (
                 SELECT *, sum(octet_length(data)) OVER (ORDER BY num) - octet_length(data) AS bytes_before FROM (
                     (SELECT * FROM hooklane.inbox
                      WHERE $1 = '' AND num > (SELECT inbox_floor FROM hooklane.meta) AND num <= $2 ORDER BY num LIMIT $3)
                     UNION ALL
                     (SELECT * FROM hooklane.inbox
                      WHERE owner = ANY (ARRAY[$1]) AND num > (SELECT inbox_floor FROM hooklane.meta) AND num <= $2
                      ORDER BY owner, num LIMIT $3)
                 ) oldest
             ) sized WHERE bytes_before < 4194304 ORDER BY num",
        );
        let rows: Vec<InboxRow> =
            self.intake.all(query.bind(&job.owner).bind(job.top).bind(limit as i64)).await?;
        let Some(last) = rows.last().map(|row| row.num) else { return Ok(true) };
        self.move_rows(rows).await.map(|()| last == job.top)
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
        while let Some(Answer::Conflict(indexes)) = self.accept(&[&request], &nums).await?.pop() {
            for index in indexes {
                request.events[index] = renamed(&request.events[index]);
            }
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
        let generation = self.upkeep.generation();
        let now = self.upkeep.optional(query).await?.map(|mark| InboxMark { generation, ..mark });
        let earlier = earlier.filter(|mark| mark.generation == self.upkeep.generation());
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

impl Job {
    fn finish(self, result: &Result<()>) {
        if let Err(error @ (StoreError::Refused { .. } | StoreError::Unreadable(_))) = result {
            tracing::error!(%error, "cannot drain the inbox");
        }
        self.replies.into_iter().for_each(|reply| drop(reply.send(result.clone())));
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
