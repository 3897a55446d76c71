//! Starts the parts of a server, and stops them in order.

use std::{io::Write, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures_util::future::OptionFuture;
use hooklane::local::LocalServer;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use secrecy::ExposeSecret;
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::{Notify, Semaphore, watch},
};
use tokio_util::sync::CancellationToken;
use tonic_health::server::HealthReporter;

use crate::{
    api::{self, Api, Authenticator, Feed, Port, Shell},
    attempt::{Network, Sender},
    config::Cli,
    dispatch::Dispatcher,
    health,
    local::{self, DataDir, Postgres},
    metrics::Metrics,
    ports::Ports,
    schedule::slots,
    store::{DatabaseUrl, Store, schema::Schema},
    tls, upkeep,
};

const ABORTED: &str = "stopped at once; the requests that were in flight will be repeated";

/// What can be set up, and so can fail, before any database is started.
struct Parts {
    cli: Cli,
    ports: Ports,
    shell: Arc<Shell>,
    sender: Arc<Sender>,
    sending_threads: Handle,
    descriptors: usize,
    stop: CancellationToken,
}

pub async fn serve(cli: Cli, sending_threads: Handle) -> Result<()> {
    let ([stop, abort], descriptors, sending) =
        (stop_on_signal()?, raise_descriptor_limit()?, &cli.sending);
    let proxy = sending.proxy.as_ref().map(ExposeSecret::expose_secret);
    let sender = Arc::new(Sender::new(Network::new(
        sending.policy(),
        sending.timeout,
        sending.ca_file.as_deref(),
        proxy,
        descriptors / 8,
    )?));
    let (ports, shell) = (Ports::bind(&cli, descriptors / 4)?, Arc::new(Shell::new(&cli.portal)?));
    if cli.database.supervised {
        stop_when_stdin_closes(stop.clone());
    }
    let parts = Parts { cli, ports, shell, sender, sending_threads, descriptors, stop };

    let database = &parts.cli.database;
    if let Some(url) = database.url()? {
        ensure!(
            !database.ephemeral,
            "--ephemeral makes its own database; give it or --database-url, not both"
        );
        return abort.run_until_cancelled(run(parts, url, None)).await.context(ABORTED)?;
    }
    let folder = if database.ephemeral {
        DataDir::temporary()?
    } else {
        DataDir::open(&database.data_dir())?
    };
    let postgres = Postgres::start(folder.path(), database.postgres_bin.as_deref()).await?;
    let result = async {
        run(parts, DatabaseUrl::parse(postgres.url())?, Some((&folder, postgres.url()))).await
    };
    let result = abort.run_until_cancelled(result).await;
    postgres.stop().await;
    result.context(ABORTED)?
}

async fn run(parts: Parts, url: DatabaseUrl, private: Option<(&DataDir, &str)>) -> Result<()> {
    let Parts { cli, ports, shell, sender, sending_threads, descriptors, stop } = parts;
    let folder = private.map(|(folder, _)| folder);
    let (keys, token) = (cli.database.keyring(folder)?, cli.admin_token(folder)?);
    let randomness = tokio::task::spawn_blocking(tls::prepare_randomness);
    let prepared = stop.run_until_cancelled(async {
        let mut schema = Schema::connect(&url).await?;
        if cli.database.no_migrate {
            schema.ensure_migrated().await?
        } else {
            schema.migrate().await?
        }
        schema.check_keys(&keys).await
    });
    let Some(()) = prepared.await.transpose()? else { return Ok(()) };

    let (store, commits) = Store::start(url, keys, cli.source.clone());
    // A connection belongs to the threads that opened it, so those that send open their own.
    let for_sending = store.clone();
    let outcomes = sending_threads.spawn(async move { for_sending.prepare_outcomes().await });
    let _ = tokio::join!(store.prepare_emits(), outcomes, randomness);
    let (metrics, poll_now) = (Arc::new(Metrics::default()), Arc::new(Notify::new()));
    let (log_grew, log_growth) = watch::channel(());
    let (stuck, stuck_cause) = watch::channel(None);
    let reporter = HealthReporter::new();
    // It runs on the sending threads too, since it shares the dispatcher's connections.
    let monitor = health::monitor(
        store.clone(),
        stuck_cause,
        reporter.clone(),
        metrics.clone(),
        stop.clone(),
    );
    let ready = sending_threads.spawn(monitor).await?;
    let periods = upkeep::Periods {
        retention: cli.database.retention,
        audit_retention: cli.database.audit_retention,
        max_disabled_age: cli.database.max_disabled_age,
    };
    upkeep::start(store.clone(), periods, cli.sending.behind_after, &stop);

    let dispatcher = Dispatcher {
        store: store.clone(),
        sender: sender.clone(),
        metrics: metrics.clone(),
        policy: cli.sending.retry.into(),
        lease: cli.database.lease,
        slots: (cli.sending.max_in_flight as usize).min(descriptors / 2).max(slots::LEAST_CAPACITY),
        log_grew,
        poll_now: poll_now.clone(),
        stuck,
    };
    let dispatcher = sending_threads.spawn(dispatcher.run(commits, stop.clone()));
    let api = Arc::new(Api {
        auth: Authenticator::new(&token, store.clone()),
        feed: Feed::start(store.clone(), log_growth),
        pullers: api::Pullers::start(store.clone()),
        rebuilds: Default::default(),
        limiter: api::Limiter::default(),
        pings: Arc::new(Semaphore::new(api::PINGS)),
        retention: periods.retention,
        endpoints_per_owner: cli.max_endpoints_per_owner,
        owner_concurrency: cli.max_owner_concurrency,
        owner_backfill: cli.owner_backfill,
        default_format: cli.default_format,
        public_url: ports.public_url.clone(),
        metrics: metrics.clone(),
        store: store.clone(),
        stop: stop.clone(),
        sender,
        sending_threads,
        poll_now,
        ready: ready.clone(),
    });
    let service =
        |port, shell| api::service(&api, port, shell, reporter.clone(), cli.cors_origin.clone());
    let api_service = service(Port::Api, ports.public.is_none().then(|| shell.clone()))?;
    let public_service = service(Port::Public, Some(shell))?;

    tracing::info!(version = env!("CARGO_PKG_VERSION"), threads = cli.threads(), "started");
    let mut greeting = greeting(&cli, &ports, folder);
    if let Some((folder, database_url)) = private {
        let local = LocalServer {
            address: ports.api.local_url(),
            token,
            database_url: database_url.into(),
        };
        folder.announce(&local)?;
        if cli.database.supervised {
            greeting = serde_json::to_string(&local)?;
        }
    }
    // Whoever started the server may be gone already.
    let _ = writeln!(std::io::stdout(), "{greeting}");
    if let Some(listener) = ports.metrics {
        tokio::spawn(listener.serve(metrics.service(store), stop.clone()));
    }
    let public = OptionFuture::from(ports.public.map(|it| it.serve(public_service, stop.clone())));

    // The dispatcher ends only when told to. Should it die, the server must not seem to go on.
    let dispatching = async {
        let _stop_with_it = stop.clone().drop_guard();
        dispatcher.await
    };
    Ok(tokio::join!(dispatching, ports.api.serve(api_service, stop.clone()), public).0?)
}

