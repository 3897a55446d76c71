//! `hooklane-server`: accepts events, keeps them in Postgres and sends them.
//!
//! An event moves one way: `api` → `store` → `dispatch` → `attempt` → `store` → watchers.

mod api;
mod attempt;
mod config;
mod dispatch;
mod health;
mod listener;
mod local;
mod metrics;
mod model;
mod ports;
mod schedule;
mod script;
mod serve;
mod store;
mod threads;
mod tls;
mod turns;
mod upkeep;

use std::{io::IsTerminal, process::ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use hooklane::local::LocalServer;
use tokio::runtime::Handle;
use tracing_subscriber::EnvFilter;

use crate::{
    config::{Cli, Command, LogFormat},
    store::{Key, Store, schema::Schema},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    start_logging(&cli)?;
    let (runtime, sending) = threads::start(if cli.command.is_none() { cli.threads() } else { 1 })?;
    let result = runtime.block_on(run_command(cli, sending));
    // A look-up that hangs may still hold a thread.
    runtime.shutdown_background();
    result
}

async fn run_command(cli: Cli, sending: Handle) -> Result<()> {
    match cli.command {
        None => serve::serve(cli, sending).await?,
        Some(Command::Keygen) => println!("{}", Key::generate()?),
        Some(Command::Env) => print_env(&cli)?,
        Some(Command::Migrate) => {
            Schema::connect(&cli.database.required_url()?).await?.migrate().await?;
            println!("The schema is up to date.");
        }
        Some(Command::Rekey) => {
            let (url, keys) = (cli.database.required_url()?, cli.database.keyring(None)?);
            let mut schema = Schema::connect(&url).await?;
            schema.ensure_migrated().await?;
            schema.check_keys(&keys).await?;
            let count = Store::start(url, keys, cli.source).0.rekey().await?;
            println!("Encrypted {count} endpoints anew. Nothing needs the spare key any more.");
        }
    }
    Ok(())
}

fn start_logging(cli: &Cli) -> Result<()> {
    // sqlx would log every slow statement. The only notices that it gets are a migration's progress.
    // A receiver's bad certificate belongs in the attempt log, and is no error of this server's.
    let libraries =
        "sqlx=error,sqlx::postgres::notice=info,rustls_platform_verifier=off,rustls=off";
    let filter =
        EnvFilter::try_new(format!("{libraries},{}", cli.log)).context("--log is no filter")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match cli.log_format {
        LogFormat::Text => {
            logs.with_ansi(std::io::stderr().is_terminal()).with_target(false).init()
        }
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

fn print_env(cli: &Cli) -> Result<()> {
    let folder = cli.database.data_dir();
    let local = LocalServer::read(&folder).with_context(|| {
        format!(
            "no server runs on the private Postgres in {}; start one, or name its --data-dir",
            folder.display()
        )
    })?;
    // Not HOOKLANE_DATABASE_URL, which would turn the next start in this shell away from it.
    let variables = [
        ("HOOKLANE_SERVER", local.address),
        ("HOOKLANE_TOKEN", local.token),
        ("DATABASE_URL", local.database_url),
    ];
    for (name, value) in variables {
        println!("export {name}={}", local::shell_quoted(&value));
    }
    Ok(())
}
