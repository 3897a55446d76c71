//! What each role may do.

use std::collections::BTreeSet;

use prost_reflect::DescriptorPool;
use v1::Role::{self, Admin, Emit, Owner, Pull, Read};

use crate::support::*;

const ADMINS: &[Role] = &[Admin];
const EMITTERS: &[Role] = &[Admin, Emit];
const READERS: &[Role] = &[Admin, Read, Owner];
const MANAGERS: &[Role] = &[Admin, Owner];

/// Every RPC and route, with the roles that may call it.
const RIGHTS: &[(&str, &[Role])] = &[
    ("EmitService/Emit", EMITTERS),
    ("EmitService/EmitBatch", EMITTERS),
    ("EmitService/CheckEvents", EMITTERS),
    ("EndpointService/ListAuditEntries", READERS),
    ("DeliveryService/GetAttempt", READERS),
    ("DeliveryService/EraseEvent", ADMINS),
    ("EmitService/Broadcast", EMITTERS),
    ("EndpointService/PreviewEndpoint", MANAGERS),
    ("EndpointService/CreateEndpoint", MANAGERS),
    ("EndpointService/GetEndpoint", READERS),
    ("EndpointService/ListEndpoints", READERS),
    ("EndpointService/UpdateEndpoint", MANAGERS),
    ("EndpointService/DeleteEndpoint", MANAGERS),
    ("EndpointService/EnableEndpoint", MANAGERS),
    ("EndpointService/DisableEndpoint", MANAGERS),
    ("EndpointService/GetSecret", MANAGERS),
    ("EndpointService/RotateSecret", MANAGERS),
    ("EndpointService/TestEndpoint", MANAGERS),
    ("EndpointService/DeleteOwner", ADMINS),
    ("DeliveryService/ListEvents", &[Admin, Read]),
    ("DeliveryService/GetDelivery", READERS),
    ("DeliveryService/ListDeliveries", READERS),
    ("DeliveryService/RetryDelivery", MANAGERS),
    ("DeliveryService/SkipDelivery", MANAGERS),
    ("DeliveryService/ListAttempts", READERS),
    ("DeliveryService/WatchAttempts", READERS),
    ("DeliveryService/ReplayDeliveries", MANAGERS),
    ("DeliveryService/SkipDeliveries", MANAGERS),
    ("DeliveryService/GetStats", READERS),
    ("DeliveryService/PullEvents", &[Admin, Owner, Pull]),
    ("EventTypeService/DeclareEventType", ADMINS),
    ("EventTypeService/ListEventTypes", READERS),
    ("EventTypeService/DeleteEventType", ADMINS),
    ("TokenService/CreateToken", ADMINS),
    ("TokenService/CreatePortalLink", ADMINS),
    ("TokenService/ResetPullToken", MANAGERS),
    ("EventTypeService/GetEventType", READERS),
    ("TokenService/ListTokens", ADMINS),
    ("TokenService/RevokeToken", ADMINS),
    ("GET /v1/webhooks", READERS),
    ("POST /v1/webhooks", MANAGERS),
    ("GET /v1/webhooks/{id}", READERS),
    ("PATCH /v1/webhooks/{id}", MANAGERS),
    ("DELETE /v1/webhooks/{id}", MANAGERS),
    ("GET /v1/webhooks/{id}/secret", MANAGERS),
    ("POST /v1/webhooks/{id}/rotate", MANAGERS),
    ("POST /v1/webhooks/{id}/test", MANAGERS),
    ("POST /v1/webhooks/{id}/enable", MANAGERS),
    ("GET /v1/webhooks/{id}/deliveries", READERS),
    ("GET /v1/webhooks/{id}/attempts", READERS),
    ("GET /v1/webhooks/deliveries", READERS),
    ("POST /v1/webhooks/deliveries/{id}/retry", MANAGERS),
    ("POST /v1/webhooks/{id}/pull", &[Admin, Owner, Pull]),
    ("POST /v1/events", EMITTERS),
];

