//! What each party saw. Times are microseconds on one clock.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
    time::Instant,
};

pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Accepted {
        at: u64,
    },
    /// The call failed in a way that leaves it open.
    Unknown,
    RolledBack,
}

#[derive(Debug, Clone)]
pub struct Emit {
    pub id: String,
    pub owner: usize,
    pub key: Option<u8>,
    pub by_sql: bool,
    pub called: u64,
    /// Its call, and its place among that call's events.
    pub batch: (u64, usize),
    pub fate: Fate,
}

#[derive(Debug, Clone, Copy)]
pub struct Endpoint {
    pub owner: usize,
    pub keyed: bool,
}

#[derive(Debug, Clone)]
pub struct Arrival {
    pub endpoint: usize,
    pub id: String,
    /// A hash of the body.
    pub body: u64,
    /// The signature is right, and the data is what was emitted under this id.
    pub genuine: bool,
    pub accepted: bool,
    pub at: u64,
}

#[derive(Debug, Clone)]
pub struct Logged {
    pub id: String,
    pub endpoint: usize,
    pub event_id: String,
    pub success: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Restart,
    Freeze,
    Stall,
    Crash,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Kill, Self::Restart, Self::Freeze, Self::Stall, Self::Crash];
}

#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub kind: Kind,
    /// Its effect was observed.
    pub fired: bool,
    pub ended: u64,
}

#[derive(Default, Clone)]
pub struct History {
    pub endpoints: Vec<Endpoint>,
    pub emits: Vec<Emit>,
    /// In the order of their arrival.
    pub arrivals: Vec<Arrival>,
    /// The attempt log at the end, oldest first.
    pub log: Vec<Logged>,
    /// The ids of the attempts that each watcher got.
    pub watches: Vec<Vec<String>>,
    pub faults: Vec<Fault>,
}

impl History {
    pub fn accepted(&self) -> impl Iterator<Item = &Emit> {
        self.emits.iter().filter(|emit| matches!(emit.fate, Fate::Accepted { .. }))
    }

    pub fn summary(&self) -> String {
        let mut faults = BTreeMap::new();
        self.faults.iter().for_each(|fault| *faults.entry(fault.kind).or_insert(0) += 1);
        let successes = self.arrivals.iter().filter(|it| it.accepted);
        let delivered =
            successes.clone().map(|it| (it.endpoint, &it.id)).collect::<HashSet<_>>().len();
        format!(
            "{} faults {faults:?}; {} events accepted ({} by SQL), {} in doubt; {} requests, {delivered} deliveries, \
             {} repeats after a 2xx; {} attempts seen by each of {} watchers",
            self.faults.len(),
            self.accepted().count(),
            self.accepted().filter(|it| it.by_sql).count(),
            self.emits.iter().filter(|it| it.fate == Fate::Unknown).count(),
            self.arrivals.len(),
            successes.count() - delivered,
            self.log.len(),
            self.watches.len(),
        )
    }
}
