//! Signing secrets and the key that encrypts them.

use nix::sys::signal::Signal;

use crate::support::*;

const OTHER_KEY: &str = "ZmVkY2JhOTg3NjU0MzIxMGZlZGNiYTk4NzY1NDMyMTA=";

#[tokio::test]
async fn brought_secrets_verify_and_empty_ones_are_refused() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let create = |secret: &str| {
        server.try_create(v1::CreateEndpointRequest {
            endpoint: Some(receiver.endpoint()),
            secret: secret.into(),
            ..Default::default()
        })
    };
    assert_refused(create("whsec_").await, Code::InvalidArgument, "secret: the secret is empty");
    assert_refused(create("whsec_!!!").await, Code::InvalidArgument, "not base64");

    let padded = "whsec_+/+/MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLQ==";
    for (secret, official) in
        [(padded, padded), (padded.trim_end_matches('='), padded), ("hello", "whsec_aGVsbG8=")]
    {
        let added = create(secret).await.unwrap();
        server.try_ping(&added.id).await.unwrap();
        let arrival = receiver.next().await;
        assert!(added.secret == secret && arrival.is_signed_with(secret));
        standardwebhooks::Webhook::new(official)
            .unwrap()
            .verify(&arrival.body, &arrival.headers)
            .unwrap();
    }
}

#[tokio::test]
async fn a_retry_after_a_rotation_verifies_with_both_secrets() {
    let (server, receiver) = (Server::start().await, Receiver::answering([500, 200]).await);
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..receiver.endpoint() }).await;
    server.emit(["order.created"]).await;
    let (first, attempt) =
        (receiver.next().await, server.attempts_of(&added.id, 1).await.remove(0));

    let new = server.rotate(&added.id, None).await;
    let sent_at: i64 = first.header("webhook-timestamp").parse().unwrap();
    until("the next second", async || chrono::Utc::now().timestamp() > sent_at).await;
    server.try_retry(&attempt.delivery_id).await.unwrap();

    let second = receiver.next().await;
    assert_eq!((second.id(), &second.body), (first.id(), &first.body));
    assert_ne!(second.header("webhook-timestamp"), first.header("webhook-timestamp"));
    assert!(
        second.is_signed_with(&added.secret)
            && second.is_signed_with(&new)
            && !first.is_signed_with(&new)
    );
}

#[tokio::test]
async fn an_old_secret_signs_until_its_overlap_ends() {
    let (server, receiver) = (Server::start().await, Receiver::ok().await);
    let Added { id, secret: first } = server.add_endpoint(&receiver).await;
    let signs = async |secret: &str| {
        server.emit(["order.created"]).await;
        receiver.next().await.is_signed_with(secret)
    };
    let second = server.rotate(&id, None).await;
    let third = server.rotate(&id, Some(millis(300))).await;
    until("the short overlap to end", async || !signs(&second).await).await;
    assert!(signs(&first).await && signs(&third).await);

    let fourth = server.rotate(&id, Some(millis(0))).await;
    assert!(!signs(&first).await && !signs(&third).await && signs(&fourth).await);
    assert_eq!(
        server
            .endpoints()
            .get_secret(v1::GetSecretRequest { id })
            .await
            .unwrap()
            .into_inner()
            .secret,
        fourth
    );
}

#[tokio::test]
async fn secrets_are_in_no_dump_listing_or_log() {
    let (server, receiver) = (Server::with(&["--dev", "--log=debug"]).await, Receiver::ok().await);
    let headers = [("x-key".into(), "header-marker".into())].into();
    let added = server
        .add(v1::Endpoint { headers, description: "plain-marker".into(), ..receiver.endpoint() })
        .await;
    let (rotated, token) =
        (server.rotate(&added.id, None).await, server.token(v1::Role::Read, "").await.token);
    server.emit(["order.created"]).await;
    receiver.next().await;

    let listing =
        server.endpoints().list_endpoints(v1::ListEndpointsRequest::default()).await.unwrap();
    let shown = format!("{listing:?} {} {}", server.process.banner, server.process.log());
    assert!(server.database.dump_holds("plain-marker").await);
    for secret in [&added.secret[6..], &rotated[6..], "header-marker", &token[4..], TOKEN, KEY] {
        assert!(!shown.contains(secret) && !server.database.dump_holds(secret).await, "{secret}");
    }
    let help = output_of(server_command("postgres://u:hush@localhost/d").arg("--help")).await;
    assert!(
        help.contains("HOOKLANE_ENCRYPTION_KEY")
            && ![KEY, TOKEN, "hush"].iter().any(|it| help.contains(it))
    );
}

#[tokio::test]
async fn the_encryption_key_is_rotated_while_servers_run() {
    let (database, receiver) = (Database::new().await, Receiver::ok().await);
    let new_key = TextFile::new(format!("\u{feff}{OTHER_KEY}\r\n"));
    let with_new_key = || {
        let mut command = server_command(&database.url());
        command.env_remove("HOOKLANE_ENCRYPTION_KEY").args([
            "--dev",
            "--encryption-key-file",
            new_key.path(),
        ]);
        command
    };
    let mut old = Server::on(&database, &["--dev", "--spare-encryption-key", OTHER_KEY]).await;
    assert!(failure_of(&mut with_new_key()).await.contains("does not match this database"));
    let before = old.add_endpoint(&receiver).await;

    let new = Process::spawn(with_new_key().args(["--spare-encryption-key", KEY])).await;
    let new = Api::new(&new.url, TOKEN);
    let during = new.add_endpoint(&receiver).await;
    assert!(
        old.try_ping(&during.id).await.unwrap().success
            && new.try_ping(&before.id).await.unwrap().success
    );
    old.process.end(Signal::SIGTERM).await;

    assert!(
        output_of(with_new_key().args(["rekey", "--spare-encryption-key", KEY]))
            .await
            .starts_with("Encrypted 1 ")
    );
    let last = Process::spawn(&mut with_new_key()).await;
    Api::new(&last.url, TOKEN).try_ping(&before.id).await.unwrap();
    assert!(receiver.next_many(3).await[2].is_signed_with(&before.secret));
    assert!(
        failure_of(&mut server_command(&database.url()))
            .await
            .contains("does not match this database")
    );
}
