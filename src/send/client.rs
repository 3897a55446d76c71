//! POSTs over HTTP/1.1, and follows no redirect.
//!
//! It stands right on hyper's connections: through reqwest a request takes three times the CPU.
//! Requests in flight never share a connection, so one that stalls holds up no other.

use std::{fmt, sync::Arc, time::Duration};

use base64::Engine;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Uri, header, uri::Scheme};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use super::{
    Connector, Failure, FailureKind, Response,
    pool::{Connection, Pool},
};
use crate::secret::BASE64;

/// `Duration::MAX` would overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(365 * 24);
const IDLE_CONNECTIONS: usize = 128;
const SUCCESS_BODY_WAIT: Duration = Duration::from_millis(100);
const FAILURE_BODY_WAIT: Duration = Duration::from_secs(1);

/// A URL, taken apart once for many requests.
#[derive(Clone)]
pub struct Target {
    origin: Arc<str>,
    whole: Uri,
    path: Uri,
    host: HeaderValue,
    authorization: Option<HeaderValue>,
}

impl Target {
    /// A user name and password in the URL become an `authorization` header.
    pub fn new(url: &Url) -> Result<Self, Failure> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let origin = format!("{}://{host}", url.scheme());
        let parts = || {
            let authorization = basic_auth(url).map(HeaderValue::try_from).transpose()?;
            let (whole, path) = (format!("{origin}{path}").parse()?, path.parse()?);
            let (origin, host) = (origin.as_str().into(), host.parse()?);
            Ok(Self { origin, whole, path, host, authorization })
        };
        parts().map_err(|error: http::Error| Failure::of(&error))
    }
}

/// The `authorization` header that a URL's user name and password stand for.
pub fn basic_auth(url: &Url) -> Option<String> {
    (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!("Basic {}", BASE64.encode(percent_decode_str(&pair).collect::<Vec<u8>>()))
    })
}

/// Clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
}

impl HttpClient {
    /// A client with the system's resolver and certificate authorities.
    pub fn new() -> Result<Self, Failure> {
        Ok(Self::with(Connector::direct(GaiResolver::new(), Vec::new())?, IDLE_CONNECTIONS))
    }

    /// A client that keeps up to `idle_connections` open between requests, each for a few seconds.
    pub fn with(connector: Connector, idle_connections: usize) -> Self {
        Self { connector: Arc::new(connector), pool: Arc::new(Pool::new(idle_connections)) }
    }

    /// `timeout` bounds all of it, from the look-up to the response's body.
    ///
    /// A receiver may close an idle connection just as it is used again. The request is then
    /// repeated on a new one, for which `headers` is called a second time.
    pub async fn post(
        &self,
        to: &Target,
        headers: impl Fn() -> HeaderMap,
        body: &Bytes,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let exchange = self.exchange(to, || self.request(to, headers(), body));
        let (response, mut connection) =
            timeout_at(deadline, exchange).await.map_err(|_| Failure::timeout())??;

        let (head, body) = response.into_parts();
        let mut response = Response::new(&head);
        let wait = if head.status.is_success() { SUCCESS_BODY_WAIT } else { FAILURE_BODY_WAIT };
        // The status has decided the outcome, so a body that breaks off or stalls changes nothing.
        let read = timeout_at(deadline.min(Instant::now() + wait), response.read(body)).await;
        // A receiver may answer before it has read the request, and must still get all of it.
        let patience = if head.status.is_success() { deadline } else { Instant::now() };
        let sent = async { timeout_at(patience, connection.sender.ready()).await };
        if read == Ok(true) && matches!(sent.await, Ok(Ok(()))) {
            self.pool.put(&to.origin, connection);
        }
        Ok(response)
    }

    async fn exchange(
        &self,
        to: &Target,
        request: impl Fn() -> http::Request<Full<Bytes>>,
    ) -> Result<(http::Response<Incoming>, Connection), Failure> {
        let mut idle = self.pool.take(&to.origin);
        loop {
            let (mut connection, is_new) = match idle.take() {
                Some(connection) => (connection, false),
                None => (Box::pin(self.connect(to)).await?, true),
            };
            match connection.sender.send_request(request()).await.map_err(|it| Failure::of(&it)) {
                Ok(response) => return Ok((response, connection)),
                Err(failure) if is_new || failure.kind != FailureKind::Closed => {
                    return Err(failure);
                }
                Err(_) => {}
            }
        }
    }

    async fn connect(&self, to: &Target) -> Result<Connection, Failure> {
        let stream = self.connector.dial(to.whole.clone()).await?;
        Connection::over(stream).await.map_err(|error| Failure::of(&error))
    }

    fn request(&self, to: &Target, headers: HeaderMap, body: &Bytes) -> http::Request<Full<Bytes>> {
        let (mut head, body) = http::Request::new(Full::new(body.clone())).into_parts();
        (head.method, head.uri, head.headers) = (Method::POST, to.path.clone(), headers);
        head.headers.insert(header::HOST, to.host.clone());
        head.headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        if let Some(value) = &to.authorization {
            head.headers.insert(header::AUTHORIZATION, value.clone());
        }
        // Outside a tunnel, the request itself tells the proxy where it goes.
        if let Some(proxy) = &self.connector.proxy
            && to.whole.scheme() != Some(&Scheme::HTTPS)
        {
            head.uri = to.whole.clone();
            head.headers
                .extend(proxy.authorization.clone().map(|it| (header::PROXY_AUTHORIZATION, it)));
        }
        http::Request::from_parts(head, body)
    }
}

/// Only the origin, since the rest can hold a secret.
impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target").field("origin", &self.origin).finish_non_exhaustive()
    }
}
