//! Summing up traffic and the backlog.

use hooklane::v1;

use crate::api::{
    Api,
    auth::{Access, Caller},
    error::{Error, Result},
    present,
};

impl Api {
    pub async fn get_stats(
        &self,
        caller: &Caller,
        request: v1::GetStatsRequest,
    ) -> Result<v1::GetStatsResponse> {
        caller.require(Access::Read)?;
        let named = caller.scope(&request.owner)?;
        let (endpoint, owner) = match &*request.endpoint_id {
            "" => (0, named),
            id => Some(self.find_endpoint(caller, id).await?)
                .filter(|(_, owner)| named.is_empty() || named == *owner)
                .ok_or_else(|| Error::not_found("endpoint", id))?,
        };
        let (traffic, backlog) = match &*owner {
            "" => (self.store.traffic().await?, self.store.backlog().await?),
            _ => (Default::default(), self.store.backlog_of(&owner, endpoint).await?),
        };
        let hours = self.store.hours(&[(&owner, endpoint)], Default::default()).await?;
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
            oldest_pending_time: backlog.oldest_at.map(present::time),
            behind_count: backlog.behind,
            server_count: backlog.servers as i32,
            hours: hours.into_iter().map(present::hour).collect(),
            retention: self.retention.try_into().ok(),
        })
    }
}
