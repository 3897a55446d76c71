//! Tokens, which are stored as hashes.

use chrono::{DateTime, Utc};

use super::{Result, Store};

#[derive(Clone, sqlx::FromRow)]
pub struct TokenRow {
    pub id: String,
    pub role: i16,
    pub owner: String,
    pub description: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Store {
    pub async fn insert_token(&self, token: &TokenRow, hash: &[u8]) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO hooklane.tokens (id, hash, role, owner, description, created_at, expires_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7)",
        )
        .bind(&token.id)
        .bind(hash)
        .bind(token.role)
        .bind(&token.owner)
        .bind(&token.description)
        .bind(token.created_at)
        .bind(token.expires_at);
        self.api.run(query).await
    }

    pub async fn token(&self, hash: &[u8]) -> Result<Option<TokenRow>> {
        self.auth
            .optional(sqlx::query("SELECT * FROM hooklane.tokens WHERE hash = $1").bind(hash))
            .await
    }

    pub async fn tokens(&self, owner: &str, after: &str, limit: usize) -> Result<Vec<TokenRow>> {
        let query = sqlx::query(
            "SELECT * FROM hooklane.tokens WHERE ($1 = '' OR owner = $1) AND id > $2 ORDER BY id LIMIT $3",
        );
        self.api.all(query.bind(owner).bind(after).bind(limit as i64)).await
    }

    /// False if there is no such token.
    pub async fn delete_token(&self, id: &str) -> Result<bool> {
        let query = sqlx::query("DELETE FROM hooklane.tokens WHERE id = $1 RETURNING true");
        Ok(!self.api.rows(query.bind(id)).await?.is_empty())
    }

    /// Removes tokens that expired more than `days` ago.
    pub async fn remove_expired_tokens(&self, days: i32) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM hooklane.tokens WHERE expires_at < now() - make_interval(days => $1)",
        );
        self.upkeep.run(query.bind(days)).await
    }
}
