//! Joins concurrent emits into shared commits.
//!
//! A commit takes what has queued up while the last one ran. There is no timer, so a lone event
//! waits for nothing.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::{
    Result, Store, StoreError,
    accept::{Answer, NewEvent, Receipt, Request, TOO_MANY_DELIVERIES, firsts},
};

/// Requests beyond this many are refused.
pub const QUEUED_REQUESTS: usize = 10_000;
/// So are those beyond this much. The API lets in less, but a request stays here after its caller
/// has given up, for as long as the commit before it takes.
pub const QUEUED_BYTES: usize = 96 << 20;
const EVENTS_PER_COMMIT: usize = 2_000;
const BYTES_PER_COMMIT: usize = 4 << 20;
const DEADLINE: Duration = Duration::from_secs(9);

pub struct Submission {
    request: Request,
    reply: oneshot::Sender<Result<Answer>>,
    _charge: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum EmitError {
    #[error("the event at index {0} has the id of one with other content")]
    Conflict(usize),
    #[error("the request makes too many deliveries")]
    TooManyDeliveries,
    #[error("too many emits are waiting")]
    Overloaded,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Store {
    /// Stores events in order, all or none, and returns once that is durable.
    pub async fn emit(&self, events: &[NewEvent]) -> Result<Vec<Receipt>, EmitError> {
        let firsts = firsts(events);
        let mut distinct = Vec::new();
        for (index, first) in firsts.iter().copied().enumerate() {
            if first == index {
                distinct.push(index);
            } else if !events[first].event.same_content(&events[index].event) {
                return Err(EmitError::Conflict(index));
            }
        }

        let late = || StoreError::Unavailable(format!("no commit in {} s", DEADLINE.as_secs()));
        let stored = tokio::time::timeout(DEADLINE, self.emit_distinct(events, &distinct));
        let mut stored = stored.await.map_err(|_| late())??.into_iter();

        let mut receipts: Vec<Receipt> = Vec::with_capacity(events.len());
        for first in firsts {
            let repeat = receipts.get(first).map(|first| Receipt { duplicate: true, ..*first });
            receipts.extend(repeat.or_else(|| stored.next()));
        }
        Ok(receipts)
    }

    async fn emit_distinct(
        &self,
        events: &[NewEvent],
        distinct: &[usize],
    ) -> Result<Vec<Receipt>, EmitError> {
        let mut patient = false;
        loop {
            let request = Request {
                events: distinct.iter().map(|index| events[*index].clone()).collect(),
                patient,
            };
            let (reply, answer) = oneshot::channel();
            let bytes = u32::try_from(request.bytes()).unwrap_or(u32::MAX);
            let charge = self.queued_bytes.clone().try_acquire_many_owned(bytes);
            let submission =
                Submission { request, reply, _charge: charge.map_err(|_| EmitError::Overloaded)? };
            self.submissions.try_send(submission).map_err(|_| EmitError::Overloaded)?;
            match answer.await.map_err(|_| EmitError::Overloaded)? {
                Ok(Answer::Stored(receipts)) => return Ok(receipts),
                Ok(Answer::Conflict(indexes)) => {
                    return Err(EmitError::Conflict(distinct[indexes[0]]));
                }
                Ok(Answer::BehindInbox) => {
                    let owners: HashSet<&str> =
                        events.iter().map(|new| &*new.event.owner).collect();
                    try_join_all(owners.into_iter().map(|owner| self.drain_inbox(owner))).await?;
                }
                Err(StoreError::Refused { code, .. }) if code == TOO_MANY_DELIVERIES => {
                    return Err(EmitError::TooManyDeliveries);
                }
                Err(error) => return Err(error.into()),
            }
            patient = true;
        }
    }

    pub(super) async fn accept_submissions(
        self: Arc<Self>,
        mut submitted: mpsc::Receiver<Submission>,
    ) {
        let mut waiting = Vec::new();
        loop {
            if waiting.is_empty() && submitted.recv_many(&mut waiting, EVENTS_PER_COMMIT).await == 0
            {
                return;
            }
            while waiting.len() < EVENTS_PER_COMMIT
                && let Ok(submission) = submitted.try_recv()
            {
                waiting.push(submission);
            }
            self.commit(next_batch(&mut waiting)).await;
        }
    }

    async fn commit(&self, batch: Vec<Submission>) {
        let mut parts = vec![batch];
        while let Some(mut part) = parts.pop() {
            if part.is_empty() {
                continue;
            }
            let requests: Vec<&Request> = part.iter().map(|it| &it.request).collect();
            match self.accept(&requests, &[]).await {
                Ok(answers) => {
                    part.into_iter()
                        .zip(answers)
                        .for_each(|(it, answer)| drop(it.reply.send(Ok(answer))));
                }
                // One request's fault must not fail those that share its commit.
                Err(StoreError::Refused { .. }) if part.len() > 1 => {
                    let second = part.split_off(part.len() / 2);
                    parts.extend([second, part]);
                }
                Err(error) => {
                    part.into_iter().for_each(|it| drop(it.reply.send(Err(error.clone()))))
                }
            }
        }
    }
}

/// Takes the oldest requests that fit one commit. One that repeats another's id waits for the next.
fn next_batch(waiting: &mut Vec<Submission>) -> Vec<Submission> {
    waiting.retain(|submission| !submission.reply.is_closed());
    let (mut events, mut bytes, mut ids) = (0, 0, HashSet::new());
    let fits = |submission: &mut Submission| {
        let new = &submission.request.events;
        if events >= EVENTS_PER_COMMIT || bytes >= BYTES_PER_COMMIT {
            return false;
        }
        let chosen: Vec<_> = new.iter().filter_map(NewEvent::chosen_id).collect();
        if chosen.iter().any(|id| ids.contains(id)) {
            return false;
        }
        ids.extend(chosen);
        events += new.len();
        bytes += submission.request.bytes();
        true
    };
    waiting.extract_if(.., fits).collect()
}
