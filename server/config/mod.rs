//! The command line and the environment.

mod portal;

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum, builder::BoolishValueParser};
use hooklane::{presets::Preset, v1::PayloadFormat};
use http::HeaderValue;
use ipnet::IpNet;
use secrecy::{ExposeSecret, SecretString};

pub use self::portal::{Portal, Theme};
use crate::{
    local::DataDir,
    model::{
        address::{AddressPolicy, LOOPBACK},
        invalid,
        settings::{MOST_CONCURRENCY, check_timeout},
        token,
    },
    schedule::slots,
    store::{DatabaseUrl, Key, Keyring},
};

/// Sends webhooks from a Postgres outbox: signed, in order, and kept until they arrive.
#[derive(Parser)]
#[command(name = "hooklane-server", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Where gRPC and HTTP are served. Any interface but loopback needs TLS or --plaintext
    #[arg(long, env = "HOOKLANE_LISTEN", default_value = "127.0.0.1:7420", value_name = "ADDRESS", value_parser = address)]
    pub listen: SocketAddr,
    /// The API's certificate chain, in PEM
    #[arg(long, env = "HOOKLANE_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The API's private key, in PEM
    #[arg(long, env = "HOOKLANE_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Serve without TLS beyond loopback, as behind a proxy that ends TLS
    #[arg(long, env = "HOOKLANE_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub plaintext: bool,
    /// The token with every right. Required with --database-url
    #[arg(long, env = "HOOKLANE_ADMIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    admin_token: Option<SecretString>,
    /// A file that holds the admin token
    #[arg(
        long,
        env = "HOOKLANE_ADMIN_TOKEN_FILE",
        conflicts_with = "admin_token",
        value_name = "FILE"
    )]
    admin_token_file: Option<PathBuf>,
    /// An origin whose pages may call the API, such as https://app.example.com
    #[arg(long, env = "HOOKLANE_CORS_ORIGIN", value_delimiter = ',', value_name = "ORIGIN", value_parser = origin)]
    pub cors_origin: Vec<HeaderValue>,
    /// The most endpoints that one owner may have
    #[arg(long, env = "HOOKLANE_MAX_ENDPOINTS_PER_OWNER", default_value_t = 10_000, value_name = "N",
        value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub max_endpoints_per_owner: u32,
    /// The highest concurrency that an owner's token may give an endpoint
    #[arg(long, env = "HOOKLANE_MAX_OWNER_CONCURRENCY", default_value_t = 16, value_name = "N",
        value_parser = clap::value_parser!(i32).range(1..=i64::from(MOST_CONCURRENCY)))]
    pub max_owner_concurrency: i32,
    /// Whether an owner's token may backfill and preview events that never went to its endpoints
    #[arg(long, env = "HOOKLANE_OWNER_BACKFILL", default_value = "true", value_name = "BOOL",
        action = clap::ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub owner_backfill: bool,
    /// The CloudEvents source of events that name none
    #[arg(long, env = "HOOKLANE_SOURCE", default_value = "urn:hooklane", value_parser = source)]
    pub source: String,
    /// The payload format of new endpoints that name none: json, cloudevents, plain or raw
    #[arg(long, env = "HOOKLANE_DEFAULT_FORMAT", default_value = "json", value_name = "FORMAT", value_parser = format)]
    pub default_format: PayloadFormat,
    /// Where Prometheus metrics are served, without a token. Off by default
    #[arg(long, env = "HOOKLANE_METRICS_LISTEN", value_name = "ADDRESS", value_parser = address)]
    pub metrics_listen: Option<SocketAddr>,
    /// Threads, of which half serve calls and half send requests [default: half of the cores, from 2 to 8]
    #[arg(long, env = "HOOKLANE_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// What to log: a level, or a filter such as `warn,hooklane_server=debug`
    #[arg(long, env = "HOOKLANE_LOG", default_value = "info", value_name = "FILTER")]
    pub log: String,
    /// How logs are written to stderr
    #[arg(long, env = "HOOKLANE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,

    #[command(flatten, next_help_heading = "Database")]
    pub database: Database,
    #[command(flatten, next_help_heading = "Sending")]
    pub sending: Sending,
    #[command(flatten, next_help_heading = "Portal")]
    pub portal: Portal,
}

