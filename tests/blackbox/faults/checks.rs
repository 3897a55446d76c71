//! One checker for each promise. Each returns what it finds wrong with a history.

use std::collections::{HashMap, HashSet};

use super::history::{Emit, Fate, History, Kind};

/// How long after a server is thawed the request that it had given up may still arrive.
const LATE_WINDOW: u64 = 2_000_000;

pub fn all(history: &History, least_events: usize) -> Vec<String> {
    let checkers = [
        nothing_is_lost,
        nothing_is_invented,
        nothing_goes_backwards,
        repeats_are_the_same,
        all_is_logged,
        no_watch_has_a_gap,
    ];
    checkers
        .iter()
        .flat_map(|check| check(history))
        .chain(the_run_counts(history, least_events))
        .collect()
}

fn emits_by_id(history: &History) -> HashMap<&str, &Emit> {
    history.emits.iter().map(|emit| (&*emit.id, emit)).collect()
}

fn delivered(history: &History) -> HashSet<(usize, &str)> {
    history.arrivals.iter().filter(|it| it.accepted).map(|it| (it.endpoint, &*it.id)).collect()
}

/// An emit in doubt may be missing, but then all of its call is, from every endpoint.
fn nothing_is_lost(history: &History) -> Vec<String> {
    let (delivered, emits) = (delivered(history), emits_by_id(history));
    let happened: HashSet<u64> =
        history.arrivals.iter().filter_map(|it| Some(emits.get(&*it.id)?.batch.0)).collect();
    let owed = |emit: &&Emit| {
        matches!(emit.fate, Fate::Accepted { .. })
            || (emit.fate == Fate::Unknown && happened.contains(&emit.batch.0))
    };
    let mut problems = Vec::new();
    for emit in history.emits.iter().filter(owed) {
        let missed = |(index, endpoint): &(usize, &super::history::Endpoint)| {
            endpoint.owner == emit.owner && !delivered.contains(&(*index, &*emit.id))
        };
        problems.extend(
            history
                .endpoints
                .iter()
                .enumerate()
                .filter(missed)
                .map(|(index, _)| format!("lost: {} for endpoint {index}", emit.id)),
        );
    }
    problems
}

fn nothing_is_invented(history: &History) -> Vec<String> {
    let emits = emits_by_id(history);
    let invented = history.arrivals.iter().filter(|arrival| {
        let emitted = |emit: &&Emit| {
            emit.fate != Fate::RolledBack && emit.owner == history.endpoints[arrival.endpoint].owner
        };
        !arrival.genuine || !emits.get(&*arrival.id).is_some_and(emitted)
    });
    invented.map(|it| format!("invented: {it:?}")).collect()
}

/// An event goes backwards if one that must follow it has arrived on its lane or key before. That
/// is allowed once for each freeze, for a repeat that arrives as the frozen server wakes.
fn nothing_goes_backwards(history: &History) -> Vec<String> {
    #[derive(Default)]
    struct Line {
        latest_call: u64,
        /// For each call, the last of its events that has arrived.
        places: HashMap<u64, usize>,
        excused_by: HashSet<u64>,
    }
    let emits = emits_by_id(history);
    let (mut lines, mut delivered, mut problems) =
        (HashMap::<_, Line>::new(), HashSet::new(), Vec::new());
    for arrival in &history.arrivals {
        let keyed = history.endpoints[arrival.endpoint].keyed;
        let Some(emit) = emits.get(&*arrival.id).filter(|emit| !keyed || emit.key.is_some()) else {
            continue;
        };
        let line = lines.entry((arrival.endpoint, emit.key.filter(|_| keyed))).or_default();
        let place = line.places.entry(emit.batch.0).or_default();
        if emit.batch.1 < *place
            || matches!(emit.fate, Fate::Accepted { at } if at < line.latest_call)
        {
            let thaws =
                history.faults.iter().filter(|it| it.kind == Kind::Freeze).map(|it| it.ended);
            let mut recent = thaws.filter(|thaw| (*thaw..thaw + LATE_WINDOW).contains(&arrival.at));
            if !delivered.contains(&(arrival.endpoint, &arrival.id))
                || !recent.any(|thaw| line.excused_by.insert(thaw))
            {
                problems.push(format!("backwards: {arrival:?}"));
            }
        }
        (*place, line.latest_call) = (emit.batch.1.max(*place), emit.called.max(line.latest_call));
        delivered.extend(arrival.accepted.then_some((arrival.endpoint, &arrival.id)));
    }
    problems
}

fn repeats_are_the_same(history: &History) -> Vec<String> {
    let mut bodies = HashMap::new();
    let changed =
        history.arrivals.iter().filter(|it| *bodies.entry(&it.id).or_insert(it.body) != it.body);
    changed.map(|it| format!("another body: {it:?}")).collect()
}

/// The log has exactly one success for each delivery, and none that the receiver did not give.
fn all_is_logged(history: &History) -> Vec<String> {
    let mut unlogged = delivered(history);
    let unfounded = history
        .log
        .iter()
        .filter(|it| it.success && !unlogged.remove(&(it.endpoint, &*it.event_id)));
    let unfounded: Vec<String> =
        unfounded.map(|it| format!("logged twice or never sent: {it:?}")).collect();
    unlogged.into_iter().map(|it| format!("not logged: {it:?}")).chain(unfounded).collect()
}

