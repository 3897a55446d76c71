//! gRPC, HTTP and the portal over one set of operations.
//!
//! A request passes `gate` (token and size), then `grpc`, `connect`, `http` or `portal`, which only translate,
//! and ends in `ops`, where every rule of the API lives once.

mod auth;
mod connect;
mod deadline;
mod error;
mod feed;
mod gate;
mod grpc;
mod http;
mod limiter;
mod ops;
mod page;
mod parse;
mod portal;
mod present;
mod pullers;

use std::{sync::Arc, time::Duration};

use ::http::{HeaderName, HeaderValue, Method, Uri, header};
use axum::{
    Router, body::Body, extract::Request, middleware::from_fn_with_state, response::IntoResponse,
};
use futures_util::{FutureExt, future::Either};
use tokio::{
    runtime::Handle,
    sync::{Notify, Semaphore, watch},
};
use tokio_util::sync::CancellationToken;
use tonic_health::server::HealthReporter;
use tower::{ServiceBuilder, ServiceExt};
use tower_http::{cors::CorsLayer, normalize_path::NormalizePath};

pub use self::{
    auth::{Authenticator, Port},
    feed::Feed,
    grpc::SERVICES,
    limiter::Limiter,
    portal::Shell,
    pullers::Pullers,
};
use crate::{attempt::Sender, listener::Service, metrics::Metrics, store::Store, turns::Turns};

/// Test pings under way at once. More are refused.
pub const PINGS: usize = 256;

pub struct Api {
    pub store: Arc<Store>,
    pub sender: Arc<Sender>,
    /// Test pings run here, since lanes reuse their connections, and a connection stays with its threads.
    pub sending_threads: Handle,
    pub metrics: Arc<Metrics>,
    pub auth: Authenticator,
    pub feed: Arc<Feed>,
    pub pullers: Arc<Pullers>,
    /// One request of each owner is rebuilt at a time, since that may take much memory.
    pub rebuilds: Turns,
    pub limiter: Limiter,
    pub pings: Arc<Semaphore>,
    pub endpoints_per_owner: u32,
    pub owner_concurrency: i32,
    pub owner_backfill: bool,
    pub retention: Duration,
    pub default_format: hooklane::v1::PayloadFormat,
    /// Where customers reach this server, with no slash at its end.
    pub public_url: String,
    /// Tells the dispatcher of a change now, and not at its next poll.
    pub poll_now: Arc<Notify>,
    pub ready: watch::Receiver<bool>,
    pub stop: CancellationToken,
}

/// All that a port serves. It has the portal if it is given its shell.
pub fn service(
    api: &Arc<Api>,
    port: Port,
    shell: Option<Arc<Shell>>,
    health: HealthReporter,
    origins: Vec<HeaderValue>,
) -> anyhow::Result<Service> {
    let gate = Arc::new(gate::Gate::new(api.clone(), port));
    let methods = grpc::routes(api, health)?;
    let connect = Router::new().fallback(connect::serve).with_state(methods.clone());
    let connect = connect.layer(from_fn_with_state(gate.clone(), gate::connect));
    let grpc_gate = gate.clone();
    let grpc = tower::service_fn(move |request: Request<tonic::body::Body>| {
        gate::grpc(grpc_gate.clone(), request.map(Body::new), methods.clone()).map(Ok).boxed()
    });
    // The layer answers 400 to all that is not gRPC, so it must not see the HTTP API.
    let grpc = ServiceBuilder::new()
        .map_response(IntoResponse::into_response)
        .layer(tonic_web::GrpcWebLayer::new())
        .service(grpc);
    let portal = shell.map(|shell| portal::routes(api.clone(), gate.clone(), shell));
    let prefix = api.public_url.parse::<Uri>()?.path().trim_end_matches('/').to_owned();
    let http = NormalizePath::trim_trailing_slash(http::routes(api.clone(), gate));

    let by_protocol = tower::service_fn(move |mut request: Request| {
        if let Some(uri) = without_prefix(request.uri(), &prefix) {
            *request.uri_mut() = uri;
        }
        let content_type = request.headers().get(header::CONTENT_TYPE);
        let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        let router = match request.uri().path() {
            _ if is_grpc => return Either::Left(grpc.clone().oneshot(request)),
            path if path.starts_with(connect::PREFIX) => Some(&connect),
            path => portal.as_ref().filter(|_| path.split('/').nth(1) == Some(&portal::ROOT[1..])),
        };
        match router {
            Some(router) => Either::Right(Either::Left(router.clone().oneshot(request))),
            None => Either::Right(Either::Right(http.clone().oneshot(request))),
        }
    });
    Ok(match origins.is_empty() {
        true => Service::new(by_protocol),
        false => Service::new(ServiceBuilder::new().layer(cors(origins)).service(by_protocol)),
    })
}

/// A proxy may pass on the path of `--public-url`, or take it off.
fn without_prefix(uri: &Uri, prefix: &str) -> Option<Uri> {
    let rest =
        uri.path_and_query().filter(|_| !prefix.is_empty())?.as_str().strip_prefix(prefix)?;
    let roots = [portal::ROOT, connect::PREFIX, "/v1/", "/healthz", "/readyz"];
    roots.iter().any(|root| rest.starts_with(root)).then(|| rest.parse().ok())?
}

fn cors(origins: Vec<HeaderValue>) -> CorsLayer {
    let sent = [
        "authorization",
        "connect-protocol-version",
        "connect-timeout-ms",
        "content-type",
        "grpc-timeout",
        "idempotency-key",
        "traceparent",
        "x-grpc-web",
        "x-user-agent",
    ];
    let read = ["grpc-status", "grpc-message", "grpc-status-details-bin"];
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST, Method::PATCH, Method::DELETE])
        .allow_headers(sent.map(HeaderName::from_static))
        .expose_headers(read.map(HeaderName::from_static))
        .max_age(Duration::from_hours(1))
}
