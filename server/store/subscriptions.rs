//! Which of an owner's endpoints get which types.
//!
//! Emits match patterns against a cached copy, outside any lock. The commit checks the copy's version.

use std::{collections::HashMap, sync::Arc, time::Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{
    Reply, Result, Store, ask,
    statement::{Statement, column},
};
use crate::model::pattern::{self, ByPattern};

const CACHE_BYTES: u64 = 64 << 20;
const OWNERS_PER_READ: usize = 100;
/// So that a large owner's read does not hold up the next.
pub const READS_AT_ONCE: usize = 2;

/// Endpoints with the same patterns come as one row.
static READ: Statement = Statement::new(
    "SELECT o.owner, o.version, (SELECT incarnation FROM hooklane.meta), e.patterns, e.nums
     FROM hooklane.owners o, LATERAL (
         SELECT coalesce(settings -> 'event_types', 'null') AS patterns, array_agg(num) AS nums
         FROM hooklane.endpoints WHERE owner = o.owner GROUP BY 1
     ) e WHERE o.owner = ANY ($1)
     UNION ALL
     SELECT '', 0, incarnation, '[]', '{}' FROM hooklane.meta",
);

/// Each of the next owners, with how many of its endpoints have one of these patterns.
static OWNERS: Statement = Statement::new(
    "SELECT owner, (SELECT count(*) FROM hooklane.endpoints e WHERE e.owner = o.owner AND settings -> 'event_types' ?| $2)
     FROM hooklane.owners o WHERE owner > $1 ORDER BY owner LIMIT $3",
);

pub struct Subscriptions {
    pub owner: String,
    /// Zero if the owner has no endpoint.
    pub version: i64,
    pub incarnation: i64,
    /// From just before they were read.
    pub read_at: Instant,
    endpoints: ByPattern<Arc<[i64]>>,
    bytes: usize,
}

/// An owner whose subscriptions an emit waits for.
pub type Wanted = (String, Reply<Arc<Subscriptions>>);

#[derive(Clone)]
pub struct ByBytes;

pub type Cache = quick_cache::sync::Cache<String, Arc<Subscriptions>, ByBytes>;

#[derive(sqlx::FromRow)]
struct Group {
    owner: String,
    version: i64,
    incarnation: i64,
    patterns: serde_json::Value,
    nums: Vec<i64>,
}

impl quick_cache::Weighter<String, Arc<Subscriptions>> for ByBytes {
    fn weight(&self, _: &String, subscriptions: &Arc<Subscriptions>) -> u64 {
        subscriptions.bytes as u64
    }
}

pub fn new_cache() -> Cache {
    // The cache has a shard for each 32 items that it expects, and an owner must fit into one.
    Cache::with_weighter(128, CACHE_BYTES, ByBytes)
}

impl Subscriptions {
    fn new(owner: &str, groups: &[Group], incarnation: i64, read_at: Instant) -> Self {
        const ENTRY_BYTES: usize = 128;
        let version = groups.first().map_or(0, |group| group.version);
        let (mut entries, mut bytes) = (Vec::new(), 4 * ENTRY_BYTES);
        for group in groups {
            let nums: Arc<[i64]> = group.nums.as_slice().into();
            // Patterns that cannot be read match everything, so that the events wait and are not lost.
            let patterns = <Vec<String> as serde::Deserialize>::deserialize(&group.patterns);
            for pattern in patterns.unwrap_or_else(|_| vec!["*".into()]) {
                bytes += ENTRY_BYTES + pattern.len();
                entries.push((pattern, nums.clone()));
            }
            bytes += size_of_val(&*nums);
        }
        let endpoints = entries.into_iter().collect();
        Self { owner: owner.into(), version, incarnation, read_at, endpoints, bytes }
    }

    /// The endpoints that get a type, oldest first.
    pub fn endpoints_for(&self, event_type: &str) -> Vec<i64> {
        let mut nums: Vec<i64> =
            self.endpoints.matching(event_type).flat_map(|nums| nums.iter().copied()).collect();
        nums.sort_unstable();
        nums.dedup();
        nums
    }
}

impl Store {
    /// Those of each owner, in the same order.
    pub(super) async fn subscriptions(&self, owners: &[&str]) -> Result<Vec<Arc<Subscriptions>>> {
        let cached: Vec<_> = owners.iter().map(|owner| self.subscriptions.get(*owner)).collect();
        let missing = owners.iter().zip(&cached).filter(|(_, cached)| cached.is_none());
        let missing: Vec<&str> = missing.map(|(owner, _)| *owner).collect();
        let read = match missing[..] {
            [] => Vec::new(),
            // Many emits of one owner share one read.
            [owner] => {
                let read = ask(&self.wanted_subscriptions, |reply| (owner.into(), reply));
                vec![Box::pin(self.subscriptions.get_or_insert_async(owner, read)).await?]
            }
            _ => {
                let read = Box::pin(self.read_subscriptions(&missing)).await?;
                read.iter().for_each(|it| self.subscriptions.insert(it.owner.clone(), it.clone()));
                read
            }
        };
        let mut read = read.into_iter();
        Ok(cached.into_iter().filter_map(|cached| cached.or_else(|| read.next())).collect())
    }

    /// Up to `limit` owners after one, each with how many of its endpoints get a type.
    pub async fn subscribers(
        &self,
        event_type: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, i64)>> {
        let query = OWNERS.query().bind(after).bind(pattern::matching(event_type));
        self.api.all(query.bind(limit as i64)).await
    }

    /// A commit has found this copy out of date.
    pub(super) fn forget_subscriptions(&self, outdated: &Arc<Subscriptions>) {
        self.subscriptions.remove_if(&outdated.owner, |cached| Arc::ptr_eq(cached, outdated));
    }

    /// Reads together the owners that have come up while the last reads ran, as after a start.
    pub(super) async fn share_reads(self: Arc<Self>, mut wanted: mpsc::Receiver<Wanted>) {
        let store = &self;
        let read = |mut all: Vec<Wanted>| async move {
            all.retain(|(_, reply)| !reply.is_closed());
            let read = store.read_subscriptions(&column(&all, |(owner, _)| &**owner)).await;
            for (at, (_, reply)) in all.into_iter().enumerate() {
                let _ = reply.send(read.as_ref().map(|it| it[at].clone()).map_err(Clone::clone));
            }
        };
        let wanted = stream::poll_fn(|context| wanted.poll_recv(context));
        wanted.ready_chunks(OWNERS_PER_READ).for_each_concurrent(READS_AT_ONCE, read).await;
    }

    async fn read_subscriptions(&self, owners: &[&str]) -> Result<Vec<Arc<Subscriptions>>> {
        let (read_at, mut incarnation) = (Instant::now(), 0);
        let mut by_owner: HashMap<String, Vec<Group>> = HashMap::new();
        for group in self.lookups.all::<Group>(READ.query().bind(owners)).await? {
            incarnation = group.incarnation;
            by_owner.entry(group.owner.clone()).or_default().push(group);
        }
        let of_owner = |owner: &&str| {
            let groups = by_owner.get(*owner).map_or(&[][..], Vec::as_slice);
            Arc::new(Subscriptions::new(owner, groups, incarnation, read_at))
        };
        Ok(owners.iter().map(of_owner).collect())
    }
}
