//! Entries of the audit log, before they are stored.

use hooklane::contract;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stands where a secret would.
pub const HIDDEN: &str = "[hidden]";
/// The action of making a link to the portal.
pub const PORTAL_LINK: &str = "portal_link.created";

/// The names of the fields are those of the table's columns.
#[derive(Clone, Default, Serialize)]
pub struct Entry {
    /// The same for all commits of one call.
    pub call: String,
    pub token_id: String,
    pub actor: String,
    pub action: &'static str,
    pub owner: String,
    pub endpoint_id: String,
    pub target: String,
    pub changes: Vec<Change>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub field: String,
    pub before: Value,
    pub after: Value,
}

impl Entry {
    pub fn on(self, owner: &str, endpoint_id: &str) -> Self {
        Self { owner: owner.into(), endpoint_id: endpoint_id.into(), ..self }
    }

    pub fn about(self, target: impl Into<String>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Adds the fields in which two messages differ. A message that is missing has none.
    pub fn comparing<M: prost::Name>(mut self, before: Option<&M>, after: Option<&M>) -> Self {
        let json = |message: &M| contract::json(&contract::dynamic(message));
        let [before, after] = &[before, after].map(|it| it.map(json).unwrap_or_default());
        let names =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        let names: std::collections::BTreeSet<&String> = names.collect();
        let differing = names.into_iter().filter(|name| before[name] != after[name]);
        self.changes.extend(differing.map(|name| Change::of(name, before, after)));
        self
    }
}

impl Change {
    pub fn of(field: &str, before: &Value, after: &Value) -> Self {
        Self { field: field.into(), before: before[field].clone(), after: after[field].clone() }
    }
}
