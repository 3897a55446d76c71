//! Moves events that were emitted in SQL from the inbox to the queue.
//!
//! Rows are numbered when `hooklane.emit` is called. If one transaction committed before another
//! emitted, its rows have the lower numbers and any snapshot that shows the second shows the first.
//! So taking an owner's lowest visible rows, again and again, keeps the promised order.
//!
//! Owners take turns: each commit moves a few rows of each.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use chrono::{SubsecRound, Utc};
use tokio::sync::mpsc;

use super::{
    NewEvent, Reply, Result, Store, ask,
    commits::{BYTES_PER_COMMIT, ROWS_PER_COMMIT},
    emit::firsts,
    statement::Statement,
};
use crate::model::event::{Event, SYSTEM_OWNER, is_traceparent};

const EVENTS_AT_ONCE: usize = 500;
/// With this many owners on the rota, no more are looked for.
const OWNERS_ON_THE_ROTA: usize = 5_000;

/// The owners of the newest rows, and of a window that moves through all of them. So an owner is found
/// soon, wherever its rows lie among another's million.
static FIND_OWNERS: Statement = Statement::new(
    "WITH inside AS MATERIALIZED (
         SELECT num, owner FROM hooklane.inbox WHERE num > greatest($1, routines.inbox_floor()) ORDER BY num LIMIT 2000
     )
     SELECT ARRAY(SELECT owner FROM inside
                  UNION (SELECT owner FROM hooklane.inbox WHERE num > routines.inbox_floor() AND (SELECT $1 > 0 OR count(*) = 2000 FROM inside)
                         ORDER BY num DESC LIMIT 200)),
            (SELECT CASE count(*) WHEN 2000 THEN max(num) ELSE 0 END FROM inside)",
);
static NEWEST: Statement = Statement::new(
    "SELECT coalesce(max(num), 0) FROM hooklane.inbox WHERE num > routines.inbox_floor()",
);
/// Each owner's oldest rows, turn by turn. Those past the budget of bytes come without their data.
/// Only the rows' addresses and sizes are sorted.
static OLDEST: Statement = Statement::new(
    "SELECT num, time, owner, id, type, subject, source, ordering_key, traceparent,
            CASE WHEN bytes_before < $3 THEN data ELSE '' END AS data
     FROM (
         SELECT address, turn, place, sum(size) OVER (ORDER BY turn, place ROWS UNBOUNDED PRECEDING) - size AS bytes_before
         FROM unnest($1::text[]) WITH ORDINALITY o(name, place), LATERAL (
             SELECT address, size, row_number() OVER (ORDER BY owner, num) AS turn
             FROM routines.inbox_of(name, (SELECT routines.inbox_floor()), $2)
         ) oldest
     ) sized, LATERAL (SELECT * FROM hooklane.inbox WHERE ctid = address LIMIT 1) whole ORDER BY turn, place",
);
static MARK: Statement =
    Statement::new("SELECT num, incarnation FROM routines.mark_inbox() WHERE num IS NOT NULL");
static RAISE_FLOOR: Statement = Statement::new("SELECT routines.raise_inbox_floor($1, $2)");

pub enum Wish {
    /// Look for rows, whoever's they are.
    Look,
    /// Tell me when this owner's rows have been moved.
    Drain(String, Reply<()>),
}

/// The owners that have rows, in the order of their turns.
#[derive(Default)]
struct Rota {
    turns: VecDeque<String>,
    /// For each of them: who waits, and up to which row.
    waiters: HashMap<String, Vec<(i64, Reply<()>)>>,
    /// Where the window of [`FIND_OWNERS`] goes on.
    window: i64,
}

struct Turn {
    /// The lowest number that may be left of the owner's rows.
    lowest_left: Option<i64>,
    was_passed_over: bool,
}

#[derive(sqlx::FromRow)]
struct InboxRow {
    num: i64,
    #[sqlx(flatten)]
    event: Event,
}

impl Rota {
    fn join(&mut self, owner: String) -> &mut Vec<(i64, Reply<()>)> {
        self.waiters.entry(owner).or_insert_with_key(|owner| {
            self.turns.push_front(owner.clone());
            Vec::new()
        })
    }

