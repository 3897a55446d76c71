//! Emits that are safe to repeat, and are repeated.

use std::time::Duration;

use ciborium::Value;
use tokio::time::Instant;
use tonic::{Response, Status};

use super::Client;
use crate::v1::{EmitBatchRequest, EmitRequest, EmitResponse, Event};

pub const TIMEOUT: Duration = Duration::from_secs(30);
/// The waits between the tries of an emit, in milliseconds.
const WAITS: [u64; 5] = [100, 200, 400, 800, 1600];

impl Client {
    /// Bounds each emit with its retries. One try gets a third of it. The default is 30 s.
    #[must_use]
    pub fn with_emit_timeout(self, emit_timeout: Duration) -> Self {
        Self { emit_timeout, ..self }
    }

    /// Emits a value as `serde_json` writes it, but refuses NaN and the infinities. See [`emit_event`](Self::emit_event).
    pub async fn emit(
        &self,
        owner: &str,
        event_type: &str,
        data: &impl serde::Serialize,
    ) -> Result<EmitResponse, Status> {
        let data_json = to_json(data)
            .map_err(|cause| Status::invalid_argument(format!("the data is not JSON: {cause}")))?;
        self.emit_event(Event {
            owner: owner.into(),
            r#type: event_type.into(),
            data_json,
            ..Event::default()
        })
        .await
    }

    /// Emits an event, and tries again for a few seconds while the server is away, silent or overloaded.
    /// An event without an id gets one first, so that it is stored once however often it is sent.
    pub async fn emit_event(&self, event: Event) -> Result<EmitResponse, Status> {
        let request = EmitRequest { event: Some(with_id(event)) };
        self.retrying(|| async { self.emitter().emit(request.clone()).await }).await
    }

    /// As [`emit_event`](Self::emit_event), for up to 1,000 events in order, all or none.
    pub async fn emit_batch(&self, events: Vec<Event>) -> Result<Vec<EmitResponse>, Status> {
        let request = EmitBatchRequest { events: events.into_iter().map(with_id).collect() };
        Ok(self
            .retrying(|| async { self.emitter().emit_batch(request.clone()).await })
            .await?
            .results)
    }

    async fn retrying<T, F>(&self, call: impl Fn() -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (began, mut waits) = (Instant::now(), WAITS.into_iter().map(Duration::from_millis));
        let left = || self.emit_timeout.saturating_sub(began.elapsed());
        loop {
            match (self.within(left().min(self.emit_timeout / 3), call()).await, waits.next()) {
                (Err(status), Some(wait)) if Self::is_transient(&status) && wait < left() => {
                    tokio::time::sleep(wait).await
                }
                (result, _) => return result.map(Response::into_inner),
            }
        }
    }
}

fn with_id(event: Event) -> Event {
    if event.id.is_empty() { Event { id: crate::new_id("msg"), ..event } } else { event }
}

/// `serde_json` writes NaN as `null`. CBOR's values keep it, so they tell the two apart.
fn to_json(data: &impl serde::Serialize) -> Result<String, String> {
    let json = serde_json::to_string(data).map_err(|error| error.to_string())?;
    match json.contains("null") && Value::serialized(data).is_ok_and(|it| !is_finite(&it)) {
        true => Err("it holds NaN or an infinity".into()),
        false => Ok(json),
    }
}

fn is_finite(value: &Value) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::Array(items) => items.iter().all(is_finite),
        Value::Map(entries) => entries.iter().all(|(_, it)| is_finite(it)),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn nan_and_the_infinities_are_refused_at_any_depth_and_null_is_not() {
        assert_eq!(
            to_json(&(None::<f64>, 1.5, u128::MAX)).unwrap(),
            format!("[null,1.5,{}]", u128::MAX)
        );
        assert!(to_json(&f32::NAN).is_err());
        assert!(to_json(&BTreeMap::from([("a", (u128::MAX, [Some(f64::NEG_INFINITY)]))])).is_err());
        assert!(to_json(&Ok::<_, ()>(f64::INFINITY)).is_err());
    }
}