#[derive(Clone, Copy, Subcommand)]
pub enum Command {
    /// Print a new encryption key, which also makes a good admin token
    Keygen,
    /// Print the local server's address, token and database URL as shell variables
    Env,
    /// Bring the schema of --database-url up to date, and exit
    Migrate,
    /// Encrypt every secret of --database-url with --encryption-key, reading with the spare key too
    Rekey,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Database {
    /// Postgres 14 or later. Without it, a private Postgres runs in the data folder
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<SecretString>,
    /// A file that holds the database URL
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_DATABASE_URL_FILE",
        conflicts_with = "database_url",
        value_name = "FILE"
    )]
    database_url_file: Option<PathBuf>,
    /// Encrypts secrets at rest: 32 bytes in base64, from `keygen`. Required with --database-url
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_ENCRYPTION_KEY",
        hide_env_values = true,
        value_name = "KEY"
    )]
    encryption_key: Option<SecretString>,
    /// A file that holds the encryption key
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_ENCRYPTION_KEY_FILE",
        conflicts_with = "encryption_key",
        value_name = "FILE"
    )]
    encryption_key_file: Option<PathBuf>,
    /// A second key that only decrypts, while the encryption key is rotated
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_SPARE_ENCRYPTION_KEY",
        hide_env_values = true,
        value_name = "KEY"
    )]
    spare_encryption_key: Option<SecretString>,
    /// A file that holds the spare key
    #[arg(
        long,
        global = true,
        env = "HOOKLANE_SPARE_ENCRYPTION_KEY_FILE",
        conflicts_with = "spare_encryption_key",
        value_name = "FILE"
    )]
    spare_encryption_key_file: Option<PathBuf>,
    /// Holds the private Postgres, its key and its token [default: the platform's data folder]
    #[arg(long, global = true, env = "HOOKLANE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Use a temporary data folder, which is removed on exit
    #[arg(long, env = "HOOKLANE_EPHEMERAL", value_parser = BoolishValueParser::new())]
    pub ephemeral: bool,
    /// For a program that starts this one: once ready, print the address, the token and the database URL as
    /// one line of JSON, and stop when stdin closes
    #[arg(long, conflicts_with_all = ["database_url", "database_url_file"])]
    pub supervised: bool,
    /// The folder with `initdb` and `postgres`, for the private Postgres
    #[arg(long, env = "HOOKLANE_POSTGRES_BIN", value_name = "FOLDER")]
    pub postgres_bin: Option<PathBuf>,
    /// Refuse to start on an old schema, and leave it to `hooklane-server migrate`
    #[arg(long, env = "HOOKLANE_NO_MIGRATE", value_parser = BoolishValueParser::new())]
    pub no_migrate: bool,
    /// How long finished deliveries, their attempts and their events are kept
    #[arg(long, env = "HOOKLANE_RETENTION", default_value = "30d", value_name = "DURATION",
        value_parser = duration(Duration::from_secs(1), Duration::from_hours(100 * 8766)))]
    pub retention: Duration,
    /// How long the audit log's entries are kept
    #[arg(long, env = "HOOKLANE_AUDIT_RETENTION", default_value = "365d", value_name = "DURATION",
        value_parser = duration(Duration::from_secs(1), Duration::from_hours(100 * 8766)))]
    pub audit_retention: Duration,
    /// Skip a disabled endpoint's events once they have waited this long, with an alert. Off by default
    #[arg(long, env = "HOOKLANE_MAX_DISABLED_AGE", value_name = "DURATION",
        value_parser = duration(Duration::from_secs(1), Duration::from_hours(100 * 8766)))]
    pub max_disabled_age: Option<Duration>,
    /// How long other servers wait before they take over from one that has gone silent
    #[arg(long, env = "HOOKLANE_LEASE", default_value = "10s", value_name = "DURATION",
        value_parser = duration(Duration::from_secs(1), Duration::from_mins(10)))]
    pub lease: Duration,
}

#[derive(Args)]
pub struct Sending {
    /// Allow http and loopback URLs, for development
    #[arg(long, env = "HOOKLANE_DEV", value_parser = BoolishValueParser::new())]
    dev: bool,
    /// Allow http:// URLs
    #[arg(long, env = "HOOKLANE_ALLOW_HTTP", value_parser = BoolishValueParser::new())]
    allow_http: bool,
    /// Allow URLs in a network that is not public
    #[arg(long, env = "HOOKLANE_ALLOW_NETWORK", value_delimiter = ',', value_name = "CIDR", value_parser = network)]
    allow_network: Vec<IpNet>,
    /// Certificate authorities to trust for receivers, in PEM, beside the system's
    #[arg(long, env = "HOOKLANE_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Send every webhook through this HTTP proxy
    #[arg(long, env = "HOOKLANE_PROXY", hide_env_values = true, value_name = "URL")]
    pub proxy: Option<SecretString>,
    /// The retry policy of endpoints that have none: standard, quick or patient
    #[arg(long, env = "HOOKLANE_RETRY", default_value = "standard", value_name = "PRESET")]
    pub retry: Preset,
    /// Bounds a whole attempt, for endpoints that have no timeout of their own
    #[arg(long, env = "HOOKLANE_TIMEOUT", default_value = "10s", value_name = "DURATION", value_parser = timeout)]
    pub timeout: Duration,
    /// An endpoint is behind once its oldest event has waited this long
    #[arg(long, env = "HOOKLANE_BEHIND_AFTER", default_value = "5m", value_name = "DURATION",
        value_parser = duration(Duration::from_millis(100), Duration::from_hours(8766)))]
    pub behind_after: Duration,
    /// Requests in flight at once, of which one owner gets half. It is lowered to fit `ulimit -n`
    #[arg(long, env = "HOOKLANE_MAX_IN_FLIGHT", default_value_t = 8_192, value_name = "N",
        value_parser = clap::value_parser!(u32).range(slots::LEAST_CAPACITY as i64..))]
    pub max_in_flight: u32,
}

