//! Listing, watching and summing up attempts.

use std::{sync::Arc, time::Duration};

use futures_util::Stream;
use hooklane::v1;
use tokio::time::{Instant, MissedTickBehavior};
use tonic::Code;

use super::deliveries::filter_text;
use crate::{
    api::{
        Api,
        auth::{Access, Caller, TRUST},
        error::{Error, Result},
        limiter::Use,
        page, present,
    },
    model::invalid::Invalid,
    store::{AttemptFilter, time_of},
};

const HEARTBEAT: Duration = Duration::from_secs(15);

impl Api {
    pub async fn list_attempts(
        &self,
        caller: &Caller,
        request: v1::ListAttemptsRequest,
    ) -> Result<v1::ListAttemptsResponse> {
        caller.require(Access::Read)?;
        let filter = self.attempt_filter(caller, request.filter.unwrap_or_default()).await?;
        let size = page::size(request.page_size)?;
        let (before, watch_cursor) = match page::parse_token(&request.page_token)? {
            Some(before) => (before, String::new()),
            None => {
                let (_, top) = self.store.log_bounds().await?;
                (top + 1, page::encode("cur", top))
            }
        };

        let rows = self.store.attempts(&filter, before, size + 1).await?;
        let mut rows: Vec<_> =
            rows.iter().map(|row| (row.seq, present::attempt(caller, row))).collect();
        let next = page::cut(&mut rows, size, |(_, it)| prost::Message::encoded_len(it))
            .map(|last| last.0);
        let attempts = rows.into_iter().map(|(_, attempt)| attempt).collect();
        Ok(v1::ListAttemptsResponse { attempts, next_page_token: page::token(next), watch_cursor })
    }

    pub async fn watch_attempts(
        self: Arc<Self>,
        caller: Caller,
        request: v1::WatchAttemptsRequest,
    ) -> Result<impl Stream<Item = Result<v1::WatchAttemptsResponse>>> {
        caller.require(Access::Read)?;
        let filter = self.attempt_filter(&caller, request.filter.unwrap_or_default()).await?;
        let wrong = || {
            Invalid::new(
                "cursor",
                "must be empty, or a cursor from a watch or a listing of attempts",
            )
        };
        let cursor = (!request.cursor.is_empty())
            .then(|| page::decode("cur", &request.cursor).ok_or_else(wrong));
        let entered = self.limiter.enter(&caller, Use::Watch)?;
        let mut follower = self.feed.follow(cursor.transpose()?).await?;

        let message =
            |attempt, seq| v1::WatchAttemptsResponse { attempt, cursor: page::encode("cur", seq) };
        let mut token_check = tokio::time::interval(TRUST);
        token_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut heartbeat_at = Instant::now();
        Ok(async_stream::try_stream! {
            let _entered = entered;
            loop {
                let woken = tokio::select! {
                    biased;
                    () = self.stop.cancelled() => Err(Error::new(Code::Unavailable, "the server is stopping; resume from your cursor")),
                    _ = token_check.tick() => self.auth.confirm(&caller).await.map(|()| None),
                    () = tokio::time::sleep_until(heartbeat_at) => Ok(None),
                    shared = follower.wait() => Ok(Some(shared)),
                };
                let woken = woken?;
                if heartbeat_at <= Instant::now() {
                    heartbeat_at = Instant::now() + HEARTBEAT;
                    yield message(None, follower.cursor());
                }
                let Some(shared) = woken else { continue };
                let seen = follower.cursor();
                let page = follower.advance(shared).await?;
                let now = Instant::now();
                for row in page.attempts.iter().filter(|row| row.seq > seen && filter.matches(row)) {
                    heartbeat_at = now + HEARTBEAT;
                    yield message(Some(present::attempt(&caller, row)), row.seq);
                }
            }
        })
    }

    pub async fn get_stats(
        &self,
        caller: &Caller,
        _: v1::GetStatsRequest,
    ) -> Result<v1::GetStatsResponse> {
        caller.require(Access::ReadAll)?;
        let (traffic, backlog) = (self.store.traffic().await?, self.store.backlog().await?);
        let latency = |index| {
            traffic.latencies.as_ref().and_then(|all| all.get(index)).copied().map(present::micros)
        };
        Ok(v1::GetStatsResponse {
            latency_p50: latency(0),
            latency_p95: latency(1),
            latency_p99: latency(2),
            delivered_per_second: traffic.delivered,
            failed_per_second: traffic.failed,
            pending_count: backlog.pending,
            oldest_pending_time: backlog.oldest.map(time_of).map(present::time),
            server_count: backlog.servers as i32,
        })
    }

    async fn attempt_filter(
        &self,
        caller: &Caller,
        filter: v1::AttemptFilter,
    ) -> Result<AttemptFilter> {
        let delivery = match filter.delivery_id.as_str() {
            "" => None,
            id if caller.owner().is_some() => Some(self.find_delivery(caller, id).await?.seq),
            // No delivery has the number 0, so text that is no id matches nothing.
            id => Some(page::decode("dlv", id).unwrap_or(0)),
        };
        Ok(AttemptFilter {
            owner: caller.scope(&filter.owner)?,
            endpoint_id: self.endpoint_filter(caller, &filter.endpoint_id).await?.into(),
            delivery,
            event_id: filter_text("event_id", &filter.event_id)?.into(),
            failures_only: filter.failures_only,
        })
    }
}
