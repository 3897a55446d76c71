//! Black-box tests: real server processes, a real Postgres and real receivers, all on loopback.

mod alerts;
mod audit;
mod backfill;
mod batches;
mod behind;
mod broadcast;
mod bulk;
mod catalogue;
mod cli;
mod client;
mod client_certificates;
mod cluster;
mod connections;
mod console;
#[cfg(target_os = "linux")]
mod database_tls;
mod emit;
mod endpoints;
#[cfg(target_os = "linux")]
mod failover;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod finding;
mod guard;
mod http_api;
mod import;
mod keys;
mod library;
mod listings;
mod mcp;
mod oauth2;
mod operations;
mod order;
mod outages;
#[cfg(target_os = "linux")]
mod own_faults;
mod plans;
mod portal;
mod pressure;
mod private_postgres;
mod pull;
mod record;
mod requests;
mod responses;
mod retention;
mod retries;
mod scripts;
mod secrets;
mod set_aside;
mod sql_emit;
mod support;
mod tokens;
mod upgrade;
mod watch;
