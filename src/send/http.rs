//! POSTs through reqwest, set up for webhooks.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::HeaderMap;
use reqwest::{Client, ClientBuilder, redirect, retry};
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};
use tower::util::MapRequestLayer;
use url::{Position, Url};

use super::{Failure, FailureKind, Response, keep_alive::KeepAlive};

/// So that an endpoint with an event now and then needs no handshake for each. Load balancers
/// commonly hang up after a minute.
const LONG_IDLE: Duration = Duration::from_secs(50);
/// An idle connection takes memory, so only this many are kept for long.
const KEPT_FOR_LONG: usize = 1_024;
const SHORT_IDLE: Duration = Duration::from_secs(4);
const RESPONSE_HEADERS: usize = 1_000;
const KEPT_CONNECTIONS: usize = 128;
/// `Duration::MAX` would overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(365 * 24);
const SUCCESS_BODY_WAIT: Duration = Duration::from_millis(100);
const FAILURE_BODY_WAIT: Duration = Duration::from_secs(1);
/// A longer request may still be in the sockets' buffers when it has been written.
const SHORT_REQUEST: usize = 16 << 10;

tokio::task_local! {
    /// Whether the request that this task makes has opened a connection.
    static DIALLED: Cell<bool>;
}

/// Speaks HTTP/1.1, follows no redirect and ignores `HTTP_PROXY`. Clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    /// A request uses the first that has a place for it.
    pools: [(Client, Arc<KeepAlive>); 2],
    /// Closes each connection after one request.
    unpooled: Client,
    /// Tells its connections from those of its siblings.
    pool: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Webhook,
    Question,
}

/// A request's body, which tells when the connection is done with it.
struct Outgoing {
    bytes: Bytes,
    _written: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl HttpClient {
    /// A client with the system's resolver and certificate authorities.
    pub fn new() -> Result<Self, Failure> {
        Self::with(|builder| builder, KEPT_CONNECTIONS)
    }

    /// A client that `configure` can give a resolver, a proxy or certificates. It keeps up to
    /// `kept_connections` open for under a minute after their requests.
    pub fn with(
        configure: impl Fn(ClientBuilder) -> ClientBuilder,
        kept_connections: usize,
    ) -> Result<Self, Failure> {
        let long = KEPT_FOR_LONG.min(kept_connections / 2);
        let bounds =
            [KeepAlive::new(long, LONG_IDLE), KeepAlive::new(kept_connections - long, SHORT_IDLE)];
        Self::build(configure, bounds.map(Arc::new))
    }

    /// Another client, which shares no connection with this one, but the bound on those that are kept.
    pub fn sibling(
        &self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, Failure> {
        Self::build(configure, self.pools.clone().map(|(_, bound)| bound))
    }

    fn build(
        configure: impl Fn(ClientBuilder) -> ClientBuilder,
        [long, short]: [Arc<KeepAlive>; 2],
    ) -> Result<Self, Failure> {
        static POOLS: AtomicU64 = AtomicU64::new(0);
        let builder = || {
            let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
            // reqwest would have the kernel give up after 30 s, whatever the request's timeout.
            #[cfg(target_os = "linux")]
            let builder = builder.tcp_user_timeout(None);
            configure(lenient(builder.retry(retry::never()).http1_only()))
        };
        let note_dial = MapRequestLayer::new(|origin| {
            let _ = DIALLED.try_with(|dialled| dialled.set(true));
            origin
        });
        let build = |builder: ClientBuilder| builder.build().map_err(|error| Failure::of(&error));
        let pooled =
            |idle| build(builder().pool_idle_timeout(idle).connector_layer(note_dial.clone()));
        Ok(Self {
            pools: [(pooled(LONG_IDLE)?, long), (pooled(SHORT_IDLE)?, short)],
            unpooled: build(builder().pool_max_idle_per_host(0))?,
            pool: POOLS.fetch_add(1, Ordering::Relaxed),
        })
    }

    /// `timeout` bounds all of it, from the look-up to the response's body.
    ///
    /// A receiver may close an idle connection just as it is used again. The request is then
    /// repeated on a new one, for which `headers` is called a second time.
    pub async fn post(
        &self,
        url: &Url,
        headers: impl Fn() -> HeaderMap,
        body: &Bytes,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        self.exchange(url, headers, body, timeout, Purpose::Webhook).await
    }

    /// As [`post`](Self::post), for a question whose answer is in the body. It keeps up to 64 KiB of a success's.
    pub async fn ask(
        &self,
        url: &Url,
        headers: impl Fn() -> HeaderMap,
        body: &Bytes,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        self.exchange(url, headers, body, timeout, Purpose::Question).await
    }

    async fn exchange(
        &self,
        url: &Url,
        headers: impl Fn() -> HeaderMap,
        body: &Bytes,
        timeout: Duration,
        purpose: Purpose,
    ) -> Result<Response, Failure> {
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let origin = (self.pool, &url[..Position::BeforePath]);
        let pooled =
            self.pools.iter().find_map(|(client, bound)| Some((client, bound.enter(origin)?)));
        if let Some((client, _place)) = pooled {
            let first = async {
                let result = post_once(client, url, headers(), body, deadline, purpose).await;
                (result, DIALLED.with(Cell::get))
            };
            match DIALLED.scope(Cell::new(false), first).await {
                (Err(Failure { kind: FailureKind::Closed, .. }), false) => {}
                (result, _) => return result,
            }
        }
        Box::pin(post_once(&self.unpooled, url, headers(), body, deadline, purpose)).await
    }
}

/// A receiver that has taken a request must not get it again for a flaw in its response.
fn lenient(builder: ClientBuilder) -> ClientBuilder {
    builder
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .http1_max_headers(RESPONSE_HEADERS)
}

async fn post_once(
    client: &Client,
    url: &Url,
    headers: HeaderMap,
    body: &Bytes,
    deadline: Instant,
    purpose: Purpose,
) -> Result<Response, Failure> {
    let (sender, written) = oneshot::channel();
    let outgoing = Bytes::from_owner(Outgoing { bytes: body.clone(), _written: sender });
    let sent = client.post(url.clone()).headers(headers).body(outgoing).send();
    let incoming = timeout_at(deadline, sent).await.map_err(|_| Failure::timeout())?;
    let mut incoming = incoming.map_err(|error| Failure::of(&error.without_url()))?;

    let mut response = Response::new(incoming.status(), incoming.headers());
    // A receiver may answer before it has read the request, and must still get all of it. Hanging up
    // on an unfinished response could cut the request short.
    let patience = match response.status.is_success() {
        true if body.len() > SHORT_REQUEST || purpose == Purpose::Question => deadline,
        true => Instant::now() + SUCCESS_BODY_WAIT,
        false => Instant::now() + FAILURE_BODY_WAIT,
    };
    // The status has decided the outcome, so a body that breaks off or stalls changes nothing.
    response.read(&mut incoming, deadline.min(patience), purpose == Purpose::Question).await;
    if response.status.is_success() {
        let _dropped = timeout_at(deadline, written).await.map_err(|_| Failure::timeout())?;
    }
    Ok(response)
}
