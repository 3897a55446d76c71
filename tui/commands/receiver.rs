//! A receiver on this machine with an endpoint that points at it, for `listen` and `demo`.

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use hooklane::{Client, Secret, Verifier, VerifyError, v1};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use super::create_endpoint;
use crate::signals;

/// A request, which waits for its answer.
pub struct Arrival {
    /// The `webhook-id`, if the signature is right.
    pub id: Result<String, VerifyError>,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub answer: oneshot::Sender<StatusCode>,
}

pub struct Receiver {
    pub endpoint: v1::Endpoint,
    pub secret: String,
    pub arrivals: mpsc::Receiver<Arrival>,
}

impl Arrival {
    pub fn event_type(&self) -> &str {
        self.headers.get(hooklane::EVENT_HEADER).and_then(|it| it.to_str().ok()).unwrap_or("-")
    }
}

/// Registers a receiver and runs `work` with it. However that ends, the endpoint is removed.
/// Returns false if a signal ended it.
pub async fn with_receiver(
    client: &Client,
    port: u16,
    endpoint: v1::Endpoint,
    secret: Option<String>,
    work: impl AsyncFnOnce(Receiver) -> Result<()>,
) -> Result<bool> {
    let ended = signals::ended()?;
    let socket = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let endpoint =
        Some(v1::Endpoint { url: format!("http://{}/", socket.local_addr()?), ..endpoint });
    let request = v1::CreateEndpointRequest {
        endpoint,
        secret: secret.unwrap_or_default(),
        ..Default::default()
    };
    let created = match create_endpoint(client, request).await {
        Err(status) if status.message().starts_with("endpoint.url") => {
            anyhow::bail!(
                "the server does not send to loopback; this needs one on this machine that runs with --dev"
            )
        }
        created => created?,
    };
    let (endpoint, secret) = (created.endpoint.unwrap_or_default(), created.secret);
    let id = endpoint.id.clone();

    let worked = async {
        work(Receiver { arrivals: serve(socket, secret.parse()?), endpoint, secret }).await
    };
    let result = tokio::select! {
        result = worked => result.map(|()| true),
        () = ended => Ok(false),
    };
    let removed = client
        .endpoints()
        .delete_endpoint(v1::DeleteEndpointRequest { id: id.clone(), force: true })
        .await;
    result.and_then(|finished| {
        removed.map(|_| finished).with_context(|| format!("cannot remove the endpoint {id}"))
    })
}

fn serve(socket: TcpListener, secret: Secret) -> mpsc::Receiver<Arrival> {
    let (verifier, (arrive, arrivals)) = (Verifier::new(secret), mpsc::channel(1));
    let handle = move |headers: HeaderMap, body: Bytes| async move {
        let (answer, answered) = oneshot::channel();
        let id = verifier.verify(&headers, &body).map(|verified| verified.id);
        let _ = arrive.send(Arrival { id, headers, body, answer }).await;
        answered.await.unwrap_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let app = Router::new().route("/", post(handle)).layer(DefaultBodyLimit::max(2 << 20));
    tokio::spawn(axum::serve(socket, app).into_future());
    arrivals
}
