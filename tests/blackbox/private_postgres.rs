//! A server with no database given.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use hooklane::local::LocalServer;
use nix::sys::signal::Signal;
use sqlx::Connection;
use tempfile::TempDir;

use crate::support::*;

const FLAGS: [&str; 3] = ["--dev", "--listen=127.0.0.1:0", "--lease=2s"];

fn folder() -> TempDir {
    let folder = TempDir::with_prefix_in("hooklane-test-", "/tmp").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    folder
}

fn postgres_pid(data_dir: &Path) -> Option<u32> {
    fs::read_to_string(data_dir.join("postgres/postmaster.pid")).ok()?.lines().next()?.parse().ok()
}

fn data_dir_of(process: &Process) -> PathBuf {
    process.banner.split("HOOKLANE_DATA_DIR=").nth(1).unwrap().split(' ').next().unwrap().into()
}

/// Ends the Postgres that a failing test would leave behind.
struct Reaper<'a>(&'a Path);

impl Drop for Reaper<'_> {
    fn drop(&mut self) {
        postgres_pid(self.0).into_iter().for_each(|pid| signal(pid, Signal::SIGQUIT));
    }
}

#[tokio::test]
async fn it_keeps_its_data_and_secrets_through_kills() {
    let (parent, receiver) = (folder(), Receiver::ok().await);
    // Too long for a socket's path, and awkward for a shell.
    let data_dir = parent.path().join(format!("it's my {}", "data ".repeat(16)));
    let _reaper = Reaper(&data_dir);
    let in_folder = |program| {
        let mut command = command(program);
        command.env("HOOKLANE_DATA_DIR", &data_dir);
        command
    };
    let mut first = Process::spawn(in_folder(SERVER).args(FLAGS)).await;
    let local = LocalServer::read(&data_dir).unwrap();
    assert!(first.banner.contains("hooklane demo") && !first.banner.contains(&local.token));
    for name in ["admin-token", "encryption-key", "server.json"] {
        assert_eq!(fs::metadata(data_dir.join(name)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(failure_of(in_folder(SERVER).args(FLAGS)).await.contains("another hooklane-server"));

    let variables = output_of(in_folder(SERVER).arg("env")).await;
    let script = format!(
        "{variables} printf '%s\\n' \"$HOOKLANE_SERVER\" \"$HOOKLANE_TOKEN\" \"$DATABASE_URL\""
    );
    let printed = output_of(command("sh").args(["-c", &script])).await;
    assert_eq!(
        printed.lines().collect::<Vec<_>>(),
        [&first.url, &local.token, &local.database_url]
    );
    let mut connection = sqlx::PgConnection::connect(&local.database_url).await.unwrap();
    let settings = sqlx::query_scalar(
        "SELECT current_setting('fsync') || current_setting('listen_addresses')",
    );
    assert_eq!(settings.fetch_one(&mut connection).await.ok(), Some("on".to_owned()));

    let added = Api::new(&first.url, &local.token)
        .add_disabled(v1::Endpoint { owner: "default".into(), ..receiver.endpoint() })
        .await;
    output_of(in_folder(CLI).args(["emit", "order.created", "--id=kept"])).await;
    let elsewhere = failure_of(in_folder(CLI).args(["stats", "--server", &receiver.url])).await;
    assert!(
        elsewhere.contains("no token") && receiver.count() == 0,
        "the local token stays with its server"
    );

    first.end(Signal::SIGKILL).await;
    let mut second = Process::spawn(in_folder(SERVER).args(FLAGS)).await;
    let crashed = postgres_pid(&data_dir).unwrap();
    signal(crashed, Signal::SIGKILL);
    let api = Api::new(&second.url, &local.token);
    until("a new Postgres", async || {
        postgres_pid(&data_dir) != Some(crashed) && api.try_get(&added.id).await.is_ok()
    })
    .await;
    let old_log = fs::read_to_string(data_dir.join("postgres.log.old")).unwrap();
    assert!(old_log.contains(&format!("[{crashed}]")), "{old_log}");
    api.enable(&added.id).await;
    let arrival = receiver.next().await;
    assert!(arrival.id() == "kept" && arrival.is_signed_with(&added.secret));

    assert!(second.end(Signal::SIGINT).await.success());
    assert!(
        postgres_pid(&data_dir).is_none()
            && failure_of(in_folder(SERVER).arg("env")).await.contains("no server runs")
    );
}

#[tokio::test]
async fn an_ephemeral_server_runs_as_an_ordinary_user_and_leaves_nothing() {
    let home = folder();
    // The build folder may be closed to other users.
    let program = home.path().join("server");
    output_of(command("cp").arg(SERVER).arg(&program)).await;
    let mut server = command(program.to_str().unwrap());
    if let Some((uid, gid)) = ordinary_user() {
        std::os::unix::fs::chown(&home, Some(uid), Some(gid)).unwrap();
        server.uid(uid).gid(gid);
    }
    let mut process =
        Process::spawn(server.args(FLAGS).arg("--ephemeral").env("TMPDIR", home.path())).await;
    let data_dir = data_dir_of(&process);
    let _reaper = Reaper(&data_dir);

    let shown = output_of(
        command(CLI).env("HOOKLANE_DATA_DIR", &data_dir).args(["demo", "--fail-first=0"]),
    )
    .await;
    assert!(shown.contains("Both events arrived"));
    assert!(process.end(Signal::SIGTERM).await.success() && !data_dir.exists());
}

#[tokio::test]
async fn a_second_ctrl_c_waits_for_no_request_and_leaves_nothing() {
    let mut process =
        Process::spawn(command(SERVER).args(FLAGS).args(["--ephemeral", "--timeout=2m"])).await;
    let (data_dir, (receiver, _release)) = (data_dir_of(&process), Receiver::hanging().await);
    let _reaper = Reaper(&data_dir);
    let api = Api::new(&process.url, &LocalServer::read(&data_dir).unwrap().token);
    api.add_endpoint(&receiver).await;
    api.emit(["order.created"]).await;
    receiver.next().await;

    until("the folder to go", async || {
        process.signal(Signal::SIGINT);
        !data_dir.exists()
    })
    .await;
    assert!(!process.ended().await.success());
}

#[tokio::test]
async fn a_folder_without_postgres_is_named() {
    let said = failure_of(
        command(SERVER).args(FLAGS).args(["--ephemeral", "--postgres-bin=/nonexistent"]),
    )
    .await;
    assert!(said.contains("Postgres 14 or later is not in --postgres-bin /nonexistent"), "{said}");
}
