//! A receiver that does little more than check that nothing is missing, repeated or out of order.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant, SystemTime},
};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Authority, serve_raw};

pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::generate);
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The start of an event's data: its emitter, its number among that emitter's, and when it was made.
pub fn stamp(emitter: usize, number: u64) -> String {
    format!("[{emitter},{number},{}", START.elapsed().as_micros())
}

#[derive(Default)]
pub struct Seen {
    pub count: u64,
    pub last: Option<Instant>,
    /// In seconds, while it is Some.
    pub latencies: Option<Vec<f64>>,
    /// Of the requests, by chance.
    pub failing_share: f64,
    /// By endpoint and emitter.
    next_numbers: HashMap<(u64, u64), u64>,
    disorder: Option<String>,
}

pub struct Sink {
    url: String,
    pub seen: Arc<Mutex<Seen>>,
    _task: AbortOnDropHandle<()>,
}

impl Sink {
    /// It answers after `delay`, over TLS and at `localhost`.
    pub fn start(delay: Duration) -> Self {
        let (seen, acceptor) =
            (Arc::new(Mutex::default()), AUTHORITY.issue("localhost", 2100).acceptor(None));
        let shared = seen.clone();
        let (url, task) = serve_raw(move |stream| {
            let (accepted, seen) = (acceptor.accept(stream), shared.clone());
            async move { answer(accepted.await?, seen, delay).await }
        });
        Self { url: url.replace("http://127.0.0.1", "https://localhost"), seen, _task: task }
    }

    pub fn url(&self, endpoint: usize) -> String {
        format!("{}{endpoint}", self.url)
    }

    pub fn count(&self) -> u64 {
        self.seen.lock().unwrap().count
    }

    /// Returns when the last of so many arrived. Panics if they stop coming, or any is amiss.
    pub async fn reaches(&self, count: u64) -> Instant {
        let mut progress = (self.count(), Instant::now());
        while self.count() < count {
            tokio::time::sleep(Duration::from_millis(20)).await;
            if self.count() > progress.0 {
                progress = (self.count(), Instant::now());
            }
            assert!(
                progress.1.elapsed() < Duration::from_secs(60),
                "{} are missing",
                count - progress.0
            );
        }
        let seen = self.seen.lock().unwrap();
        assert_eq!((seen.count, &seen.disorder), (count, &None));
        seen.last.unwrap_or_else(Instant::now)
    }
}

/// The whole numbers that follow a marker.
fn numbers<'a>(bytes: &'a [u8], marker: &[u8]) -> impl Iterator<Item = u64> + use<'a> {
    let start = bytes
        .windows(marker.len())
        .position(|it| it == marker)
        .map_or(bytes.len(), |at| at + marker.len());
    let digits = bytes[start..].split(|byte| !byte.is_ascii_digit());
    digits.map_while(|it| str::from_utf8(it).ok()?.parse().ok())
}

async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    seen: Arc<Mutex<Seen>>,
    delay: Duration,
) -> std::io::Result<()> {
    let mut request = Vec::with_capacity(4 << 10);
    while stream.read_buf(&mut request).await? > 0 {
        let Some(head) = request.windows(4).position(|it| it == b"\r\n\r\n") else { continue };
        let (head, body) = request.split_at(head + 4);
        if numbers(head, b"content-length: ").next() != Some(body.len() as u64) {
            continue;
        }
        let endpoint = numbers(head, b"POST /").next().unwrap();
        let fails = fastrand::f64() < seen.lock().unwrap().failing_share;
        match body.starts_with(b"[") {
            _ if fails => {}
            // No data of an event in a batch has a brace.
            true => {
                let members = str::from_utf8(body).unwrap().split('{').skip(1);
                members.for_each(|it| seen.lock().unwrap().note(endpoint, it.as_bytes()));
            }
            false => seen.lock().unwrap().note(endpoint, body),
        }
        request.clear();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        stream.write_all(response(fails).as_bytes()).await?;
    }
    Ok(())
}

/// As from an application behind nginx. Its date and its id are new each time.
fn response(fails: bool) -> String {
    let (status, body) = if fails {
        ("500 Internal Server Error", r#"{"error":"internal"}"#)
    } else {
        ("200 OK", r#"{"received":true}"#)
    };
    let (date, id, length) =
        (httpdate::HttpDate::from(SystemTime::now()), fastrand::u128(..), body.len());
    format!(
        "HTTP/1.1 {status}\r\nServer: nginx\r\nDate: {date}\r\nContent-Type: application/json; charset=utf-8\r\n\
         Content-Length: {length}\r\nConnection: keep-alive\r\nX-Request-Id: {id:032x}\r\n\r\n{body}"
    )
}

impl Seen {
    fn note(&mut self, endpoint: u64, body: &[u8]) {
        let mut stamp = numbers(body, b"\"data\":[");
        let [emitter, number, made] = [(); 3].map(|()| stamp.next().unwrap());
        let expected = self.next_numbers.insert((endpoint, emitter), number + 1).unwrap_or(0);
        if number != expected {
            self.disorder.get_or_insert(format!(
                "endpoint {endpoint} got {number} of emitter {emitter}, not {expected}"
            ));
        }
        let now = Instant::now();
        (self.count, self.last) = (self.count + 1, Some(now));
        if let Some(latencies) = &mut self.latencies {
            latencies.push((now - *START - Duration::from_micros(made)).as_secs_f64());
        }
    }
}