/// Makes a call with the least input that it takes, and says how its token fared.
async fn verdict(server: &Server, call: &str, token: &str) -> &'static str {
    let (client, url) = (http_client(), &server.process.url);
    let request = match call.split_once(' ') {
        Some((method, path)) => {
            client.request(method.parse().unwrap(), format!("{url}{path}")).body(match call {
                "POST /v1/events" => r#"{"owner": "", "type": ""}"#,
                "PATCH /v1/webhooks/{id}" => r#"{"enabled": true}"#,
                _ => "",
            })
        }
        None => client
            .post(format!("{url}/hooklane.v1.{call}"))
            .header("content-type", "application/grpc-web+proto")
            .body(vec![0; 5]),
    };
    let response = request.bearer_auth(token).send().await.unwrap();
    match (
        response.status().as_u16(),
        response.headers().get("grpc-status").map(|it| it.to_str().unwrap()),
    ) {
        (401, _) | (_, Some("16")) => "unknown",
        (403, _) | (_, Some("7")) => "denied",
        (405 | 500, _) | (_, Some("12" | "13")) => "broken",
        _ => "allowed",
    }
}

async fn caller(server: &Server, role: Role) -> Api {
    Api::new(
        &server.process.url,
        &server.token(role, if role == Owner { OWNER } else { "" }).await.token,
    )
}

