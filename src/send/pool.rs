//! Keeps connections between requests, by origin.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::connector::Stream;

// Node closes idle connections after five seconds; let go before it does.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const CLOSING_TIME: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// Dropping it closes the socket, even if the receiver has stopped reading.
pub struct Connection {
    pub sender: SendRequest<Full<Bytes>>,
    task: AbortOnDropHandle<hyper::Result<()>>,
}

impl Connection {
    pub async fn over(stream: Box<dyn Stream>) -> hyper::Result<Self> {
        let (sender, io) = http1::handshake(stream).await?;
        Ok(Self { sender, task: AbortOnDropHandle::new(tokio::spawn(io)) })
    }

    /// Without its sender the task ends by itself, and takes leave as TLS asks. That would never end
    /// if the receiver had stopped reading.
    fn close_idle(self) {
        tokio::spawn(tokio::time::timeout(CLOSING_TIME, self.task));
    }
}

/// When it is full, a connection is closed after its request.
pub struct Pool {
    capacity: usize,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Each with the time at which it expires, the latest last.
    by_origin: HashMap<Arc<str>, Vec<(Connection, Instant)>>,
    count: usize,
    sweeper: Option<AbortOnDropHandle<()>>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, idle: Mutex::default() }
    }

    pub fn take(&self, origin: &str) -> Option<Connection> {
        let (now, Idle { by_origin, count, .. }) = (Instant::now(), &mut *self.idle());
        let connections = by_origin.get_mut(origin)?;
        while let Some((connection, _)) = connections.pop_if(|(_, expires)| *expires > now) {
            *count -= 1;
            if connection.sender.is_ready() {
                return Some(connection);
            }
        }
        None
    }

    pub fn put(self: &Arc<Self>, origin: &Arc<str>, connection: Connection) {
        let mut idle = self.idle();
        if idle.count >= self.capacity {
            return connection.close_idle();
        }
        idle.count += 1;
        let connections = idle.by_origin.entry(origin.clone()).or_default();
        connections.push((connection, Instant::now() + IDLE_TIMEOUT));
        if idle.sweeper.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            idle.sweeper = Some(AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(self)))));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Closes what has expired, until nothing is idle.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        let (now, mut idle) = (Instant::now(), pool.idle());
        idle.by_origin.retain(|_, connections| {
            let expired = connections.extract_if(.., |(_, expires)| *expires <= now);
            expired.for_each(|(connection, _)| connection.close_idle());
            !connections.is_empty()
        });
        idle.count = idle.by_origin.values().map(Vec::len).sum();
        if idle.count == 0 {
            idle.sweeper = None;
            return;
        }
    }
}
