//! Reads the audit log. A change writes its own entry, through `routines.audited`.

use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{Result, Store, statement::Statement};
use crate::model::audit::{Change, Entry};

static NOTE: Statement = Statement::new("SELECT routines.audited(true, $1)");
/// The row comparisons keep the owner or the endpoint in the sort order; see routines/access.sql. It ends
/// with the second row past `$5` bytes, so that the caller sees that more follow.
static LIST: Statement = Statement::new(
    "SELECT seq, at, count, bytes, token_id, actor, action, owner, endpoint_id, target, changes FROM (
       SELECT *, sum(bytes) OVER (ORDER BY seq DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS earlier FROM (
         (SELECT * FROM hooklane.audit WHERE $1 || $2 = '' AND seq < $3 AND action <> $6 ORDER BY seq DESC LIMIT $4)
         UNION ALL
         (SELECT * FROM hooklane.audit WHERE $1 <> '' AND $2 = '' AND (owner, seq) < ($1, $3) AND owner >= $1 AND action <> $6
          ORDER BY owner DESC, seq DESC LIMIT $4)
         UNION ALL
         (SELECT * FROM hooklane.audit WHERE $2 <> '' AND (endpoint_id, seq) < ($2, $3) AND endpoint_id >= $2 AND $1 IN ('', owner)
          ORDER BY endpoint_id DESC, seq DESC LIMIT $4)
       ) found
     ) sized WHERE coalesce(earlier, 0) <= $5 ORDER BY seq DESC",
);
static REMOVE_OLD: Statement = Statement::new(
    "DELETE FROM hooklane.audit WHERE ctid = ANY (ARRAY(
         SELECT ctid FROM hooklane.audit WHERE at < $1 ORDER BY at LIMIT 5000 FOR UPDATE SKIP LOCKED)) RETURNING true",
);

#[derive(sqlx::FromRow)]
pub struct AuditRow {
    pub seq: i64,
    pub at: DateTime<Utc>,
    pub count: i64,
    pub bytes: i32,
    pub token_id: String,
    pub actor: String,
    pub action: String,
    pub owner: String,
    pub endpoint_id: String,
    pub target: String,
    #[sqlx(json)]
    pub changes: Vec<Change>,
}

impl Store {
    /// For what changes nothing.
    pub async fn audit(&self, entry: &Entry) -> Result<()> {
        self.api.run(NOTE.query().bind(Json(entry))).await
    }

    /// Newest first. An empty owner or endpoint matches all. `omitted` is an action that has no endpoint.
    pub async fn audit_entries(
        &self,
        owner: &str,
        endpoint_id: &str,
        omitted: &str,
        before: i64,
        limit: usize,
        bytes: usize,
    ) -> Result<Vec<AuditRow>> {
        self.api
            .all(
                LIST.query()
                    .bind(owner)
                    .bind(endpoint_id)
                    .bind(before)
                    .bind(limit as i64)
                    .bind(bytes as i64)
                    .bind(omitted),
            )
            .await
    }

    pub async fn remove_audit_entries_before(&self, time: DateTime<Utc>) -> Result<()> {
        while self.upkeep.any(REMOVE_OLD.query().bind(time)).await? {}
        Ok(())
    }
}