impl Cli {
    /// The server's share of the work is less than Postgres's, and threads that have too little to do
    /// spend it waking each other.
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or((cores / 2).clamp(2, 8), usize::from)
    }

    /// The token that was given, or else the one kept in the data folder.
    pub fn admin_token(&self, folder: Option<&DataDir>) -> Result<String> {
        let token = match (secret(&self.admin_token, &self.admin_token_file)?, folder) {
            (Some(token), _) => token,
            (None, Some(folder)) => folder.keep("admin-token", token::generate)?,
            (None, None) => return Err(needed("--admin-token")),
        };
        let fits_a_header = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            fits_a_header,
            "the admin token must be printable ASCII without spaces, and not empty"
        );
        Ok(token)
    }
}

impl Database {
    pub fn data_dir(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(hooklane::local::default_data_dir)
    }

    /// None if the private Postgres is to be used.
    pub fn url(&self) -> Result<Option<DatabaseUrl>> {
        secret(&self.database_url, &self.database_url_file)?
            .as_deref()
            .map(DatabaseUrl::parse)
            .transpose()
    }

    pub fn required_url(&self) -> Result<DatabaseUrl> {
        self.url()?.context(
            "this needs --database-url; for the private Postgres, `hooklane-server env` prints it",
        )
    }

    /// The keys that were given, or else the one kept in the data folder.
    pub fn keyring(&self, folder: Option<&DataDir>) -> Result<Keyring> {
        let current = match (secret(&self.encryption_key, &self.encryption_key_file)?, folder) {
            (Some(key), _) => key,
            (None, Some(folder)) => folder.keep("encryption-key", Key::generate)?,
            (None, None) => return Err(needed("--encryption-key")),
        };
        let spare = secret(&self.spare_encryption_key, &self.spare_encryption_key_file)?;
        let parse = |text: String| {
            Key::parse(&text).context(
                "an encryption key is 32 bytes in base64; `hooklane-server keygen` prints one",
            )
        };
        Ok(Keyring { current: parse(current)?, spare: spare.map(parse).transpose()? })
    }
}

impl Sending {
    pub fn policy(&self) -> AddressPolicy {
        let loopback = LOOPBACK.into_iter().filter(|_| self.dev);
        let networks = self.allow_network.iter().copied().chain(loopback).collect();
        AddressPolicy { allow_http: self.allow_http || self.dev, networks }
    }
}

fn needed(flag: &str) -> anyhow::Error {
    anyhow!(
        "with --database-url, {flag} must be given; `hooklane-server keygen` prints a value for it"
    )
}

fn secret(value: &Option<SecretString>, file: &Option<PathBuf>) -> Result<Option<String>> {
    let read = |path: &Path| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let text = file.as_deref().map(read).transpose()?;
    let text = text.as_deref().or(value.as_ref().map(ExposeSecret::expose_secret));
    Ok(text.map(|text| text.trim_start_matches('\u{feff}').trim().to_owned()))
}

fn address(text: &str) -> Result<SocketAddr> {
    let found = std::net::ToSocketAddrs::to_socket_addrs(text)
        .ok()
        .and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.context("give a host and a port, such as 127.0.0.1:7420")
}

fn network(text: &str) -> Result<IpNet> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .context("give a network such as 10.0.0.0/8")
}

fn origin(text: &str) -> Result<HeaderValue> {
    let origin = url::Url::parse(text).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
    Ok(origin
        .context("give an origin such as https://app.example.com")?
        .ascii_serialization()
        .try_into()?)
}

fn source(text: &str) -> Result<String> {
    invalid::required("source", text).and(invalid::name("source", text))?;
    Ok(text.into())
}

fn format(text: &str) -> Result<PayloadFormat> {
    let format = PayloadFormat::from_str_name(&format!("PAYLOAD_FORMAT_{}", text.to_uppercase()));
    format
        .filter(|it| *it != PayloadFormat::Unspecified)
        .context("give json, cloudevents, plain or raw")
}

fn timeout(text: &str) -> Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    check_timeout(timeout)?;
    Ok(timeout)
}

fn duration(least: Duration, most: Duration) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| {
        let duration = humantime::parse_duration(text)?;
        invalid::duration("it", duration, least..=most)?;
        Ok(duration)
    }
}
