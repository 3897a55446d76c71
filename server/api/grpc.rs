//! The gRPC adapter. Each RPC is the operation of the same name.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use hooklane::v1::{
    self, delivery_service_server as deliveries, emit_service_server as emit,
    endpoint_service_server as endpoints, event_type_service_server as event_types,
    token_service_server as tokens,
};
use tonic::{Request, Response, Status, service::Routes};
use tonic_health::{
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use super::{Api, auth::Caller, gate::EMIT_BYTES};

/// The names that health reports on, beside the empty one for the whole server.
pub const SERVICES: [&str; 5] = [
    deliveries::SERVICE_NAME,
    emit::SERVICE_NAME,
    endpoints::SERVICE_NAME,
    event_types::SERVICE_NAME,
    tokens::SERVICE_NAME,
];

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Grpc(Arc<Api>);

pub fn routes(api: &Arc<Api>, health: HealthReporter) -> anyhow::Result<axum::Router> {
    let grpc = || Grpc(api.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(emit::EmitServiceServer::new(grpc()).max_decoding_message_size(EMIT_BYTES))
        .add_service(endpoints::EndpointServiceServer::new(grpc()))
        .add_service(deliveries::DeliveryServiceServer::new(grpc()))
        .add_service(event_types::EventTypeServiceServer::new(grpc()))
        .add_service(tokens::TokenServiceServer::new(grpc()))
        .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .into_axum_router())
}

fn caller<T>(request: &mut Request<T>) -> Result<Caller, Status> {
    request.extensions_mut().remove().ok_or_else(|| Status::unauthenticated("no token"))
}

fn traceparent<T>(request: &Request<T>) -> String {
    request.metadata().get("traceparent").and_then(|it| it.to_str().ok()).unwrap_or_default().into()
}

macro_rules! service {
    ($service:path { $($method:ident($request:ident) -> $response:ident;)* } $($rest:item)*) => {
        #[tonic::async_trait]
        impl $service for Grpc {
            $(async fn $method(&self, mut request: Request<v1::$request>) -> Reply<v1::$response> {
                let caller = caller(&mut request)?;
                Ok(Response::new(self.0.$method(&caller, request.into_inner()).await?))
            })*
            $($rest)*
        }
    };
}

#[tonic::async_trait]
impl emit::EmitService for Grpc {
    async fn emit(&self, mut request: Request<v1::EmitRequest>) -> Reply<v1::EmitResponse> {
        let (caller, trace) = (caller(&mut request)?, traceparent(&request));
        Ok(Response::new(self.0.emit(&caller, request.into_inner(), &trace).await?))
    }

    async fn emit_batch(
        &self,
        mut request: Request<v1::EmitBatchRequest>,
    ) -> Reply<v1::EmitBatchResponse> {
        let (caller, trace) = (caller(&mut request)?, traceparent(&request));
        Ok(Response::new(self.0.emit_batch(&caller, request.into_inner(), &trace).await?))
    }

    async fn check_events(
        &self,
        mut request: Request<v1::CheckEventsRequest>,
    ) -> Reply<v1::CheckEventsResponse> {
        Ok(Response::new(self.0.check_events(&caller(&mut request)?, request.into_inner())?))
    }

    async fn broadcast(
        &self,
        mut request: Request<v1::BroadcastRequest>,
    ) -> Reply<v1::BroadcastResponse> {
        let (caller, trace) = (caller(&mut request)?, traceparent(&request));
        Ok(Response::new(self.0.broadcast(&caller, request.into_inner(), &trace).await?))
    }
}

service!(endpoints::EndpointService {
    create_endpoint(CreateEndpointRequest) -> CreateEndpointResponse;
    get_endpoint(GetEndpointRequest) -> GetEndpointResponse;
    list_endpoints(ListEndpointsRequest) -> ListEndpointsResponse;
    update_endpoint(UpdateEndpointRequest) -> UpdateEndpointResponse;
    delete_endpoint(DeleteEndpointRequest) -> DeleteEndpointResponse;
    enable_endpoint(EnableEndpointRequest) -> EnableEndpointResponse;
    disable_endpoint(DisableEndpointRequest) -> DisableEndpointResponse;
    get_secret(GetSecretRequest) -> GetSecretResponse;
    rotate_secret(RotateSecretRequest) -> RotateSecretResponse;
    test_endpoint(TestEndpointRequest) -> TestEndpointResponse;
    preview_endpoint(PreviewEndpointRequest) -> PreviewEndpointResponse;
    list_audit_entries(ListAuditEntriesRequest) -> ListAuditEntriesResponse;
    delete_owner(DeleteOwnerRequest) -> DeleteOwnerResponse;
});

service!(event_types::EventTypeService {
    declare_event_type(DeclareEventTypeRequest) -> DeclareEventTypeResponse;
    get_event_type(GetEventTypeRequest) -> GetEventTypeResponse;
    list_event_types(ListEventTypesRequest) -> ListEventTypesResponse;
    delete_event_type(DeleteEventTypeRequest) -> DeleteEventTypeResponse;
});

service!(tokens::TokenService {
    create_token(CreateTokenRequest) -> CreateTokenResponse;
    list_tokens(ListTokensRequest) -> ListTokensResponse;
    revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
    create_portal_link(CreatePortalLinkRequest) -> CreatePortalLinkResponse;
    reset_pull_token(ResetPullTokenRequest) -> ResetPullTokenResponse;
});

service!(deliveries::DeliveryService {
    list_events(ListEventsRequest) -> ListEventsResponse;
    get_delivery(GetDeliveryRequest) -> GetDeliveryResponse;
    list_deliveries(ListDeliveriesRequest) -> ListDeliveriesResponse;
    retry_delivery(RetryDeliveryRequest) -> RetryDeliveryResponse;
    skip_delivery(SkipDeliveryRequest) -> SkipDeliveryResponse;
    list_attempts(ListAttemptsRequest) -> ListAttemptsResponse;
    get_attempt(GetAttemptRequest) -> GetAttemptResponse;
    erase_event(EraseEventRequest) -> EraseEventResponse;
    replay_deliveries(ReplayDeliveriesRequest) -> ReplayDeliveriesResponse;
    skip_deliveries(SkipDeliveriesRequest) -> SkipDeliveriesResponse;
    get_stats(GetStatsRequest) -> GetStatsResponse;
    pull_events(PullEventsRequest) -> PullEventsResponse;
}
    type WatchAttemptsStream = BoxStream<'static, Result<v1::WatchAttemptsResponse, Status>>;

    async fn watch_attempts(&self, mut request: Request<v1::WatchAttemptsRequest>) -> Reply<Self::WatchAttemptsStream> {
        let caller = caller(&mut request)?;
        let stream = self.0.clone().watch_attempts(caller, request.into_inner()).await?;
        Ok(Response::new(stream.err_into().boxed()))
    }
);
