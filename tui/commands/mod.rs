//! The subcommands.

mod admin;
mod attempts;
mod audit;
mod catalogue;
mod delivery;
mod demo;
mod demo_portal;
mod emit;
mod endpoint;
mod import;
mod import_line;
mod import_order;
mod listen;
mod portal;
mod preview;
mod pull;
mod receiver;
mod relay;
mod signature;
mod stats;
mod upload;

use std::{
    io::Write,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use clap::{Args, CommandFactory, Subcommand};
use hooklane::v1;

use crate::{connection::ConnectionArgs, output::Output, text, times};

/// The owner of what is created or emitted without one.
pub const DEFAULT_OWNER: &str = "default";

#[derive(Subcommand)]
pub enum Command {
    /// Add, change and inspect the URLs that receive webhooks
    #[command(subcommand)]
    Endpoint(Box<endpoint::Command>),
    /// Emit one event, or a file of them
    Emit(emit::EmitArgs),
    /// List or search events, newest first
    Events(delivery::EventsArgs),
    /// Erase one event
    #[command(subcommand)]
    Event(admin::EventCommand),
    /// Inspect, retry, skip and replay deliveries
    #[command(subcommand)]
    Delivery(delivery::Command),
    /// List attempts, newest first
    Attempts(attempts::ListArgs),
    /// Show what one attempt sent and got back
    Attempt(attempts::ShowArgs),
    /// List who changed what, newest first
    Audit(audit::AuditArgs),
    /// Print attempts as they happen
    Watch(attempts::WatchArgs),
    /// Show the traffic and the backlog: of all, of an owner or of an endpoint
    Stats(stats::StatsArgs),
    /// Declare the event types that endpoints may subscribe to
    #[command(subcommand)]
    EventType(catalogue::Command),
    /// Issue and revoke tokens
    #[command(subcommand)]
    Token(admin::TokenCommand),
    /// Print a link to a customer's portal
    Portal(portal::PortalArgs),
    /// Erase a customer
    #[command(subcommand)]
    Owner(admin::OwnerCommand),
    /// Receive webhooks on this machine, and print or forward them
    Listen(listen::ListenArgs),
    /// Print a pull endpoint's events as JSON Lines, and confirm them
    Pull(pull::PullArgs),
    /// Show retries and order with a receiver that fails at first
    Demo(demo::DemoArgs),
    /// Print the headers that sign a body
    Sign(signature::SignArgs),
    /// Check a body against its headers
    Verify(signature::VerifyArgs),
    /// Serve the API to an MCP client over stdio
    Mcp {
        /// With no token given: offer the tools that change things or show secrets, too
        #[arg(long)]
        allow_changes: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub async fn run(self, connection: &ConnectionArgs, out: Output) -> Result<()> {
        let client = || connection.connect();
        match self {
            Self::Endpoint(command) => command.run(&client()?, out).await,
            Self::Emit(args) => args.run(&client()?, out).await,
            Self::Events(args) => args.run(&client()?, out).await,
            Self::Delivery(command) => command.run(&client()?, out).await,
            Self::Attempts(args) => args.run(&client()?, out).await,
            Self::Watch(args) => args.run(&client()?, out).await,
            Self::Stats(args) => args.run(&client()?, out).await,
            Self::Attempt(args) => args.run(&client()?, out).await,
            Self::Audit(args) => args.run(&client()?, out).await,
            Self::Event(command) => command.run(&client()?, out).await,
            Self::EventType(command) => command.run(&client()?, out).await,
            Self::Token(command) => command.run(&client()?, out).await,
            Self::Portal(args) => args.run(&client()?, out).await,
            Self::Owner(command) => command.run(&client()?, out).await,
            Self::Listen(args) => args.run(&client()?, connection.is_loopback(), out).await,
            Self::Pull(args) => args.run(&client()?).await,
            Self::Demo(args) => args.run(&client()?).await,
            Self::Sign(args) => args.run(out),
            Self::Verify(args) => args.run(out),
            Self::Mcp { allow_changes } => {
                crate::mcp::serve(client()?, !allow_changes && !connection.has_token()).await
            }
            Self::Completions { shell } => {
                // The generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "hooklane", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

#[derive(Args)]
pub struct TimeRange {
    /// From this time on: `2h ago`, 10:07:55, 2026-01-31 or `2026-01-31 12:00+01`. With no zone, UTC
    #[arg(long, value_name = "TIME", value_parser = times::past)]
    since: Option<v1::Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = times::past)]
    until: Option<v1::Timestamp>,
}

#[derive(Args)]
pub struct Types {
    /// Only these types, such as `order.created,invoice.*`
    #[arg(long = "type", value_name = "PATTERNS", value_delimiter = ',')]
    event_types: Vec<String>,
}

#[derive(Args)]
pub struct Ignore {
    /// Pass over the columns or fields that are unknown: all, or those named
    #[arg(long = "ignore", value_name = "NAMES", num_args = 0..=1, value_delimiter = ',')]
    names: Option<Vec<String>>,
}

#[derive(Args)]
pub struct Limit {
    /// The most rows to print, or 0 for all
    #[arg(long = "limit", short = 'n', default_value_t = 50, value_name = "N")]
    rows: usize,
}

pub async fn get_endpoint(
    client: &hooklane::Client,
    id: &str,
) -> Result<v1::Endpoint, tonic::Status> {
    let got = client.endpoints().get_endpoint(v1::GetEndpointRequest { id: id.into() }).await?;
    Ok(got.into_inner().endpoint.unwrap_or_default())
}

/// Just after the newest waiting delivery, by the server's clock and not by ours.
pub async fn end_of_queue(
    client: &hooklane::Client,
    id: &str,
) -> Result<v1::Timestamp, tonic::Status> {
    let state = v1::DeliveryState::Pending.into();
    let request = v1::ListDeliveriesRequest {
        endpoint_id: id.into(),
        state,
        page_size: 1,
        omit_data: true,
        ..Default::default()
    };
    let newest = client.deliveries().list_deliveries(request).await?.into_inner().deliveries.pop();
    let queued =
        newest.and_then(|it| text::moment(it.create_time)).unwrap_or(SystemTime::UNIX_EPOCH);
    Ok((queued + Duration::from_micros(1)).into())
}

/// A mistyped id must not look like an endpoint with no history.
async fn known_endpoint(client: &hooklane::Client, id: Option<String>) -> Result<String> {
    let Some(id) = id else { return Ok(String::new()) };
    get_endpoint(client, &id).await?;
    Ok(id)
}

/// What names no owner is the token's, which the server fills in, or else the default owner's.
pub async fn owner_or_default(client: &hooklane::Client, named: String) -> String {
    if !named.is_empty() {
        return named;
    }
    // Only an owner's token is told NOT_FOUND about an owner that is not its own.
    let probe = v1::ListEndpointsRequest {
        owner: DEFAULT_OWNER.into(),
        page_size: 1,
        ..Default::default()
    };
    match client.endpoints().list_endpoints(probe).await {
        Err(status) if status.code() == tonic::Code::NotFound => named,
        _ => DEFAULT_OWNER.into(),
    }
}

pub async fn create_endpoint(
    client: &hooklane::Client,
    mut request: v1::CreateEndpointRequest,
) -> Result<v1::CreateEndpointResponse, tonic::Status> {
    let endpoint = request.endpoint.get_or_insert_default();
    endpoint.owner = owner_or_default(client, std::mem::take(&mut endpoint.owner)).await;
    Ok(client.endpoints().create_endpoint(request).await?.into_inner())
}
