//! The textbook outbox in `benches/baseline/`, run by pgbench.

use crate::{
    report::median,
    support::{Database, Postgres},
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline");

/// Events a second with so many clients: the median of three runs.
pub async fn rate(postgres: &Postgres, clients: usize) -> f64 {
    let (database, mut runs) = (postgres.database().await, Vec::new());
    for _ in 0..3 {
        runs.push(run(&database, clients).await);
    }
    median(runs, |rate| *rate)
}

async fn run(database: &Database, clients: usize) -> f64 {
    database.tool("psql", &["-q", "-f", &format!("{FOLDER}/schema.sql"), "-c", "CHECKPOINT"]).await;
    let (threads, clients, script) =
        (clients.min(2).to_string(), clients.to_string(), format!("{FOLDER}/event.sql"));
    let printed = database
        .tool(
            "pgbench",
            &["-n", "-M", "prepared", "-c", &clients, "-j", &threads, "-T", "5", "-f", &script],
        )
        .await;
    printed.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}
