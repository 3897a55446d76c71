//! Events as applications really emit them, and the three ways to emit one.

use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use sqlx::PgConnection;

use crate::{sink::stamp, support::*};

pub const KIB: usize = 1024;

static NOISE: LazyLock<String> =
    LazyLock::new(|| std::iter::repeat_with(fastrand::alphanumeric).take(4 << 20).collect());
/// The lines of an order, each with a comma before it.
static LINES: LazyLock<Vec<String>> = LazyLock::new(|| (0..20_000).map(line).collect());
static ORDERS: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy)]
pub enum Data {
    /// So many bytes of text that does not compress.
    Noise(usize),
    /// About so many bytes of objects, with keys that repeat and values that do not.
    Ordinary(usize),
}

#[derive(Clone, Copy)]
pub enum Way {
    Grpc,
    Http,
    Sql,
}

pub enum Emitter {
    Grpc(Api),
    Http(reqwest::Client, reqwest::Url),
    Sql(PgConnection),
}

fn line(_: usize) -> String {
    let word = || {
        ["green", "tea", "large", "cotton", "shirt", "steel", "lamp", "oak"][fastrand::usize(..8)]
    };
    let line = serde_json::json!({
        "id": format!("li_{:016x}", fastrand::u64(..)),
        "sku": format!("SKU-{}", fastrand::u32(..100_000)),
        "title": format!("{} {} {}", word(), word(), word()),
        "quantity": fastrand::u8(1..10),
        "price": { "amount": fastrand::u32(..50_000), "currency": "EUR" },
        "taxable": fastrand::bool(),
        "discount": null,
    });
    format!(",{line}")
}

/// It has a random id, and is about an order of its own, which is its subject and its ordering key.
pub fn real(owner: usize, emitter: usize, number: u64, data: Data) -> v1::Event {
    let mut data_json = stamp(emitter, number);
    match data {
        Data::Noise(size) => {
            let (length, start) =
                (size - data_json.len() - 4, fastrand::usize(..NOISE.len() - size));
            data_json.extend([",\"", &NOISE[start..start + length], "\"]"]);
        }
        Data::Ordinary(size) => {
            let mut lines = LINES[fastrand::usize(..LINES.len())..].iter().chain(LINES.iter());
            data_json.reserve(size + KIB);
            while data_json.len() < size {
                data_json.extend(lines.next().map(String::as_str));
            }
            data_json.push(']');
        }
    }
    let (id, subject) = (
        format!("evt_{:032x}", fastrand::u128(..)),
        format!("orders/{}", ORDERS.fetch_add(1, Relaxed)),
    );
    v1::Event {
        id,
        ordering_key: subject.clone(),
        subject,
        data_json,
        ..event_for(&format!("owner-{owner}"))
    }
}

impl Emitter {
    /// False if the server is overloaded. Only gRPC takes several events.
    pub async fn emit(&mut self, mut events: Vec<v1::Event>) -> bool {
        match self {
            Self::Grpc(api) => {
                let emitted = match events.len() {
                    1 => api.try_emit(events.remove(0)).await.map(drop),
                    _ => api.try_emit_all(events).await.map(drop),
                };
                emitted
                    .inspect_err(|it| assert_eq!(it.code(), Code::ResourceExhausted, "{it}"))
                    .is_ok()
            }
            Self::Http(client, url) => {
                let v1::Event { id, owner, r#type, subject, ordering_key, data_json, .. } =
                    &events[0];
                let body = format!(
                    r#"{{"id":"{id}","owner":"{owner}","type":"{type}","subject":"{subject}","ordering_key":"{ordering_key}","data":{data_json}}}"#
                );
                let request = client
                    .post(url.clone())
                    .bearer_auth(TOKEN)
                    .header("content-type", "application/json");
                let response = request.body(body).send().await.unwrap();
                response.status() != 429
                    && response.error_for_status().unwrap().bytes().await.is_ok()
            }
            Self::Sql(connection) => {
                let v1::Event { id, owner, r#type, subject, ordering_key, data_json, .. } =
                    &events[0];
                let query = sqlx::query(
                    "SELECT hooklane.emit($1, $2, $3, id => $4, subject => $5, ordering_key => $6)",
                );
                let query = query
                    .bind(owner)
                    .bind(r#type)
                    .bind(data_json)
                    .bind(id)
                    .bind(subject)
                    .bind(ordering_key);
                query.execute(connection).await.unwrap();
                true
            }
        }
    }
}