fn no_watch_has_a_gap(history: &History) -> Vec<String> {
    let differs = |(watcher, seen): (usize, &Vec<String>)| {
        let same =
            seen.iter().zip(&history.log).take_while(|(seen, logged)| **seen == logged.id).count();
        (same < seen.len().max(history.log.len()))
            .then(|| format!("watcher {watcher} leaves the log at attempt {same}"))
    };
    history.watches.iter().enumerate().filter_map(differs).collect()
}

/// A run proves nothing unless its faults fired and there was traffic of every kind to harm.
fn the_run_counts(history: &History, least_events: usize) -> Vec<String> {
    let has = |wanted: fn(&Emit) -> bool| history.accepted().any(wanted);
    let needs = [
        ("every fault to fire", history.faults.iter().all(|it| it.fired)),
        (
            "every kind of fault",
            Kind::ALL.iter().all(|kind| history.faults.iter().any(|it| it.kind == *kind)),
        ),
        ("more events", history.accepted().count() >= least_events),
        ("events by SQL and by gRPC", has(|it| it.by_sql) && has(|it| !it.by_sql)),
        ("events with and without keys", has(|it| it.key.is_some()) && has(|it| it.key.is_none())),
        ("a receiver's failure", history.arrivals.iter().any(|it| !it.accepted)),
        ("a watcher", !history.watches.is_empty()),
    ];
    needs
        .into_iter()
        .filter(|(_, met)| !met)
        .map(|(need, _)| format!("the run needs {need}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{super::history::*, all};

    /// Events a and b from one call, and c from a later one, to a strict endpoint and a keyed one.
    fn good() -> History {
        let emit = |id: &str, key, called, batch| Emit {
            id: id.into(),
            owner: 0,
            key,
            by_sql: called > 0,
            called,
            batch,
            fate: Fate::Accepted { at: called + 1 },
        };
        let mut history = History {
            endpoints: vec![
                Endpoint { owner: 0, keyed: false },
                Endpoint { owner: 0, keyed: true },
            ],
            emits: vec![
                emit("a", Some(1), 0, (1, 0)),
                emit("b", None, 0, (1, 1)),
                emit("c", Some(1), 5, (2, 0)),
            ],
            faults: Kind::ALL.map(|kind| Fault { kind, fired: true, ended: 1_000 }).into(),
            ..History::default()
        };
        for (endpoint, id, accepted) in [
            (0, "a", false),
            (0, "a", true),
            (0, "b", true),
            (0, "c", true),
            (1, "b", true),
            (1, "a", true),
            (1, "c", true),
        ] {
            history.arrivals.push(Arrival {
                endpoint,
                id: id.into(),
                body: 0,
                genuine: true,
                accepted,
                at: 10,
            });
            history.log.push(Logged {
                id: history.log.len().to_string(),
                endpoint,
                event_id: id.into(),
                success: accepted,
            });
        }
        History { watches: vec![history.log.iter().map(|it| it.id.clone()).collect()], ..history }
    }

    fn repeat(history: &mut History, at: u64) {
        history.arrivals.push(Arrival { at, ..history.arrivals[1].clone() });
    }

    #[test]
    fn what_the_promises_allow_passes() {
        let mut history = good();
        repeat(&mut history, 1_001);
        history.emits.push(Emit {
            id: "never".into(),
            batch: (3, 0),
            fate: Fate::Unknown,
            ..history.emits[0].clone()
        });
        assert_eq!(all(&history, 3), [""; 0]);
    }

    #[test]
    fn each_broken_promise_is_found() {
        type Spoil = fn(&mut History);
        let cases: [(&str, Spoil); 19] = [
            ("lost: c for endpoint 1", |it| it.arrivals[6].accepted = false),
            ("lost: d", |it| {
                it.emits.push(Emit { id: "d".into(), fate: Fate::Unknown, ..it.emits[2].clone() })
            }),
            ("invented", |it| it.arrivals[0].id = "x".into()),
            ("invented", |it| it.arrivals[0].genuine = false),
            ("invented", |it| it.emits[1].fate = Fate::RolledBack),
            ("invented", |it| it.endpoints[1].owner = 7),
            ("backwards", |it| it.arrivals.swap(1, 2)),
            ("backwards", |it| it.arrivals.swap(2, 3)),
            ("backwards", |it| it.arrivals.swap(5, 6)),
            ("backwards", |it| repeat(it, 999)),
            ("backwards", |it| [1_001, 1_002].into_iter().for_each(|at| repeat(it, at))),
            ("another body", |it| it.arrivals[1].body = 1),
            ("not logged", |it| it.log[1].success = false),
            ("logged twice", |it| it.log[0].success = true),
            ("leaves the log at attempt 2", |it| drop(it.watches[0].remove(2))),
            ("leaves the log at attempt 7", |it| it.watches[0].push("6".into())),
            ("every fault to fire", |it| it.faults[0].fired = false),
            ("every kind of fault", |it| it.faults.truncate(4)),
            ("more events", |it| it.emits[1].fate = Fate::Unknown),
        ];
        for (words, spoil) in cases {
            let mut history = good();
            spoil(&mut history);
            let problems = all(&history, 3);
            assert!(problems.iter().any(|it| it.contains(words)), "{words}: {problems:?}");
        }
    }
}
