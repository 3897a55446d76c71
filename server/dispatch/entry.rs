//! One endpoint's lane, with what the dispatcher keeps beside it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{clock, reads::Events, shaping::Unshaped};
use crate::{
    attempt::{Destination, Outgoing},
    model::{retry::RetryPolicy, settings},
    schedule::lane::{Lane, Loaded, Rules, Standing, Usage},
    script::Scripts,
    store::Opened,
};

pub struct Entry {
    pub lane: Lane<Outgoing>,
    /// The owner and the destination, once the endpoint has been read.
    pub opened: Option<(Arc<str>, Arc<Destination>)>,
    pub scripts: Option<Arc<Scripts>>,
    /// What `slots` and `ahead` count for this lane.
    pub counted: Usage,
    pub timer: Option<Instant>,
    pub marked: bool,
    pub waits_for_slots: bool,
    pub lingering: bool,
    /// True until the first success, if this lane opened together with many others. Such lanes read a
    /// few at a time, so that a restart does not flood Postgres.
    pub one_of_many: bool,
    /// It starts nothing more, and goes once what it has under way has ended.
    pub closed: bool,
    /// The version that its last verdict to disable led to.
    pub disabled_at: Option<i64>,
    /// Until its next outcome is recorded: why it could not be read, prepared or recorded.
    pub aside: Option<Aside>,
}

pub struct Aside {
    pub cause: String,
    pub pause: Duration,
    /// None once it may be tried again.
    pub until: Option<Instant>,
}

impl Entry {
    pub fn new() -> Self {
        Self {
            lane: Lane::new(),
            opened: None,
            scripts: None,
            counted: Usage::default(),
            timer: None,
            marked: false,
            waits_for_slots: false,
            lingering: false,
            one_of_many: false,
            closed: false,
            disabled_at: None,
            aside: None,
        }
    }

    pub fn owner(&self) -> Option<Arc<str>> {
        self.opened.as_ref().map(|(owner, _)| owner.clone())
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.lane.discard();
    }

    /// Gives the events to the lane, or returns them if its scripts must see them first.
    pub fn load(&mut self, endpoint: i64, Events { version, events }: Events) -> Option<Unshaped> {
        match (version, self.scripts.clone()) {
            (None, _) => self.close(),
            // These scripts must not judge for another version.
            (Some(version), Some(_)) if !self.lane.is_at(version) => self.lane.discard(),
            (Some(version), Some(scripts)) => {
                self.lane.resume_read();
                return Some(Unshaped { endpoint, version, scripts, events });
            }
            (Some(version), None) => {
                let ready = events
                    .into_iter()
                    .map(|(load, event)| (load.delivery, Loaded::Ready(event.into())));
                self.lane.loaded(version, ready.collect());
            }
        }
        None
    }

    pub fn open(&mut self, opened: Opened, default_policy: &RetryPolicy) -> anyhow::Result<()> {
        if self.lane.is_past(opened.version) {
            return Ok(());
        }
        let Some(endpoint) = opened.endpoint.transpose()? else {
            self.close();
            return Ok(());
        };
        let (destination, settings) = (Destination::new(&endpoint)?, &endpoint.settings);
        let policy = settings.retry_policy.as_ref().map(RetryPolicy::try_from).transpose()?;
        self.scripts = Scripts::of(&endpoint.owner, settings);
        self.lane.opened(Rules {
            has_filter: self.scripts.as_ref().is_some_and(|it| it.has_filter()),
            version: opened.version,
            concurrency: usize::try_from(settings.concurrency)?.max(1),
            pace: Duration::try_from_secs_f64(1.0 / settings.rate_limit).ok(),
            batch: settings::batch(settings)?,
            policy: policy.unwrap_or_else(|| default_policy.clone()),
            standing: Standing {
                consecutive_failures: opened.consecutive_failures.cast_unsigned(),
                probe_at: opened.probe_at.map(clock::to_instant),
                failing_upto: opened.failing_upto,
                stalled: opened.stalled,
                has_error: opened.has_error,
            },
        });
        self.opened = Some((endpoint.owner.into(), Arc::new(destination)));
        Ok(())
    }
}
