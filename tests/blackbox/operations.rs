//! Starting, upgrading, restoring and observing a server.

use futures_util::stream;
use nix::sys::signal::Signal;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::support::*;

#[tokio::test]
async fn health_and_reflection_need_no_token_and_all_else_does() {
    let server = Server::start().await;
    let stranger = Api::new(&server.process.url, "the-admin-tokeN");
    assert!(stranger.is_serving().await);
    assert_refused(stranger.try_emit(event("a")).await, Code::Unauthenticated, "wrong");

    let request = ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        ..Default::default()
    };
    let answers = ServerReflectionClient::new(stranger.transport())
        .server_reflection_info(stream::iter([request]))
        .await;
    let services = format!("{:?}", answers.unwrap().into_inner().message().await.unwrap());
    assert!(
        services.contains("hooklane.v1.EmitService") && services.contains("grpc.health.v1.Health")
    );
}

#[tokio::test]
async fn bad_settings_stop_the_start_and_say_what_to_do() {
    let url = Database::new().await.url();
    assert!(
        failure_of(server_command(&url).env_remove("HOOKLANE_ADMIN_TOKEN"))
            .await
            .contains("--admin-token")
    );
    assert!(
        failure_of(server_command(&url).env_remove("HOOKLANE_ENCRYPTION_KEY"))
            .await
            .contains("keygen")
    );
    for (flag, words) in [
        ("--encryption-key=c2hvcnQ=", "32 bytes"),
        ("--admin-token=", "not empty"),
        ("--listen=0.0.0.0:0", "--plaintext"),
        ("--timeout=3m", "2m"),
        ("--retry=eager", "patient"),
        ("--ca-file=/dev/null", "no PEM certificate"),
        ("--database-url=mysql://u:hush@localhost/d", "not like postgres://"),
    ] {
        let said = failure_of(server_command(&url).arg(flag)).await;
        assert!(said.contains(words) && !said.contains("hush"), "{flag}: {said}");
    }
    let key = output_of(command(SERVER).arg("keygen")).await;
    Process::spawn(server_command(&url).env("HOOKLANE_ENCRYPTION_KEY", key)).await;
}

#[tokio::test]
async fn a_later_schema_is_used_unless_it_shuts_this_server_out() {
    let database = Database::new().await;
    let unmigrated = || {
        let mut command = server_command(&database.url());
        command.env("HOOKLANE_NO_MIGRATE", "1");
        command
    };
    assert!(failure_of(&mut unmigrated()).await.contains("run `hooklane-server migrate`"));
    output_of(command(SERVER).args(["migrate", "--database-url", &database.url()])).await;
    Process::spawn(&mut unmigrated()).await;
    assert_eq!(
        database.count("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await,
        0
    );

    database
        .execute(
            "ALTER TABLE hooklane.endpoints ADD later integer;
             INSERT INTO hooklane.migrations VALUES (999, 'later', now(), true, '', 0)",
        )
        .await;
    Server::on(&database, &["--dev"]).await.add_endpoint(&Receiver::ok().await).await;
    database.execute("UPDATE hooklane.meta SET oldest_server = '10.0.0'").await;
    assert!(
        failure_of(&mut server_command(&database.url()))
            .await
            .contains("needs hooklane-server 10.0.0 or later")
    );
}

#[tokio::test]
async fn waiting_events_survive_a_dump_and_a_restore() {
    let flags = ["--dev", "--lease=2s"];
    let (mut server, receiver) = (Server::with(&flags).await, Receiver::ok().await);
    let added = server.add_disabled(receiver.endpoint()).await;
    let mut ids = server.emit_all(vec![event("queued"); 20]).await;
    server.process.end(Signal::SIGKILL).await;
    server.database.execute("SELECT hooklane.emit('acme', 'in.inbox', '1', id => 'inbox')").await;
    let dump = TextFile::new(server.database.tool("pg_dump", &["--schema=hooklane"]).await);

    let restored = Database::new().await;
    restored.tool("psql", &["--set=ON_ERROR_STOP=1", "--file", dump.path()]).await;
    let server = Server::on(&restored, &flags).await;
    server.enable(&added.id).await;
    ids.extend(["inbox".into(), server.emit_one(event("new")).await]);
    assert_eq!(receiver.next_ids(22).await, ids);
    assert!(receiver.all()[0].is_signed_with(&added.secret));
}

#[tokio::test]
async fn tls_serves_grpc_and_http_on_one_port() {
    let authority = Authority::generate();
    let (identity, token) = (authority.issue("localhost", 2999), TextFile::new("from-a-file\n"));
    let mut server = server_command(&Database::new().await.url());
    server.env_remove("HOOKLANE_ADMIN_TOKEN").args([
        "--listen=127.0.0.1:0",
        "--admin-token-file",
        token.path(),
    ]);
    let server = Process::spawn(server.args([
        "--tls-cert",
        identity.certificate.path(),
        "--tls-key",
        identity.key.path(),
    ]))
    .await;
    let url = server.url.replace("127.0.0.1", "localhost");

    let stats = ["stats", "--server", &url, "--token-file", token.path()];
    assert!(
        output_of(command(CLI).args(stats).args(["--server-ca", authority.file.path()]))
            .await
            .contains("Backlog")
    );
    assert!(failure_of(command(CLI).args(stats)).await.contains("certificate"));
    let trusted =
        reqwest::Certificate::from_pem(&std::fs::read(authority.file.path()).unwrap()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([trusted])
        .http1_only()
        .build()
        .unwrap();
    assert_eq!(client.get(format!("{url}/readyz")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn metrics_show_the_backlog_and_name_no_endpoint() {
    let mut server =
        Server::with(&["--dev", "--metrics-listen=127.0.0.1:0", "--log-format=json"]).await;
    let receiver = Receiver::answering([200, 500]).await;
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..receiver.endpoint() }).await;
    server.emit(["a", "b", "c"]).await;
    server.attempts_of(&added.id, 2).await;
    until("the backlog", async || server.metric("hooklane_pending_deliveries").await == 2.0).await;

    assert!(server.metric("hooklane_oldest_pending_age_seconds").await > 0.0);
    assert_eq!(server.metric("hooklane_events_emitted_total").await, 3.0);
    assert_eq!(server.metric("hooklane_attempts_total{outcome=\"failure\"}").await, 1.0);
    let text = http_client()
        .get(server.process.metrics_url.as_ref().unwrap())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(!text.contains(&added.id) && !text.contains(OWNER));
    assert_eq!(
        http_client().get(format!("{}/metrics", server.process.url)).send().await.unwrap().status(),
        404
    );

    server.process.end(Signal::SIGTERM).await;
    let line: serde_json::Value =
        serde_json::from_str(server.process.log().lines().last().unwrap()).unwrap();
    assert!(line["level"] == "INFO" && line["message"].as_str().unwrap().starts_with("stopping"));
}
