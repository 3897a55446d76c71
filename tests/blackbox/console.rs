//! The real console in a pseudo-terminal. `tui/console/tests.rs` has the snapshots of its screens.

use std::{
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use nix::sys::signal::Signal;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::*;

struct Console {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    terminal: Arc<Mutex<vt100::Parser>>,
}

impl Console {
    fn open(server: &Server) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize { rows: 24, cols: 80, ..Default::default() })
            .unwrap();
        let mut command = CommandBuilder::new(CLI);
        command.env_clear();
        command.args(["--server", &server.process.url, "--token", TOKEN]);
        let terminal = Arc::new(Mutex::new(vt100::Parser::default()));
        let (mut output, fed, mut buffer) =
            (pty.master.try_clone_reader().unwrap(), terminal.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                fed.lock().unwrap().process(&buffer[..read]);
            }
        });
        Self {
            child: pty.slave.spawn_command(command).unwrap(),
            keys: pty.master.take_writer().unwrap(),
            master: pty.master,
            terminal,
        }
    }

    fn screen(&self) -> String {
        self.terminal.lock().unwrap().screen().contents()
    }

    async fn shows(&self, words: &str) {
        until(words, async || self.screen().contains(words)).await;
    }

    async fn press(&mut self, keys: &str, then_shows: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self.shows(then_shows).await;
    }

    async fn ends_restored(&mut self) {
        until("the console to end", async || self.child.try_wait().unwrap().is_some()).await;
        until("the screen to be restored", async || {
            let terminal = self.terminal.lock().unwrap();
            !terminal.screen().alternate_screen()
                && !terminal.screen().hide_cursor()
                && !terminal.screen().bracketed_paste()
        })
        .await;
        assert!(format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
            let _ = self.child.kill();
        }
    }
}

#[tokio::test]
async fn an_operator_enables_retries_and_rotates() {
    let (server, healthy, receiver) =
        (Server::start().await, Receiver::ok().await, Receiver::answering([410, 503, 200]).await);
    server.add(v1::Endpoint { owner: "fine".into(), ..healthy.endpoint() }).await;
    let added =
        server.add(v1::Endpoint { retry_policy: hour_long_waits(), ..receiver.endpoint() }).await;
    server
        .emit_one(v1::Event {
            subject: "orders/4711".into(),
            data_json: r#"{"total":1.10}"#.into(),
            ..event("order.paid")
        })
        .await;
    server.status_when(&added.id, |it| it.disabled).await;

    let mut console = Console::open(&server);
    console.shows("disabled: gone (410)").await;
    console.press("e", "failing: HTTP 503").await;
    console.press("r", "HTTP 200").await;
    console.press("R", "Rotate the secret of acme").await;
    console.press("y", "whsec_").await;
    let secret = server
        .endpoints()
        .get_secret(v1::GetSecretRequest { id: added.id })
        .await
        .unwrap()
        .into_inner()
        .secret;
    assert_ne!(secret, added.secret);
    console.shows(&secret).await;

    console.press("\r/order 4711\r", "delivered").await;
    console.press("\r", "\"total\": 1.10").await;
    console.keys.write_all(b"q").unwrap();
    console.ends_restored().await;
}

#[tokio::test]
async fn the_log_has_no_gap_after_a_restart_and_a_signal_restores_the_terminal() {
    let (mut server, receiver) = (Server::start().await, Receiver::ok().await);
    let mut console = Console::open(&server);
    console.shows("no endpoints yet").await;
    console.press(&format!("n{}\tacme\r", receiver.url), "whsec_").await;
    console.press("\r", "1/1").await;

    server.process.end(Signal::SIGTERM).await;
    console.shows("reconnecting").await;
    let mut other = Server::on(&server.database, &["--dev"]).await;
    other.emit(["while.away"]).await;
    receiver.next().await;
    other.process.end(Signal::SIGTERM).await;
    server.revive().await;
    console.shows("while.away").await;
    console.shows(" connected").await;

    signal(console.child.process_id().unwrap(), Signal::SIGTERM);
    console.ends_restored().await;
}