    /// One whose first row did not fit the commit goes first in the next.
    fn end_turn(&mut self, owner: String, turn: Result<Turn>) {
        let was_passed_over = turn.as_ref().is_ok_and(|it| it.was_passed_over);
        let next = turn.map(|it| it.lowest_left);
        let mut waiters = self.waiters.remove(&owner).unwrap_or_default();
        let lowest_left = next.clone().ok().flatten().unwrap_or(i64::MAX);
        let done = waiters.extract_if(.., |(top, reply)| *top < lowest_left || reply.is_closed());
        done.for_each(|(_, reply)| drop(reply.send(next.clone().map(drop))));
        if let Ok(Some(_)) = next {
            match was_passed_over {
                true => self.turns.push_front(owner.clone()),
                false => self.turns.push_back(owner.clone()),
            }
            self.waiters.insert(owner, waiters);
        }
    }
}

impl Store {
    /// Returns once all that was committed for an owner before the call is in the queue.
    pub async fn drain_inbox(&self, owner: &str) -> Result<()> {
        ask(&self.drains, |reply| Wish::Drain(owner.into(), reply)).await
    }

    /// Starts a drain, unless one is about to start.
    pub fn request_drain(&self) {
        if self.drains.capacity() == self.drains.max_capacity() {
            let _ = self.drains.try_send(Wish::Look);
        }
    }

