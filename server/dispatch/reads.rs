//! Joins the reads of many lanes into one job.

use std::collections::VecDeque;

use super::{clock, insist};
use crate::{
    model::lane::{Range, Read, Waiting},
    store::{Loaded, Opened, Scanned, Store},
};

// A job is kept short, since the next lane's read waits for it.
const ROWS_PER_JOB: usize = 5_000;
const BYTES_PER_JOB: usize = 4 << 20;
/// An endpoint with all its settings weighs as much as this many deliveries.
const ROWS_PER_OPEN: usize = 10;

pub enum Answer {
    /// None if the endpoint is gone.
    Opened(Option<Box<Opened>>),
    /// The load is None if none was asked for.
    Found { scans: Vec<(Range, Vec<Waiting>)>, load: Option<Loaded> },
}

pub fn next_batch(queue: &mut VecDeque<(i64, Read)>) -> Vec<(i64, Read)> {
    let (mut rows, mut bytes, mut batch) = (0, 0, Vec::new());
    while rows < ROWS_PER_JOB
        && bytes < BYTES_PER_JOB
        && let Some((endpoint, read)) = queue.pop_front()
    {
        rows += usize::from(read.open) * ROWS_PER_OPEN + read.loads.len();
        rows += read.scans.iter().map(|range| range.limit).sum::<usize>();
        bytes += read.loads.iter().map(|(_, size)| size).sum::<usize>();
        batch.push((endpoint, read));
    }
    batch
}

pub async fn answer(store: &Store, server: i64, batch: Vec<(i64, Read)>) -> Vec<(i64, Answer)> {
    let (mut opens, mut ranges, mut loads) = (Vec::new(), Vec::new(), Vec::new());
    for (endpoint, read) in &batch {
        opens.extend(read.open.then_some(*endpoint));
        ranges.extend(read.scans.iter().map(|range| (*endpoint, range)));
        loads.extend(read.loads.iter().map(|(seq, _)| (*endpoint, *seq)));
    }
    let mut opened = insist(|| store.open_lanes(server, &opens)).await;
    let mut scanned = insist(|| store.scan_lanes(&ranges)).await.into_iter();
    // Last, since the version that it returns is what lets requests start.
    let mut loaded = insist(|| store.load_events(&loads)).await;

    let answer = |(endpoint, read): (i64, Read)| {
        if read.open {
            return (endpoint, Answer::Opened(opened.remove(&endpoint).map(Box::new)));
        }
        let found = scanned.by_ref().map(|rows| rows.into_iter().map(waiting).collect());
        let load = (!read.loads.is_empty()).then(|| loaded.remove(&endpoint).unwrap_or_default());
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
        ..Waiting::new(row.seq, &row.ordering_key, row.size as usize)
    }
}
