//! The public port, and the calls that the portal needs. `tests/portal` drives its screens.

use std::net::SocketAddr;

use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use crate::support::*;

/// Where it leads, and its token.
async fn link(server: &Server, request: v1::CreatePortalLinkRequest) -> (String, String) {
    let request = v1::CreatePortalLinkRequest { owner: OWNER.into(), ..request };
    let url = server.tokens().create_portal_link(request).await.unwrap().into_inner().url;
    let (root, token) = url.split_once("/portal/#token=").unwrap();
    (root.into(), token.into())
}

async fn get(url: String, token: &str) -> (u16, String) {
    let response = http_client().get(url).bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_link_is_a_short_lived_owners_token_on_the_apis_port() {
    let server = Server::start().await;
    let printed =
        output_of(&mut server.cli(&["portal", OWNER, "--actor=Ada", "--read-only"])).await;
    let (root, token) = printed.trim().split_once("/portal/#token=").unwrap();
    assert_eq!(root, server.process.url);
    let screen = || format!("{root}/portal/screens/endpoints");
    assert!(get(screen(), token).await.1.contains("Ada · read-only"));
    assert_eq!((get(screen(), TOKEN).await.0, get(screen(), "hlk_no").await.0), (403, 401));

    let info = server
        .tokens()
        .list_tokens(v1::ListTokensRequest::default())
        .await
        .unwrap()
        .into_inner()
        .tokens
        .remove(0);
    let lasts = info.expire_time.unwrap().seconds - info.create_time.unwrap().seconds;
    assert_eq!(
        (info.role(), &*info.owner, info.read_only, lasts),
        (v1::Role::Owner, OWNER, true, 3_600)
    );

    let reader = Api::new(root, token);
    let pulled = server.add(pulling()).await.id;
    assert_refused(
        reader.try_pull(&pulled, "", 0, false).await,
        Code::PermissionDenied,
        "read-only",
    );
    assert_refused(reader.try_delete(&pulled, true).await, Code::PermissionDenied, "read-only");
    for (request, field) in [
        (json!({}), "owner"),
        (json!({ "owner": "_system" }), "owner"),
        (json!({ "owner": OWNER, "ttl": "604801s" }), "ttl"),
    ] {
        let (status, error) =
            server.post(TOKEN, "/hooklane.v1.TokenService/CreatePortalLink", request).await;
        assert!(status == 400 && error["message"].as_str().unwrap().starts_with(field), "{error}");
    }
    let request = v1::CreateTokenRequest {
        role: v1::Role::Admin.into(),
        read_only: true,
        ..Default::default()
    };
    assert_refused(server.tokens().create_token(request).await, Code::InvalidArgument, "read_only");
}

#[tokio::test]
async fn the_public_port_has_the_portal_and_takes_only_owners_tokens() {
    let server = Server::with(&["--dev", "--public-listen=127.0.0.1:0"]).await;
    let (public, owners) = link(&server, Default::default()).await;
    assert_eq!(get(format!("{public}/portal/log"), "").await.0, 200);
    assert_eq!(get(format!("{}/portal/log", server.process.url), "").await.0, 404);

    let (owner, id) = (Api::new(&public, &owners), server.add(pulling()).await.id);
    let request = v1::ResetPullTokenRequest { endpoint_id: id.clone() };
    let puller = Api::new(
        &public,
        &owner.tokens().reset_pull_token(request).await.unwrap().into_inner().token,
    );
    puller.try_pull(&id, "", 0, false).await.unwrap();

    let mut others = vec![TOKEN.to_owned()];
    for role in [v1::Role::Admin, v1::Role::Emit, v1::Role::Read] {
        others.push(server.token(role, "").await.token);
    }
    for token in others {
        let api = Api::new(&public, &token);
        assert_refused(api.try_get(&id).await, Code::Unauthenticated, "only owners' tokens");
        assert_refused(
            api.try_emit(event("a")).await,
            Code::Unauthenticated,
            "only owners' tokens",
        );
        for path in ["/v1/webhooks", "/portal/screens/log", "/hooklane.v1.TokenService/ListTokens"]
        {
            let answer = get(format!("{public}{path}"), &token).await;
            assert_eq!((answer.0, &answer), (401, &get(format!("{public}{path}"), "wrong").await));
        }
    }
}

#[tokio::test]
async fn settings_that_would_leak_a_token_or_cannot_work_stop_the_start() {
    for (flag, cause) in [
        ("--public-listen=0.0.0.0:0", "--public-listen 0.0.0.0:0 is not loopback"),
        ("--public-url=http://hooks.example.com", "is not https"),
        ("--public-url=https://example.com/?a", "no user, query or fragment"),
        ("--portal-return-url=javascript:alert(1)", "starts with https://"),
        ("--portal-accent=red;}", "a colour such as"),
        ("--portal-logo=logo.html", "must end in .svg"),
    ] {
        let error = failure_of(server_command("postgres://127.0.0.1:1/none").arg(flag)).await;
        assert!(error.contains(cause), "{error}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_client_of_the_public_port_loses_only_its_own_silent_connections() {
    let server =
        Server::with(&["--public-listen=127.0.0.1:0", "--public-client-connections=3"]).await;
    let (public, token) = link(&server, Default::default()).await;
    let to: SocketAddr = public.trim_start_matches("http://").parse().unwrap();
    let connect = async |from: &str| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(format!("{from}:0").parse().unwrap()).unwrap();
        socket.connect(to).await.unwrap()
    };
    let is_served = async |stream: &mut TcpStream, token: &str| {
        let request = format!(
            "GET /portal/screens/session HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await.is_ok()
            && stream.read(&mut [0; 4096]).await.is_ok_and(|it| it > 0)
    };
    let (mut other, mut known) = (connect("127.0.0.2").await, connect("127.0.0.3").await);
    assert!(is_served(&mut known, &token).await);
    let mut silent = Vec::new();
    for _ in 0..10 {
        silent.push(connect("127.0.0.3").await);
    }
    // Connections are accepted in order, so after this answer all ten have been.
    assert!(is_served(&mut connect("127.0.0.4").await, "").await);

    let mut served = 0;
    for stream in &mut silent {
        served += usize::from(is_served(stream, "").await);
    }
    assert_eq!(served, 3);
    assert!(is_served(&mut other, "").await && is_served(&mut known, &token).await);
    until("a new one to take a place", async || {
        is_served(&mut connect("127.0.0.3").await, "").await
    })
    .await;
}

#[tokio::test]
async fn a_reset_ends_the_pull_tokens_of_that_endpoint_alone() {
    let server = Server::start().await;
    let (owner, stranger) = (server.as_owner(OWNER).await, server.as_owner("other").await);
    let (first, second) = (server.add(pulling()).await.id, server.add(pulling()).await.id);
    let reset = async |api: &Api, id: &str| {
        let made = api
            .tokens()
            .reset_pull_token(v1::ResetPullTokenRequest { endpoint_id: id.into() })
            .await?;
        Ok::<_, tonic::Status>(Api::new(&server.process.url, &made.into_inner().token))
    };
    let (old, beside) =
        (reset(&owner, &first).await.unwrap(), reset(&owner, &second).await.unwrap());
    old.try_pull(&first, "", 0, false).await.unwrap();
    futures_util::future::try_join_all([(); 8].map(|()| reset(&owner, &first))).await.unwrap();
    assert_eq!(
        server.database.count("SELECT count(*) FROM hooklane.tokens WHERE role = 5").await,
        2
    );
    let new = reset(&owner, &first).await.unwrap();
    assert_refused(old.try_pull(&first, "", 0, false).await, Code::Unauthenticated, "revoked");
    new.try_pull(&first, "", 0, false).await.unwrap();
    beside.try_pull(&second, "", 0, false).await.unwrap();
    assert_refused(reset(&stranger, &first).await.map(drop), Code::NotFound, "endpoint");
    let pushed = server.add(endpoint("http://127.0.0.1:1/")).await.id;
    assert_refused(reset(&owner, &pushed).await.map(drop), Code::FailedPrecondition, "has a URL");
}

#[tokio::test]
async fn a_search_of_deliveries_gives_each_once_at_any_page_size() {
    let server = Server::start().await;
    let about = |subject: &str| v1::Event { subject: subject.into(), ..event("order.paid") };
    // Some events have no delivery, and one has a late one.
    server.emit_all(vec![about("orders/7"); 4]).await;
    let mut endpoints = Vec::new();
    for _ in 0..3 {
        endpoints.push(server.add(pulling()).await.id);
    }
    server.emit_all(["orders/7", "orders/8", "orders/7", "orders/7"].map(about)).await;
    let list = async |request: &v1::ListDeliveriesRequest| {
        server.deliveries().list_deliveries(request.clone()).await.unwrap().into_inner()
    };
    let all = v1::ListDeliveriesRequest::default();
    let id = list(&all).await.deliveries.pop().unwrap().id;
    server.deliveries().skip_delivery(v1::SkipDeliveryRequest { id: id.clone() }).await.unwrap();
    server.deliveries().retry_delivery(v1::RetryDeliveryRequest { id }).await.unwrap();

    for (page_size, endpoint_id) in
        [1, 2, 4, 50].into_iter().flat_map(|it| [(it, ""), (it, &*endpoints[0])])
    {
        let mut request =
            v1::ListDeliveriesRequest { endpoint_id: endpoint_id.into(), ..all.clone() };
        let mut expected = list(&request).await.deliveries;
        expected.retain(|it| it.event.as_ref().unwrap().subject == "orders/7");
        // The replay is listed with its event, before that event's first deliveries.
        let firsts = if endpoint_id.is_empty() { 3 } else { 1 };
        let place = expected.len() - firsts;
        expected[..place].rotate_left(usize::from(place > 2 * firsts));

        (request.query, request.page_size) = ("order 7".into(), page_size);
        let mut found = Vec::new();
        loop {
            let page = list(&request).await;
            found.extend(page.deliveries);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        assert_eq!(found, expected, "pages of {page_size}");
    }
}
