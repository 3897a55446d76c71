//! One commit of events, from one request or many.

use std::{collections::HashMap, sync::Arc};

use super::{Result, Store, StoreError, column};
use crate::model::event::{DELIVERIES_PER_REQUEST, Event};

/// Raised by `hooklane.accept`.
pub const TOO_MANY_DELIVERIES: &str = "HL001";
pub const INBOX_ROWS_TAKEN: &str = "HL002";

#[derive(Clone)]
pub struct NewEvent {
    pub event: Arc<Event>,
    /// The id is the caller's, and so may be stored already.
    pub chosen: bool,
}

impl NewEvent {
    /// Its owner and id, if another event may have them too.
    pub fn chosen_id(&self) -> Option<(String, String)> {
        self.chosen.then(|| (self.event.owner.clone(), self.event.id.clone()))
    }
}

/// Events that are stored all or none. No two share owner and id.
pub struct Request {
    pub events: Vec<NewEvent>,
    /// What was in the inbox when the request arrived has been drained.
    pub patient: bool,
}

impl Request {
    /// About what its events take in memory.
    pub fn bytes(&self) -> usize {
        self.events.iter().map(|new| new.event.data.len() + size_of::<Event>()).sum()
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Receipt {
    pub delivery_count: i32,
    pub duplicate: bool,
}

pub enum Answer {
    Stored(Vec<Receipt>),
    /// The events at these indexes have the ids of others with other content.
    Conflict(Vec<usize>),
    BehindInbox,
}

/// The news of a commit, for the dispatcher.
pub struct Committed {
    /// The queue counter before and after.
    pub previous: i64,
    pub top: i64,
    /// Those to enabled endpoints, in order.
    pub deliveries: Vec<Queued>,
}

pub struct Queued {
    pub endpoint: i64,
    pub version: i64,
    pub seq: i64,
    pub event_seq: i64,
    pub event: Arc<Event>,
}

#[derive(sqlx::FromRow)]
struct Accepted {
    verdicts: Vec<i16>,
    earlier_counts: Option<Vec<i32>>,
    previous: Option<i64>,
    base: Option<i64>,
    queued_events: Option<Vec<i32>>,
    queued_endpoints: Option<Vec<i64>>,
    queued_versions: Option<Vec<Option<i64>>>,
}

/// For each event, the index of the first with its owner and id.
pub fn firsts(events: &[NewEvent]) -> Vec<usize> {
    let mut seen = HashMap::new();
    let ids = events.iter().map(NewEvent::chosen_id).enumerate();
    ids.map(|(index, id)| id.map_or(index, |id| *seen.entry(id).or_insert(index))).collect()
}

impl Store {
    /// Answers each request. `drained` are the inbox rows that the events replace.
    pub(super) async fn accept(
        &self,
        requests: &[&Request],
        drained: &[i64],
    ) -> Result<Vec<Answer>> {
        let numbered = (0..).zip(requests).flat_map(|(number, request): (i32, _)| {
            request.events.iter().map(move |new| (number, request.patient, new.chosen, &new.event))
        });
        let all: Vec<_> = numbered.collect();
        let query = sqlx::query(
            "CALL hooklane.accept($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,
                                  NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
        )
        .bind(column(&all, |(number, ..)| *number))
        .bind(column(&all, |(.., event)| &event.owner))
        .bind(column(&all, |(.., event)| &event.id))
        .bind(column(&all, |(.., event)| &event.r#type))
        .bind(column(&all, |(.., event)| &event.subject))
        .bind(column(&all, |(.., event)| &event.source))
        .bind(column(&all, |(.., event)| &event.ordering_key))
        .bind(column(&all, |(.., event)| &event.traceparent))
        .bind(column(&all, |(.., event)| event.time))
        .bind(column(&all, |(.., event)| &event.data))
        .bind(column(&all, |(_, _, chosen, _)| *chosen))
        .bind(column(&all, |(_, patient, ..)| *patient))
        .bind(drained)
        .bind(DELIVERIES_PER_REQUEST as i32);
        let accepted: Accepted = self.intake.one(query).await?;

        let earlier = accepted.earlier_counts.into_iter().flatten().chain(std::iter::repeat(0));
        let receipt = |(verdict, delivery_count): (&i16, _)| Receipt {
            delivery_count,
            duplicate: *verdict == 1,
        };
        let mut receipts: Vec<Receipt> =
            accepted.verdicts.iter().zip(earlier).map(receipt).collect();

        if let (Some(previous), Some(base)) = (accepted.previous, accepted.base) {
            let events = accepted.queued_events.unwrap_or_default();
            let top = base + (all.len() + events.len()) as i64;
            let mut committed = Committed { previous, top, deliveries: Vec::new() };
            let targets = accepted.queued_endpoints.into_iter().flatten();
            let targets = targets.zip(accepted.queued_versions.into_iter().flatten());
            for ((number, (endpoint, version)), queued) in events.into_iter().zip(targets).zip(1..)
            {
                let index = number as usize - 1;
                let (receipt, (.., event)) =
                    receipts.get_mut(index).zip(all.get(index)).ok_or_else(garbled)?;
                receipt.delivery_count += 1;
                if let Some(version) = version {
                    let (seq, event) = (base + i64::from(number) + queued, Arc::clone(event));
                    let event_seq = seq - i64::from(receipt.delivery_count);
                    committed.deliveries.push(Queued { endpoint, version, seq, event_seq, event });
                }
            }
            let _ = self.commits.try_send(committed);
        }

        let mut results = accepted.verdicts.into_iter().zip(receipts);
        let answer = |request: &&Request| {
            let (verdicts, receipts): (Vec<_>, _) =
                results.by_ref().take(request.events.len()).unzip();
            let conflicts: Vec<usize> =
                (0..verdicts.len()).filter(|index| verdicts[*index] == 2).collect();
            match conflicts.is_empty() {
                _ if verdicts.contains(&3) => Answer::BehindInbox,
                false => Answer::Conflict(conflicts),
                true => Answer::Stored(receipts),
            }
        };
        Ok(requests.iter().map(answer).collect())
    }
}

fn garbled() -> StoreError {
    StoreError::Unreadable("the database queued an event that it was not given".into())
}
