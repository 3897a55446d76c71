//! How connections to receivers are kept, reused, closed and tunnelled.

use std::time::Duration;

use hooklane::send::HttpClient;
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// A receiver that reports, as each connection closes, how many requests it has carried.
fn counting_receiver() -> (String, UnboundedReceiver<usize>, AbortOnDropHandle<()>) {
    let (closed, requests_of_each) = unbounded_channel();
    let (url, task) = serve_raw(move |mut stream| {
        let closed = closed.clone();
        async move {
            let mut requests = 0;
            while read_request(&mut stream).await.is_ok() {
                requests += 1;
                stream.write_all(OK).await?;
            }
            closed.send(requests).map_err(std::io::Error::other)
        }
    });
    (url, requests_of_each, task)
}

#[tokio::test]
async fn no_more_connections_are_kept_than_there_is_room_for() {
    let client = HttpClient::with(|builder| builder, 1).unwrap();
    let mut receivers = [counting_receiver(), counting_receiver()];
    for (url, ..) in receivers.iter().cycle().take(4) {
        let (target, body) = (url.parse().unwrap(), "{}".into());
        client.post(&target, Default::default, &body, PATIENCE).await.unwrap();
    }
    drop(client);
    for ((_, requests_of_each, _), expected) in receivers.iter_mut().zip([2, 1]) {
        assert_eq!(soon("a connection to close", requests_of_each.recv()).await, Some(expected));
    }
}

#[tokio::test]
async fn some_idle_connections_are_kept_for_long_and_the_rest_for_seconds() {
    let client = HttpClient::with(|builder| builder, 2).unwrap();
    let (mut long, mut short, body) = (counting_receiver(), counting_receiver(), "{}".into());
    for url in [&long.0, &short.0] {
        client.post(&url.parse().unwrap(), Default::default, &body, PATIENCE).await.unwrap();
    }
    assert_eq!(soon("the idle connection to close", short.1.recv()).await, Some(1));
    client.post(&long.0.parse().unwrap(), Default::default, &body, PATIENCE).await.unwrap();
    drop(client);
    assert_eq!(soon("the other to close", long.1.recv()).await, Some(2));
}

#[tokio::test]
async fn endpoints_of_one_origin_share_a_connection() {
    let (server, (url, mut requests_of_each, _receiver)) =
        (Server::start().await, counting_receiver());
    let endpoints =
        [server.add(endpoint(&url)).await, server.add(endpoint(&format!("{url}b"))).await];
    for added in &endpoints {
        assert!(server.try_ping(&added.id).await.unwrap().success);
    }
    drop(server);
    assert_eq!(soon("the connection to close", requests_of_each.recv()).await, Some(2));
}

#[tokio::test]
async fn a_kept_alive_connection_that_closes_is_retried_at_once() {
    let server = Server::start().await;
    let closed = Gate::default();
    let noted = closed.clone();
    let (url, _receiver) = serve_raw(move |mut stream| {
        let noted = noted.clone();
        async move {
            read_request(&mut stream).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await?;
            read_request(&mut stream).await.map(|_| noted.open())
        }
    });
    let added =
        server.add(v1::Endpoint { retry_policy: policy(3_600_000, 1), ..endpoint(&url) }).await;
    server.emit(["a", "b", "c", "d"]).await;

    assert_eq!(server.drained(&added.id).await.delivered_count, 4);
    assert!(closed.is_open() && server.attempts_of(&added.id, 4).await.iter().all(|it| it.success));
}

#[tokio::test]
async fn a_receiver_that_answers_before_it_reads_gets_the_whole_body() {
    // More than the sockets' buffers hold.
    const BYTES: u64 = 32 << 20;
    let (counted, mut counts) = unbounded_channel();
    let (url, _receiver) = serve_raw(move |mut stream| {
        let counted = counted.clone();
        async move {
            stream.readable().await?;
            stream.write_all(OK).await?;
            // It stands for a slow receiver: longer than a response's body is waited for.
            tokio::time::sleep(Duration::from_millis(300)).await;
            let count = tokio::io::copy(&mut stream.take(BYTES), &mut tokio::io::sink()).await?;
            counted.send(count).map_err(std::io::Error::other)
        }
    });
    let (target, body) = (url.parse().unwrap(), vec![b' '; BYTES as usize].into());
    let client = HttpClient::new().unwrap();
    client.post(&target, Default::default, &body, PATIENCE).await.unwrap();
    assert_eq!(soon("the body", counts.recv()).await, Some(BYTES));
}

#[tokio::test]
async fn a_connection_whose_request_timed_out_is_closed() {
    let server = Server::start().await;
    let (closed, mut closings) = unbounded_channel();
    let (url, _receiver) = serve_raw(move |mut stream| {
        let closed = closed.clone();
        async move {
            stream.read_to_end(&mut Vec::new()).await?;
            closed.send(()).map_err(std::io::Error::other)
        }
    });
    let added = server.add(v1::Endpoint { timeout: Some(millis(1_000)), ..endpoint(&url) }).await;
    assert_eq!(server.try_ping(&added.id).await.unwrap().error, "timed out after 1s");
    assert_eq!(soon("the connection to close", closings.recv()).await, Some(()));
}

#[tokio::test]
async fn https_goes_through_a_tunnel_and_the_proxy_gets_its_password() {
    let authority = Authority::generate();
    let (url, _receiver) = authority.issue("localhost", 2999).serve();
    let host = url.split('/').nth(2).unwrap().to_owned();
    let (seen, mut asked) = unbounded_channel();
    let receiver = host.replace("localhost", "127.0.0.1");
    let (proxy, _task) = serve_raw(move |mut stream| {
        let (seen, receiver) = (seen.clone(), receiver.clone());
        async move {
            let head = read_request(&mut stream).await?;
            seen.send(head.to_lowercase()).unwrap();
            if !head.starts_with("CONNECT") {
                return stream.write_all(OK).await;
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            let mut onward = TcpStream::connect(receiver).await?;
            tokio::io::copy_bidirectional(&mut stream, &mut onward).await.map(drop)
        }
    });
    let proxy = proxy.replace("http://", "http://ann:p@ss@");
    let mut server =
        Server::with(&["--dev", "--proxy", &proxy, "--ca-file", authority.file.path()]).await;
    let credentials = "proxy-authorization: basic yw5uonbac3m=\r\n";

    let secure = server.add(endpoint(&url)).await;
    assert_eq!(server.try_ping(&secure.id).await.unwrap().status_code, Some(200));
    let head = asked.try_recv().unwrap();
    assert!(head.starts_with(&format!("connect {host} ")) && head.contains(credentials), "{head}");

    let plain = server.add(endpoint(&format!("http://{host}/plain"))).await;
    assert_eq!(server.try_ping(&plain.id).await.unwrap().status_code, Some(200));
    let head = asked.try_recv().unwrap();
    assert!(
        head.starts_with(&format!("post http://{host}/plain ")) && head.contains(credentials),
        "{head}"
    );

    server.set_flags(&["--dev", "--proxy", &proxy]);
    server.restart(Signal::SIGTERM).await;
    let untrusted = server.try_ping(&secure.id).await.unwrap();
    assert_eq!(untrusted.error, "certificate from an unknown authority");
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_stops_start_up() {
    let database = Database::new().await;
    for proxy in ["socks5://ann:hunter2@localhost:1080", "ftp://ann:hunter2@localhost", "no url"] {
        let error = failure_of(server_command(&database.url()).args(["--proxy", proxy])).await;
        assert!(error.contains("--proxy") && !error.contains("hunter2"), "{error}");
    }
}