fn greeting(cli: &Cli, ports: &Ports, folder: Option<&DataDir>) -> String {
    let metrics = ports.metrics.as_ref().map(|it| format!("Metrics are at {}/metrics", it.url()));
    let public = ports.public.as_ref().map(|it| {
        format!(
            "The public port is at {}, and portal links begin with {}",
            it.url(),
            ports.public_url
        )
    });
    let last = [
        format!("Hooklane is listening on {}", ports.api.url()),
        next_step(cli, folder, &ports.api.local_url()),
    ];
    metrics.into_iter().chain(public).chain(last).collect::<Vec<_>>().join("\n")
}

fn next_step(cli: &Cli, folder: Option<&DataDir>, address: &str) -> String {
    let prefix = match folder.map(DataDir::path) {
        None => format!("HOOKLANE_SERVER={address} HOOKLANE_TOKEN=<the admin token> "),
        Some(path) if path == hooklane::local::default_data_dir() => String::new(),
        Some(path) => {
            format!("HOOKLANE_DATA_DIR={} ", local::shell_quoted(&path.to_string_lossy()))
        }
    };
    let policy = cli.sending.policy();
    let command = match policy.allow_http && policy.allows([127, 0, 0, 1].into()) {
        true => "demo",
        false => "endpoint create https://example.com/webhooks",
    };
    format!(
        "Next, in another terminal: {prefix}{} {command}",
        local::shell_quoted(&local::client_program())
    )
}

/// So that a test that is killed leaves no server behind.
fn stop_when_stdin_closes(stop: CancellationToken) {
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stop.cancel();
    });
}

/// The first token is cancelled by a signal, and the second by a Ctrl-C after that.
fn stop_on_signal() -> Result<[CancellationToken; 2]> {
    let tokens = [CancellationToken::new(), CancellationToken::new()];
    let [mut terminate, mut interrupt, mut hangup] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    ];
    let [stop, abort] = tokens.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = hangup.recv() => {} }
        stop.cancel();
        tracing::info!(
            "stopping once the requests in flight have ended; Ctrl-C again stops at once"
        );
        // A wrapper such as `cargo run` may pass on the Ctrl-C that the terminal has just sent.
        let _ = tokio::time::timeout(std::time::Duration::from_millis(200), interrupt.recv()).await;
        interrupt.recv().await;
        abort.cancel();
        // The private Postgres may take long to start or stop. The next server takes it over.
        tokio::time::sleep(std::time::Duration::from_secs(10)).await;
        std::process::exit(130);
    });
    Ok(tokens)
}

/// Returns the limit that is in force.
fn raise_descriptor_limit() -> Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // macOS reports no hard limit, and refuses more than 10,240.
    let raise = |to: &u64| *to > soft && setrlimit(Resource::RLIMIT_NOFILE, *to, hard).is_ok();
    let limit = [hard.min(1 << 20), hard.min(10_240)].into_iter().find(raise).unwrap_or(soft);
    Ok(usize::try_from(limit).unwrap_or(usize::MAX).min(1 << 20))
}
