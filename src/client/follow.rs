//! Watches and pulls, which go on through outages.

use std::{convert::Infallible, time::Duration};

use futures_util::Stream;
use tonic::Status;

use super::Client;
use crate::v1::{
    self, AttemptFilter, Event, PullEventsRequest, PullEventsResponse, WatchAttemptsRequest,
    WatchAttemptsResponse,
};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// Three heartbeats of a watch.
const SILENCE: Duration = Duration::from_secs(45);
const PULL_WAIT: v1::Duration = v1::Duration { seconds: 30, nanos: 0 };
/// What a pull may take beyond its wait.
const PULL_SLACK: Duration = Duration::from_secs(15);

impl Client {
    /// Streams attempts and heartbeats after `cursor` (empty means from now), and resumes by
    /// itself with no gap.
    ///
    /// Each lost connection yields an error for which [`is_transient`](Self::is_transient) holds,
    /// and the stream goes on. Any other error ends it.
    pub fn watch(
        &self,
        filter: AttemptFilter,
        cursor: String,
    ) -> impl Stream<Item = Result<WatchAttemptsResponse, Status>> + Send + use<> {
        let (client, mut request) =
            (self.clone(), WatchAttemptsRequest { filter: Some(filter), cursor });
        async_stream::stream! {
            loop {
                let mut deliveries = client.deliveries();
                let error = match client.within(SILENCE, deliveries.watch_attempts(request.clone())).await {
                    Err(error) => error,
                    Ok(mut response) => loop {
                        match client.within(SILENCE, response.get_mut().message()).await {
                            Ok(Some(message)) => {
                                request.cursor.clone_from(&message.cursor);
                                yield Ok(message);
                            }
                            Ok(None) => break Status::unavailable("the server ended the stream"),
                            Err(error) => break error,
                        }
                    },
                };
                let lasting = !Self::is_transient(&error);
                yield Err(error);
                if lasting {
                    break;
                }
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        }
    }

    /// Hands a pull endpoint's events to `handle`, in order, and confirms each page once it has
    /// returned for all of it. An outage is logged through `tracing`, and waited out.
    ///
    /// It ends with the handler's error or a lasting one of the server's, or when it is dropped. The
    /// page that was in hand then comes again, so skip repeats by their id.
    ///
    /// ```no_run
    /// # async fn example(client: hooklane::Client) -> Result<(), tonic::Status> {
    /// client.consume("acme-pull", async |event| {
    ///     println!("{} {}", event.r#type, event.data_json);
    ///     Ok::<_, tonic::Status>(())
    /// }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn consume<E: From<Status>>(
        &self,
        endpoint_id: &str,
        mut handle: impl AsyncFnMut(Event) -> Result<(), E>,
    ) -> Result<Infallible, E> {
        let mut request = PullEventsRequest {
            endpoint_id: endpoint_id.into(),
            wait: Some(PULL_WAIT),
            ..Default::default()
        };
        loop {
            match self.pull(request.clone()).await {
                Err(status) if Self::is_transient(&status) => {
                    tracing::warn!(endpoint_id, %status, "cannot pull; trying again");
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
                Err(status) => return Err(status.into()),
                Ok(page) => {
                    for event in page.events {
                        handle(event).await?;
                    }
                    request.ack = page.receipt;
                }
            }
        }
    }

    /// One call of `PullEvents`, with a time limit beyond its wait.
    pub async fn pull(&self, request: PullEventsRequest) -> Result<PullEventsResponse, Status> {
        let wait: Duration = request.wait.and_then(|it| it.try_into().ok()).unwrap_or_default();
        Ok(self
            .within(wait.saturating_add(PULL_SLACK), self.deliveries().pull_events(request))
            .await?
            .into_inner())
    }
}
