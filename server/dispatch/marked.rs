//! The lanes that have news and wait for their next step. Owners take turns, one lane each.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

/// None for the lanes whose endpoints have not been read yet.
type Owner = Option<Arc<str>>;

#[derive(Default)]
pub struct Marked {
    /// Each owner's endpoints, oldest first. An owner with none has no entry.
    lanes: HashMap<Owner, VecDeque<i64>>,
    /// The owners in `lanes`, in the order of their turns.
    turns: VecDeque<Owner>,
}

impl Marked {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn push(&mut self, owner: Owner, endpoint: i64) {
        let join = |owner: &Owner| {
            self.turns.push_back(owner.clone());
            VecDeque::new()
        };
        self.lanes.entry(owner).or_insert_with_key(join).push_back(endpoint);
    }

    pub fn pop(&mut self) -> Option<i64> {
        let owner = self.turns.pop_front()?;
        let lanes = self.lanes.get_mut(&owner)?;
        let endpoint = lanes.pop_front();
        match lanes.is_empty() {
            true => drop(self.lanes.remove(&owner)),
            false => self.turns.push_back(owner),
        }
        endpoint
    }
}
