//! Accepts connections and serves HTTP/1 and HTTP/2 on them, with or without TLS.
//!
//! tonic's own server offers only `h2` over TLS, and its graceful shutdown has no deadline.

mod strangers;

use std::{convert::Infallible, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::body::Body;
use hyper::{Request, Response, body::Incoming};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::{ServiceExt, util::BoxCloneSyncService};

pub use self::strangers::Stranger;
use self::strangers::Strangers;
use crate::tls;

pub type Service = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

/// For a client to say something, and for the calls under way to end at shutdown.
const PATIENCE: Duration = Duration::from_secs(10);
const STREAMS_PER_CONNECTION: u32 = 2_000;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    /// Further connections take a stranger's place, or wait in the kernel's queue.
    connections: Arc<Semaphore>,
    strangers_per_client: Option<usize>,
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        tls: Option<(&Path, &Path)>,
        connections: usize,
    ) -> Result<Self> {
        let tls = tls.map(|(chain, key)| acceptor(chain, key)).transpose()?;
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(1024)
        };
        let socket = bind().with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            tls,
            connections: Arc::new(Semaphore::new(connections)),
            strangers_per_client: None,
        })
    }

    pub fn limit_each_client(self, strangers: usize) -> Self {
        Self { strangers_per_client: Some(strangers), ..self }
    }

    /// The URL by which this machine reaches it, even if it listens on every interface.
    pub fn local_url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => self.url().replace("0.0.0.0", "localhost").replace("[::]", "localhost"),
            false => self.url(),
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Returns after `stop`, once the calls under way have ended or run out of time.
    pub async fn serve(self, service: Service, stop: CancellationToken) {
        let (tasks, mut strangers) =
            (TaskTracker::new(), Strangers::new(self.strangers_per_client));
        stop.run_until_cancelled(async {
            loop {
                let (stream, client) = match self.socket.accept().await {
                    Ok((stream, from)) => (stream, strangers::client(from.ip())),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(200)).await;
                        continue;
                    }
                };
                if !strangers.admit(client) {
                    continue;
                }
                let (place, stranger) =
                    (strangers.place(&self.connections).await, Stranger::default());
                let guest = (stranger.clone(), service.clone());
                let served = connection(stream, self.tls.clone(), guest, stop.clone());
                let task = tasks.spawn(async move { (served.await, drop(place)) });
                strangers.add(client, &stranger, task.abort_handle());
            }
        })
        .await;
        drop(self);
        tasks.close();
        let _ = timeout(PATIENCE, tasks.wait()).await;
    }
}

/// A connection that fails is the client's affair, so there is no error.
async fn connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    guest: (Stranger, Service),
    stop: CancellationToken,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    stop.run_until_cancelled(timeout(PATIENCE, stream.peek(&mut [0]))).await?.ok()?.ok()?;
    match tls {
        Some(tls) => {
            exchange(timeout(PATIENCE, tls.accept(stream)).await.ok()?.ok()?, guest, stop).await
        }
        None => exchange(stream, guest, stop).await,
    }
}

async fn exchange<S>(
    stream: S,
    (stranger, service): (Stranger, Service),
    stop: CancellationToken,
) -> Option<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new());
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .keep_alive_interval(Duration::from_secs(30))
        .keep_alive_timeout(Duration::from_secs(30));
    let service = hyper::service::service_fn(move |mut it: Request<Incoming>| {
        if !stranger.is_welcome() {
            it.extensions_mut().insert(stranger.clone());
        }
        service.clone().oneshot(it.map(Body::new))
    });

    let mut served = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(served.as_mut()).await.is_none() {
        served.as_mut().graceful_shutdown();
        served.await.ok()?;
    }
    Some(())
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let (chain, key) =
        (tls::read_certificates("--tls-cert", chain)?, tls::read_key("--tls-key", key)?);
    let config = rustls::ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    let mut config = config.context("--tls-cert and --tls-key are no usable pair")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
