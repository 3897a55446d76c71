//! The Rust client's time limit and its pull loop, and a server that a test suite starts.

use std::{
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use hooklane::local::LocalServer;
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    sync::mpsc,
};
use tonic::Status;

use crate::support::*;

#[tokio::test]
async fn an_emit_to_a_silent_server_ends_at_its_limit() {
    let server = Server::start().await;
    let client = (**server).clone().with_emit_timeout(Duration::from_millis(300));
    server.process.freeze();
    let emitted = soon("the limit", client.emit(OWNER, "order.paid", &1)).await;
    assert_refused(emitted, Code::DeadlineExceeded, "no answer within");
    assert_refused(
        client.emit(OWNER, "order.paid", &[f64::NAN]).await,
        Code::InvalidArgument,
        "NaN",
    );
}

#[tokio::test]
async fn an_emit_leaves_a_dead_connection_for_a_new_one() {
    let (server, is_first) = (Server::start().await, AtomicBool::new(true));
    let address = server.process.url.replace("http://", "");
    let (url, _proxy) = serve_raw(move |mut client| {
        let (is_dead, address) = (is_first.swap(false, SeqCst), address.clone());
        async move {
            match is_dead {
                true => tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop),
                false => tokio::io::copy_bidirectional(
                    &mut client,
                    &mut TcpStream::connect(address).await?,
                )
                .await
                .map(drop),
            }
        }
    });
    let client = (*Api::new(&url, TOKEN)).clone().with_emit_timeout(Duration::from_secs(15));
    client.emit(OWNER, "order.paid", &1).await.unwrap();
}

#[tokio::test]
async fn consume_confirms_only_what_was_handled_and_outlasts_a_restart() {
    let mut server = Server::start().await;
    let id = server.add(pulling()).await.id;
    let mut ids = server.emit_all(vec![event("order.paid"); 3]).await;
    let fail_on_last = async |event: v1::Event| {
        if event.id == ids[2] { Err(Status::aborted("mine")) } else { Ok(()) }
    };
    assert_refused(server.consume(&id, fail_on_last).await, Code::Aborted, "mine");
    assert_eq!(server.status(&id).await.pending_count, 3);
    assert_refused(
        server.consume("none", async |_| Ok::<_, Status>(())).await,
        Code::NotFound,
        "none",
    );

    let ((handle, mut handled), client, endpoint) =
        (mpsc::unbounded_channel(), (**server).clone(), id.clone());
    let consumer = tokio::spawn(async move {
        client
            .consume(&endpoint, async move |event| {
                handle.send(event.id).map_err(|_| Status::cancelled(""))
            })
            .await
    });
    server.drained(&id).await;
    server.restart(Signal::SIGKILL).await;
    ids.extend(server.emit_all([event("order.paid")]).await);
    server.drained(&id).await;
    assert_eq!(std::iter::from_fn(|| handled.try_recv().ok()).collect::<Vec<_>>(), ids);
    consumer.abort();
}

#[tokio::test]
async fn a_supervised_server_says_where_it_is_and_ends_with_its_stdin() {
    let mut server = command(SERVER);
    server.args(["--ephemeral", "--supervised", "--listen=127.0.0.1:0"]);
    let mut child =
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let line = soon("the line", lines.next_line()).await.unwrap().unwrap();
    let local: LocalServer = serde_json::from_str(&line).unwrap();
    Api::new(&local.address, &local.token).emit_one(event("order.paid")).await;

    // An application's table does not land among Hooklane's, even under one of their names.
    let mut psql = command(&postgres_bin().join("psql").to_string_lossy());
    psql.args([
        "-XAtc",
        "CREATE TABLE events (); SELECT count(*) FROM events",
        &local.database_url,
    ]);
    assert!(output_of(&mut psql).await.ends_with("0\n"));

    drop(child.stdin.take());
    assert!(soon("the end", child.wait()).await.unwrap().success());
    assert_eq!(lines.next_line().await.unwrap(), None);
    let folder = local.database_url.split(['=', '&']).nth(1).unwrap();
    assert!(folder.starts_with('/') && !std::path::Path::new(folder).exists(), "{folder}");
}