    /// See `routines/inbox.sql`.
    pub async fn raise_inbox_floor(&self) -> Result<()> {
        match self.upkeep.optional::<(i64, i64)>(MARK.query()).await? {
            Some((num, incarnation)) => {
                self.upkeep.run(RAISE_FLOOR.query().bind(num).bind(incarnation)).await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn drain_on_request(self: Arc<Self>, mut wished: mpsc::Receiver<Wish>) {
        let mut rota = Rota::default();
        loop {
            let mut wishes = Vec::new();
            if (rota.turns.is_empty() || !wished.is_empty())
                && wished.recv_many(&mut wishes, usize::MAX).await == 0
            {
                return;
            }
            self.fill_rota(wishes, &mut rota).await;
            let count = rota.turns.len().min(EVENTS_AT_ONCE);
            let mut groups = vec![rota.turns.drain(..count).collect::<Vec<_>>()];
            while let Some(mut owners) = groups.pop().filter(|owners| !owners.is_empty()) {
                match self.drain_once(&owners).await {
                    Ok(turns) => {
                        // Those that go to the front keep their order if the last goes there first.
                        let (first, last): (Vec<_>, Vec<_>) =
                            owners.into_iter().zip(turns).partition(|(_, it)| it.was_passed_over);
                        for (owner, turn) in first.into_iter().rev().chain(last) {
                            rota.end_turn(owner, Ok(turn));
                        }
                    }
                    // One owner's row must not stop the others'.
                    Err(error) if !error.is_transient() && owners.len() > 1 => {
                        let second = owners.split_off(owners.len() / 2);
                        groups.extend([second, owners]);
                    }
                    Err(error) => {
                        if !error.is_transient() {
                            tracing::error!(%error, owner = ?owners[0], "cannot drain the inbox");
                        }
                        owners.into_iter().for_each(|it| rota.end_turn(it, Err(error.clone())));
                    }
                }
            }
        }
    }

    async fn fill_rota(&self, wishes: Vec<Wish>, rota: &mut Rota) {
        let (mut look, mut newest) = (false, None);
        for wish in wishes {
            let Wish::Drain(owner, reply) = wish else {
                look = rota.turns.len() < OWNERS_ON_THE_ROTA;
                continue;
            };
            if newest.is_none() {
                newest = Some(self.intake.value::<i64>(NEWEST.query()).await);
            }
            match newest.clone().unwrap_or(Ok(0)) {
                Ok(top @ 1..) => rota.join(owner).push((top, reply)),
                result => drop(reply.send(result.map(drop))),
            }
        }
        // If this fails, the next poll asks again.
        if look
            && let Ok((owners, window)) =
                self.intake.one(FIND_OWNERS.query().bind(rota.window)).await
        {
            rota.window = window;
            Vec::<String>::into_iter(owners).for_each(|owner| _ = rota.join(owner));
        }
    }

    async fn drain_once(&self, owners: &[String]) -> Result<Vec<Turn>> {
        let share = EVENTS_AT_ONCE / owners.len();
        let query =
            OLDEST.query().bind(owners).bind(share as i64).bind(BYTES_PER_COMMIT as i64 / 2);
        let rows: Vec<InboxRow> = self.intake.all(query).await?;
        let (nums, events): (Vec<i64>, Vec<NewEvent>) =
            rows.into_iter().map(|row| (row.num, self.complete(row.event))).unzip();
        let with_data = events.iter().take_while(|new| !new.event.data.is_empty()).count();
        let moved = self.move_rows(&nums, &events[..with_data]).await?;

        let mut by_owner: HashMap<&str, Vec<usize>> = HashMap::new();
        events
            .iter()
            .enumerate()
            .for_each(|(at, new)| by_owner.entry(&new.event.owner).or_default().push(at));
        let turn = |owner: &String| {
            let read = by_owner.get(&**owner).map_or(&[][..], Vec::as_slice);
            let left = read.iter().find(|at| **at >= moved).map(|at| nums[*at]);
            Turn {
                lowest_left: left.or(read.get(share - 1).map(|last| nums[*last] + 1)),
                was_passed_over: read.first().is_some_and(|at| *at >= moved),
            }
        };
        Ok(owners.iter().map(turn).collect())
    }

    /// Moves as many of the rows as fit one commit, and returns how many that was.
    ///
    /// Transactions that raced on one id meet here. Both were accepted, so identical events are
    /// merged, and a different one gets a fresh id.
    async fn move_rows(&self, nums: &[i64], events: &[NewEvent]) -> Result<usize> {
        // Subscriptions that are read from now on are newer than every one of the rows.
        let called_at = Instant::now();
        // For each row: None to keep its id, or else whether its content is that of the event with its id.
        let mut is_repeat: Vec<Option<bool>> = (firsts(events).into_iter().enumerate())
            .map(|(at, first)| {
                (first != at).then(|| events[first].event.same_content(&events[at].event))
            })
            .collect();
        // Which of two contents keeps the id depends on what is stored, so the second waits its turn.
        let mut count = is_repeat.iter().position(|it| *it == Some(false)).unwrap_or(events.len());
        while count > 0 {
            let of_row = |at: usize| match is_repeat[at] {
                None => vec![(at, events[at].clone())],
                Some(true) => Vec::new(),
                Some(false) => self.renamed(&events[at].event).map(|new| (at, new)).into(),
            };
            let (rows, new): (Vec<usize>, Vec<NewEvent>) = (0..count).flat_map(of_row).unzip();
            let emit =
                self.route(&new.iter().collect::<Vec<_>>(), called_at, ROWS_PER_COMMIT).await?;
            let emit = match rows.get(emit.events.len()) {
                Some(first_left_out @ 1..) => {
                    count = *first_left_out;
                    continue;
                }
                // The first row's own alert did not fit.
                Some(0) => {
                    count = 1;
                    self.route(&[&new[0], &new[1]], called_at, usize::MAX).await?
                }
                None => emit,
            };
            match self.accept(&[&emit], &nums[..count]).await?.err().and_then(|mut it| it.pop()) {
                None => {
                    let renamed =
                        rows.iter().zip(&new).filter(|(at, it)| **at < count && !it.chosen);
                    for (at, new) in renamed.step_by(2) {
                        tracing::warn!(
                            owner = ?new.event.owner, taken_id = events[*at].event.id, new_id = new.event.id,
                            "two transactions emitted different events under one id; the later has a new id"
                        );
                    }
                    break;
                }
                Some(obstacles) if obstacles.is_empty() => return Ok(0),
                Some(obstacles) => obstacles
                    .taken
                    .iter()
                    .for_each(|(at, same)| is_repeat[rows[*at]] = Some(same.is_some())),
            }
        }
        Ok(count)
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

    /// The event under a fresh id, and the alert that names both ids.
    fn renamed(&self, event: &Event) -> [NewEvent; 2] {
        let renamed = Event { id: hooklane::new_id("msg"), ..event.clone() };
        let data = serde_json::json!({ "owner": event.owner, "taken_id": event.id, "event_id": renamed.id });
        let alert = Event {
            owner: SYSTEM_OWNER.into(),
            id: hooklane::new_id("msg"),
            r#type: "event.renamed".into(),
            subject: event.owner.clone(),
            source: self.source.clone(),
            time: Utc::now().trunc_subsecs(6),
            data: data.to_string().into(),
            ..Event::default()
        };
        [renamed, alert].map(|event| NewEvent { event: Arc::new(event), chosen: false })
    }
}
