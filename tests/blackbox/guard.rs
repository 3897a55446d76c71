//! The address guard, tried with loopback alone. `model/address.rs` tests the other ranges.

use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// No DNS message can carry a label this long, so the look-up fails without leaving the machine.
pub fn unresolvable() -> String {
    format!("http://{}.invalid/", "x".repeat(64))
}

#[tokio::test]
async fn only_public_https_is_saved_by_default() {
    let (server, receiver) = (Server::with(&[]).await, Receiver::ok().await);
    assert_refused(
        server.try_add(receiver.endpoint()).await,
        Code::InvalidArgument,
        "--allow-http",
    );
    for host in [
        "127.0.0.1",
        "localhost",
        "a.localhost.",
        "[::1]",
        "[::ffff:127.0.0.1]",
        "2130706433",
        "0x7f.1",
    ] {
        let url = receiver.url.replace("http://127.0.0.1", &format!("https://{host}"));
        assert_refused(server.try_add(endpoint(&url)).await, Code::InvalidArgument, "not public");
    }
}

#[tokio::test]
async fn every_attempt_is_checked_again() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    let by_address = server.add_endpoint(&receiver).await;
    let by_name = server.add(endpoint(&receiver.url.replace("127.0.0.1", "localhost"))).await;
    server.set_flags(&["--allow-http"]);
    server.restart(Signal::SIGTERM).await;

    server.emit(["order.created"]).await;
    for added in [&by_address, &by_name] {
        assert_eq!(
            server.attempts_of(&added.id, 1).await[0].error,
            "the host's address is not public"
        );
    }
    server.set_flags(&["--allow-network=127.0.0.0/8"]);
    server.restart(Signal::SIGTERM).await;
    assert_eq!(server.try_ping(&by_name.id).await.unwrap().error, "plain http is not allowed");
    assert_eq!(receiver.count(), 0);
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_refused_on_save_and_an_ordinary_failure_later() {
    let server = Server::start().await;
    let refused = server.try_add(endpoint(&unresolvable())).await;
    assert_refused(refused, Code::InvalidArgument, "does not resolve");
    let added = server.add_disabled(endpoint(&unresolvable())).await;
    server.emit(["order.created"]).await;
    server.enable(&added.id).await;
    assert_eq!(server.attempts_of(&added.id, 2).await[1].error, "the host name does not resolve");
}

#[tokio::test]
async fn a_proxy_is_used_only_when_named_and_the_guard_comes_first() {
    let (seen, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let (proxy, _task) = serve_raw(move |mut stream| {
        let seen = seen.clone();
        async move {
            seen.send(read_request(&mut stream).await?).unwrap();
            stream
                .write_all(
                    b"HTTP/1.1 202 Accepted\r\nconnection: close\r\ncontent-length: 0\r\n\r\n",
                )
                .await
        }
    });
    let (database, receiver) = (Database::new().await, Receiver::ok().await);
    let url = receiver.url.replace("127.0.0.1", "localhost");

    let direct =
        Process::spawn(server_command(&database.url()).arg("--dev").env("HTTP_PROXY", &proxy))
            .await;
    let direct = Api::new(&direct.url, TOKEN);
    let added = direct.add(endpoint(&url)).await;
    assert_eq!(direct.try_ping(&added.id).await.unwrap().status_code, Some(200));

    let proxied = Server::on(&database, &["--dev", "--proxy", &proxy]).await;
    assert_eq!(proxied.try_ping(&added.id).await.unwrap().status_code, Some(202));
    assert!(requests.try_recv().unwrap().starts_with(&format!("POST {url} ")));

    let guarded = Server::on(&database, &["--allow-http", "--proxy", &proxy]).await;
    assert_eq!(
        guarded.try_ping(&added.id).await.unwrap().error,
        "the host's address is not public"
    );
    assert!(requests.try_recv().is_err());
}
