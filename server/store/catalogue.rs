//! The declared event types.

use super::{Result, Store};

impl Store {
    /// False if the type is new and the catalogue holds `most` already.
    pub async fn declare_event_type(
        &self,
        name: &str,
        description: &str,
        most: i64,
    ) -> Result<bool> {
        let query = sqlx::query(
            "INSERT INTO hooklane.event_types
             SELECT $1, $2 WHERE (SELECT count(*) FROM hooklane.event_types WHERE name <> $1) < $3
             ON CONFLICT (name) DO UPDATE SET description = excluded.description RETURNING true",
        );
        Ok(!self.api.rows(query.bind(name).bind(description).bind(most)).await?.is_empty())
    }

    /// Names and descriptions, by name.
    pub async fn event_types(&self, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let query = sqlx::query(
            "SELECT name, description FROM hooklane.event_types WHERE name > $1 ORDER BY name LIMIT $2",
        );
        self.api.all(query.bind(after).bind(limit as i64)).await
    }

    pub async fn event_type_names(&self) -> Result<Vec<String>> {
        self.api
            .value(sqlx::query("SELECT ARRAY(SELECT name FROM hooklane.event_types ORDER BY name)"))
            .await
    }

    /// False if there is no such type.
    pub async fn delete_event_type(&self, name: &str) -> Result<bool> {
        let query = sqlx::query("DELETE FROM hooklane.event_types WHERE name = $1 RETURNING true");
        Ok(!self.api.rows(query.bind(name)).await?.is_empty())
    }
}
