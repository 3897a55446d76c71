//! The textbook outbox in `benches/baseline/`, run by pgbench.

use crate::{load::remove, support::Postgres};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline");

#[derive(Clone, Copy)]
pub struct Baseline {
    pub name: &'static str,
    clients: usize,
}

pub const B: Baseline = Baseline { name: "B", clients: 16 };
pub const B1: Baseline = Baseline { name: "B1", clients: 1 };

impl Baseline {
    /// Events a second, in one run on a new database.
    pub async fn rate(self, postgres: &Postgres) -> f64 {
        let database = postgres.database().await;
        let (schema, script) = (format!("{FOLDER}/schema.sql"), format!("{FOLDER}/event.sql"));
        database.tool("psql", &["-q", "-f", &schema, "-c", "CHECKPOINT"]).await;
        let (threads, clients) = (self.clients.min(2).to_string(), self.clients.to_string());
        let printed = database
            .tool(
                "pgbench",
                &["-n", "-M", "prepared", "-c", &clients, "-j", &threads, "-T", "5", "-f", &script],
            )
            .await;
        remove(&database).await;
        printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
    }
}
