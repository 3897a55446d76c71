//! A connection to a server.

mod address;
mod emit;
mod follow;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

pub use self::address::{ConnectError, ConnectOptions, is_loopback};
use self::address::{endpoint, unreachable};
use crate::v1::{
    delivery_service_client::DeliveryServiceClient, emit_service_client::EmitServiceClient,
    endpoint_service_client::EndpointServiceClient,
    event_type_service_client::EventTypeServiceClient, token_service_client::TokenServiceClient,
};

/// A channel that adds the token to every call.
pub type Transport = InterceptedService<Channel, Bearer>;

/// The generated clients over one connection, which is mended when it breaks. Clones share it.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = hooklane::Client::connect("http://127.0.0.1:7420", "TOKEN").await?;
/// client.emit("acme", "order.paid", &serde_json::json!({ "order": 4711 })).await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Client {
    shared: Arc<Shared>,
    emit_timeout: Duration,
}

#[derive(Debug)]
struct Shared {
    endpoint: Endpoint,
    /// With how often it has been replaced.
    channel: Mutex<(Channel, u64)>,
    bearer: Bearer,
}

/// The `authorization` header.
#[derive(Debug, Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

impl Client {
    /// Connects to `http://HOST:PORT`, `https://HOST:PORT` or a bare `HOST:PORT`. That means http
    /// on loopback, and https anywhere else.
    pub async fn connect(server: &str, token: &str) -> Result<Self, ConnectError> {
        let endpoint = endpoint(server, &ConnectOptions::default())?;
        Self::over(endpoint.connect().await.map_err(unreachable(server))?, endpoint, token)
    }

    /// As [`connect`](Self::connect), but the first call makes the connection. Needs a runtime.
    pub fn connect_lazy(
        server: &str,
        token: &str,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        let endpoint = endpoint(server, options)?;
        Self::over(endpoint.connect_lazy(), endpoint, token)
    }

    fn over(channel: Channel, endpoint: Endpoint, token: &str) -> Result<Self, ConnectError> {
        let mut bearer: AsciiMetadataValue =
            format!("Bearer {}", token.trim()).parse().map_err(|_| ConnectError::Token)?;
        bearer.set_sensitive(true);
        let shared = Arc::new(Shared {
            endpoint,
            channel: Mutex::new((channel, 0)),
            bearer: Bearer(bearer),
        });
        Ok(Self { shared, emit_timeout: emit::TIMEOUT })
    }

    fn channel(&self) -> MutexGuard<'_, (Channel, u64)> {
        self.shared.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The connection, for a client of your own making.
    pub fn transport(&self) -> Transport {
        InterceptedService::new(self.channel().0.clone(), self.shared.bearer.clone())
    }

    /// `EmitService`.
    pub fn emitter(&self) -> EmitServiceClient<Transport> {
        EmitServiceClient::new(self.transport())
    }

    /// `EndpointService`.
    pub fn endpoints(&self) -> EndpointServiceClient<Transport> {
        EndpointServiceClient::new(self.transport())
    }

    /// `DeliveryService`.
    pub fn deliveries(&self) -> DeliveryServiceClient<Transport> {
        DeliveryServiceClient::new(self.transport())
    }

    /// `EventTypeService`.
    pub fn event_types(&self) -> EventTypeServiceClient<Transport> {
        EventTypeServiceClient::new(self.transport())
    }

    /// `TokenService`.
    pub fn tokens(&self) -> TokenServiceClient<Transport> {
        TokenServiceClient::new(self.transport())
    }

    /// Gives any call a time limit. When that passes, the connection may be dead, so later calls get a new one.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let used = self.channel().1;
        tokio::time::timeout(limit, call).await.unwrap_or_else(|elapsed| {
            // Calls that time out on one connection replace it once.
            let mut channel = self.channel();
            if channel.1 == used {
                *channel = (self.shared.endpoint.connect_lazy(), used + 1);
            }
            let mut status =
                Status::deadline_exceeded(format!("the server gave no answer within {limit:.1?}"));
            status.set_source(Arc::new(elapsed));
            Err(status)
        })
    }

    /// Whether the same call may work later: the server or its database was away or overloaded.
    pub fn is_transient(status: &Status) -> bool {
        // A connection that breaks in mid-call has no code of its own, but it does have a source.
        matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
            || std::error::Error::source(status).is_some()
    }
}
