//! Joins the reads of many lanes into one job.

use std::{collections::VecDeque, sync::Arc};

use super::{clock, insist};
use crate::{
    model::{
        event::Event,
        lane::{Load, Range, Read, Waiting},
    },
    store::{Opened, Scanned, Store},
};

// A job is kept short, since the next lane's read waits for it.
const ROWS_PER_JOB: usize = 5_000;
const BYTES_PER_JOB: usize = 4 << 20;
/// An endpoint with all its settings weighs as much as this many deliveries.
const ROWS_PER_OPEN: usize = 10;
const CROWD: usize = 24;

pub enum Answer {
    /// None if the endpoint is gone.
    Opened(Option<Box<Opened>>),
    Found {
        scans: Vec<(Range, Vec<Waiting>)>,
        load: Option<Loaded>,
    },
}

/// Events by the delivery that they were asked for.
pub struct Loaded {
    /// None if the endpoint is gone.
    pub version: Option<i64>,
    pub events: Vec<(i64, Arc<Event>)>,
}

/// The reads that lanes have asked for: at most one for each.
///
/// When thousands of lanes wake at once, their reads go a few to a job. That spreads out their
/// connecting too, and a lane that wakes by itself never stands behind them all.
#[derive(Default)]
pub struct Reads {
    prompt: VecDeque<(i64, Read)>,
    crowd: VecDeque<(i64, Read)>,
}

impl Reads {
    pub fn is_empty(&self) -> bool {
        self.prompt.is_empty() && self.crowd.is_empty()
    }

    /// Whether a lane that wakes now is one of a crowd.
    pub fn is_crowded(&self) -> bool {
        self.prompt.len() >= CROWD
    }

    pub fn push(&mut self, endpoint: i64, read: Read, in_crowd: bool) {
        if in_crowd { &mut self.crowd } else { &mut self.prompt }.push_back((endpoint, read));
    }

    pub fn next_batch(&mut self) -> Vec<(i64, Read)> {
        let (mut rows, mut bytes, mut batch) = (0, 0, Vec::new());
        for (queue, most) in [(&mut self.prompt, usize::MAX), (&mut self.crowd, CROWD)] {
            let first = batch.len();
            while (batch.len() == first
                || (batch.len() - first < most && rows < ROWS_PER_JOB && bytes < BYTES_PER_JOB))
                && let Some((endpoint, read)) = queue.pop_front()
            {
                rows += usize::from(read.open) * ROWS_PER_OPEN + read.loads.len();
                rows += read.scans.iter().map(|range| range.limit).sum::<usize>();
                bytes += read.loads.iter().map(|load| load.size).sum::<usize>();
                batch.push((endpoint, read));
            }
        }
        batch
    }
}

pub async fn answer(store: &Store, server: i64, batch: Vec<(i64, Read)>) -> Vec<(i64, Answer)> {
    let (mut opens, mut ranges, mut events, mut loading) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (endpoint, read) in &batch {
        opens.extend(read.open.then_some(*endpoint));
        ranges.extend(read.scans.iter().map(|range| (*endpoint, range)));
        events.extend(read.loads.iter().map(|load| load.event));
        loading.extend(read.loads.first().map(|_| *endpoint));
    }
    let mut opened = insist(|| store.open_lanes(server, &opens)).await;
    let mut scanned = insist(|| store.scan_lanes(&ranges)).await.into_iter();
    let events = insist(|| store.load_events(&events)).await;
    // Last, since a version that is still current is what lets requests start.
    let versions = insist(|| store.versions(&loading)).await;

    let answer = |(endpoint, read): (i64, Read)| {
        if read.open {
            return (endpoint, Answer::Opened(opened.remove(&endpoint).map(Box::new)));
        }
        let found = scanned.by_ref().map(|rows| rows.into_iter().map(waiting).collect());
        let event = |load: &Load| Some((load.delivery, events.get(&load.event)?.clone()));
        let load = (!read.loads.is_empty()).then(|| Loaded {
            version: versions.get(&endpoint).copied(),
            events: read.loads.iter().filter_map(event).collect(),
        });
        (endpoint, Answer::Found { scans: read.scans.into_iter().zip(found).collect(), load })
    };
    batch.into_iter().map(answer).collect()
}

fn waiting(row: Scanned) -> Waiting {
    Waiting {
        attempts: row.attempt_count,
        failures: row.failures.cast_unsigned(),
        excused: row.excused,
        due: row.next_attempt_at.map(clock::to_instant),
        ..Waiting::new(row.seq, row.event_seq, &row.ordering_key, row.size as usize)
    }
}