#[tokio::test]
async fn every_rpc_and_route_is_held_to_every_role() {
    let server = Server::start().await;
    let mut calls = BTreeSet::new();
    for service in DescriptorPool::decode(v1::DESCRIPTORS).unwrap().services() {
        calls.extend(
            service.methods().map(|method| format!("{}/{}", service.name(), method.name())),
        );
    }
    let document =
        http_client().get(format!("{}/v1/openapi.json", server.process.url)).send().await.unwrap();
    let document: serde_json::Value =
        serde_json::from_slice(&document.bytes().await.unwrap()).unwrap();
    for (path, item) in document["paths"].as_object().unwrap() {
        calls.extend(
            item.as_object()
                .unwrap()
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    assert_eq!(
        calls,
        RIGHTS.iter().map(|(call, _)| call.to_string()).collect(),
        "each needs an entry in RIGHTS"
    );

    let pulled = server.add(pulling()).await.id;
    for role in [Admin, Emit, Read, Owner, Pull] {
        let request = v1::CreateTokenRequest {
            role: role.into(),
            owner: if role == Owner { OWNER.into() } else { String::new() },
            endpoint_id: if role == Pull { pulled.clone() } else { String::new() },
            ..Default::default()
        };
        let token = server.tokens().create_token(request).await.unwrap().into_inner().token;
        for (call, allowed) in RIGHTS {
            let expected = if allowed.contains(&role) { "allowed" } else { "denied" };
            assert_eq!(verdict(&server, call, &token).await, expected, "{role:?}: {call}");
        }
    }
    for (call, _) in RIGHTS {
        assert_eq!(verdict(&server, call, "hlk_nonsense").await, "unknown", "{call}");
    }
}

#[tokio::test]
async fn to_an_owner_anything_of_another_is_not_found() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let (owner, theirs) = (
        caller(&server, Owner).await,
        server.add(v1::Endpoint { owner: "other".into(), ..receiver.endpoint() }).await.id,
    );
    let mut watch = owner.watch_all("").await;
    let their_event = server.emit_one(event_for("other")).await;
    let delivery = server.attempts_of(&theirs, 1).await.remove(0).delivery_id;

    let id = || theirs.clone();
    let watch_with = async |filter| owner.try_watch(filter, "").await.map(drop);
    for result in [
        owner.try_get(&theirs).await.map(drop),
        owner.try_update(&theirs, "description", Default::default()).await.map(drop),
        owner.try_delete(&theirs, true).await,
        owner.try_ping(&theirs).await.map(drop),
        owner.try_retry(&delivery).await.map(drop),
        owner.try_skip(&delivery).await.map(drop),
        owner
            .try_add(v1::Endpoint {
                owner: "other".into(),
                retry_policy: None,
                ..receiver.endpoint()
            })
            .await
            .map(drop),
        owner.endpoints().get_secret(v1::GetSecretRequest { id: id() }).await.map(drop),
        owner
            .endpoints()
            .rotate_secret(v1::RotateSecretRequest { id: id(), ..Default::default() })
            .await
            .map(drop),
        owner.endpoints().enable_endpoint(v1::EnableEndpointRequest { id: id() }).await.map(drop),
        owner.endpoints().disable_endpoint(v1::DisableEndpointRequest { id: id() }).await.map(drop),
        owner
            .deliveries()
            .get_delivery(v1::GetDeliveryRequest { id: delivery.clone() })
            .await
            .map(drop),
        owner
            .deliveries()
            .list_deliveries(v1::ListDeliveriesRequest { endpoint_id: id(), ..Default::default() })
            .await
            .map(drop),
        owner
            .deliveries()
            .skip_deliveries(v1::SkipDeliveriesRequest { endpoint_id: id(), ..Default::default() })
            .await
            .map(drop),
        owner
            .deliveries()
            .replay_deliveries(v1::ReplayDeliveriesRequest {
                endpoint_id: id(),
                scope: 3,
                ..Default::default()
            })
            .await
            .map(drop),
        watch_with(v1::AttemptFilter { owner: "other".into(), ..Default::default() }).await,
        watch_with(v1::AttemptFilter { delivery_id: delivery.clone(), ..Default::default() }).await,
    ] {
        assert_refused(result, Code::NotFound, "there is no");
    }
    assert!(
        owner.deliveries_of("").await.is_empty()
            && owner.attempts(Default::default()).await.is_empty()
    );
    assert_eq!(
        owner.attempts(v1::AttemptFilter { event_id: their_event, ..Default::default() }).await,
        []
    );

    let own = owner.add(v1::Endpoint { url: receiver.url.clone(), ..Default::default() }).await;
    let listed = owner
        .endpoints()
        .list_endpoints(v1::ListEndpointsRequest::default())
        .await
        .unwrap()
        .into_inner()
        .endpoints;
    assert_eq!(
        listed.iter().map(|it| (&*it.id, &*it.owner)).collect::<Vec<_>>(),
        [(&*own.id, OWNER)]
    );
    server.emit(["own"]).await;
    assert_eq!(next_attempt(&mut watch).await.0.event_type, "own");
}

#[tokio::test]
async fn an_owner_is_treated_as_a_stranger() {
    let (server, receiver) =
        (Server::with(&["--allow-http", "--allow-network=127.0.0.1"]).await, Receiver::ok().await);
    let (owner, plain) = (
        caller(&server, Owner).await,
        v1::Endpoint { url: receiver.url.clone(), ..Default::default() },
    );
    for (field, endpoint) in [
        ("id", v1::Endpoint { id: "mine".into(), ..plain.clone() }),
        ("retry_policy", receiver.endpoint()),
        ("timeout", v1::Endpoint { timeout: Some(millis(1)), ..plain.clone() }),
        ("concurrency", v1::Endpoint { concurrency: 17, ..plain.clone() }),
    ] {
        assert_refused(owner.try_add(endpoint).await, Code::PermissionDenied, field);
    }
    let private = owner
        .try_add(v1::Endpoint { url: "http://127.0.0.2/".into(), ..plain.clone() })
        .await
        .unwrap_err();
    assert_eq!(private.message(), "endpoint.url: its host must resolve to a public address");

    let id = owner.add(plain.clone()).await.id;
    assert_refused(
        owner.try_update(&id, "timeout", plain.clone()).await,
        Code::PermissionDenied,
        "timeout",
    );
    for _ in 1..50 {
        owner.add(plain.clone()).await;
    }
    assert_refused(owner.try_add(plain).await, Code::ResourceExhausted, "50 endpoints");
    until("the limit on tests", async || {
        owner.try_ping(&id).await.is_err_and(|it| it.message().contains("1 a second"))
    })
    .await;
    assert!(receiver.count() >= 20);
    let mut watches = futures_util::future::join_all((0..16).map(|_| owner.watch_all(""))).await;
    assert_refused(
        owner.try_watch(Default::default(), "").await,
        Code::ResourceExhausted,
        "16 watches",
    );
    watches.pop();
    until("a watch to be free", async || owner.try_watch(Default::default(), "").await.is_ok())
        .await;
    let huge = v1::Endpoint { description: "x".repeat(300_000), ..Default::default() };
    assert_refused(owner.try_add(huge).await, Code::InvalidArgument, "256 KiB");

    let request = v1::CreateTokenRequest {
        role: Owner.into(),
        owner: "_system".into(),
        ..Default::default()
    };
    assert_refused(server.tokens().create_token(request).await, Code::InvalidArgument, "_system");
}

#[tokio::test]
async fn a_reader_sees_no_path_and_no_response() {
    let server = Server::start().await;
    let receiver = Receiver::new(async |_| {
        axum::response::IntoResponse::into_response((http::StatusCode::GONE, "hush"))
    })
    .await;
    let (reader, added) = (
        caller(&server, Read).await,
        server.add(endpoint(&format!("{}hush?key=hush", receiver.url))).await,
    );
    let mut watch = reader.watch_all("").await;
    server.emit(["order.created"]).await;

    let (watched, _) = next_attempt(&mut watch).await;
    assert_eq!(watched.url, receiver.url.trim_end_matches('/'));
    until("the alert", async || reader.events(Default::default()).await.len() == 2).await;
    let searched = reader
        .endpoints()
        .list_endpoints(v1::ListEndpointsRequest { query: "hush".into(), ..Default::default() })
        .await;
    assert_eq!(searched.unwrap().into_inner().endpoints, []);
    let seen = (
        watched,
        reader.try_get(&added.id).await,
        reader.attempts(Default::default()).await,
        reader.events(Default::default()).await,
    );
    assert!(!format!("{seen:?}").contains("hush"));
    assert_eq!(server.attempts_of(&added.id, 1).await[0].response_body, "hush");
}

#[tokio::test]
async fn revoking_or_expiry_ends_a_token_and_its_streams_on_every_server() {
    let one = Server::start().await;
    let (two, created) = (Server::on(&one.database, &[]).await, one.token(Read, "").await);
    let request = v1::CreateTokenRequest {
        role: Read.into(),
        ttl: Some(millis(3_000)),
        ..Default::default()
    };
    let expiring = one.tokens().create_token(request).await.unwrap().into_inner();
    let [revoked, expired] =
        [&created.token, &expiring.token].map(|token| Api::new(&two.process.url, token));
    let watches = [revoked.watch_all("").await, expired.watch_all("").await];

    one.tokens()
        .revoke_token(v1::RevokeTokenRequest { id: created.info.unwrap().id })
        .await
        .unwrap();
    for (mut watch, (api, words)) in
        watches.into_iter().zip([(revoked, "revoked"), (expired, "expired")])
    {
        watch.message().await.unwrap();
        assert_refused(
            soon("the stream to end", watch.message()).await,
            Code::Unauthenticated,
            words,
        );
        assert_refused(api.try_get("any").await, Code::Unauthenticated, words);
    }
    let listed = two
        .tokens()
        .list_tokens(v1::ListTokensRequest::default())
        .await
        .unwrap()
        .into_inner()
        .tokens;
    assert_eq!(listed, [expiring.info.unwrap()]);
}

#[tokio::test]
async fn an_owner_cannot_tell_a_private_name_from_none() {
    let server = Server::with(&["--allow-http"]).await;
    let owner = caller(&server, Owner).await;
    for url in ["http://db.localhost/".into(), crate::guard::unresolvable()] {
        let id = owner.add_disabled(v1::Endpoint { url, ..Default::default() }).await.id;
        assert_eq!(
            owner.try_ping(&id).await.unwrap().error,
            "the host does not resolve to a public address"
        );
    }
}
