//! Puts a millisecond between a server and its Postgres.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    thread,
    time::Duration,
};

use crate::support::Database;

const SOCKET: &str = ".s.PGSQL.5432";

/// The same database, through a proxy that lasts as long as this process. It has threads of its own,
/// since tokio's timers round up to whole milliseconds.
pub fn farther(database: &Database) -> Database {
    let (target, socket_folder) =
        (database.socket_folder.join(SOCKET), database.socket_folder.join(&database.name));
    std::fs::create_dir(&socket_folder).unwrap();
    let listener = UnixListener::bind(socket_folder.join(SOCKET)).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = UnixStream::connect(&target).unwrap();
            let (to_client, to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(|| forward(client, to_server, Duration::ZERO));
            thread::spawn(|| forward(server, to_client, Duration::from_millis(1)));
        }
    });
    Database { socket_folder, ..database.clone() }
}

fn forward(mut from: UnixStream, mut to: UnixStream, delay: Duration) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        to.write_all(&buffer[..read])?;
    }
    to.shutdown(Shutdown::Both)
}
