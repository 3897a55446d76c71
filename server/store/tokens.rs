//! Tokens, which are stored as hashes.

use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{Result, Store, statement::Statement};
use crate::model::audit::Entry;

/// With `$12`, it takes the place of the endpoint's other tokens.
static INSERT: Statement = Statement::new(
    "INSERT INTO hooklane.tokens (id, hash, role, owner, description, created_at, expires_at, endpoint_id, actor, read_only)
     SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10 WHERE CASE WHEN $12 THEN routines.revoke_pull_tokens($4, $8) ELSE true END
     RETURNING routines.audited(true, $11)",
);
static BY_HASH: Statement = Statement::new(
    "SELECT id, role, owner, endpoint_id, description, actor, read_only, created_at, expires_at
     FROM hooklane.tokens WHERE hash = $1",
);
static LIST: Statement = Statement::new(
    "SELECT id, role, owner, endpoint_id, description, actor, read_only, created_at, expires_at FROM hooklane.tokens
     WHERE ($1 = '' OR owner = $1) AND id > $2 ORDER BY id LIMIT $3",
);
static DELETE: Statement =
    Statement::new("DELETE FROM hooklane.tokens WHERE id = $1
     RETURNING routines.audited(true, $2::jsonb || jsonb_build_object('owner', owner, 'endpoint_id', endpoint_id))");
static DELETE_EXPIRED: Statement =
    Statement::new("DELETE FROM hooklane.tokens WHERE expires_at < $1");

#[derive(Clone, sqlx::FromRow)]
pub struct TokenRow {
    pub id: String,
    pub role: i16,
    pub owner: String,
    pub endpoint_id: String,
    pub description: String,
    pub actor: String,
    pub read_only: bool,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Store {
    pub async fn insert_token(
        &self,
        token: &TokenRow,
        hash: &[u8],
        replaces: bool,
        entry: &Entry,
    ) -> Result<()> {
        let query = INSERT
            .query()
            .bind(&token.id)
            .bind(hash)
            .bind(token.role)
            .bind(&token.owner)
            .bind(&token.description)
            .bind(token.created_at)
            .bind(token.expires_at)
            .bind(&token.endpoint_id)
            .bind(&token.actor)
            .bind(token.read_only)
            .bind(Json(entry))
            .bind(replaces);
        self.api.run(query).await
    }

    pub async fn token(&self, hash: &[u8]) -> Result<Option<TokenRow>> {
        self.auth.optional(BY_HASH.query().bind(hash)).await
    }

    pub async fn tokens(&self, owner: &str, after: &str, limit: usize) -> Result<Vec<TokenRow>> {
        self.api.all(LIST.query().bind(owner).bind(after).bind(limit as i64)).await
    }

    /// False if there is no such token.
    pub async fn delete_token(&self, id: &str, entry: &Entry) -> Result<bool> {
        self.api.any(DELETE.query().bind(id).bind(Json(entry))).await
    }

    pub async fn remove_tokens_expired_before(&self, time: DateTime<Utc>) -> Result<()> {
        self.upkeep.run(DELETE_EXPIRED.query().bind(time)).await
    }
}
