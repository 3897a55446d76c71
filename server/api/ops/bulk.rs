//! Replaying and skipping many deliveries.

use hooklane::v1::{self, ReplayScope as Scope};

use crate::{
    api::{
        Api,
        auth::Caller,
        error::{Error, Result},
        limiter::Rate,
        parse,
    },
    model::{
        audit::Entry,
        endpoint::Endpoint,
        invalid::{self, Invalid},
        pattern,
    },
    store::{Mode, State, TimeRange},
};

impl Api {
    pub async fn replay_deliveries(
        &self,
        caller: &Caller,
        request: v1::ReplayDeliveriesRequest,
    ) -> Result<v1::ReplayDeliveriesResponse> {
        self.may_manage(caller)?;
        invalid::required("endpoint_id", &request.endpoint_id)?;
        let endpoint = self.endpoint(caller, &request.endpoint_id).await?;
        let scope = invalid::known("scope", request.scope)?;
        if scope == Scope::Unspecified {
            return Err(Invalid::new(
                "scope",
                "is required: FAILED, SKIPPED, FILTERED, MISSING or ALL",
            )
            .into());
        } else if scope == Scope::Missing && !self.may_backfill(caller) {
            return Err(Error::denied(
                "on this server, a token of the role `owner` may not backfill",
            ));
        }
        let range = parse::time_range(request.start_time, request.end_time)?;
        self.limiter.admit(caller, Rate::Send)?;
        let mode = if request.dry_run { Mode::Count } else { Mode::Queue };
        let entry = caller.does("deliveries.replayed").on(&endpoint.owner, &endpoint.id);
        let asked = v1::ReplayDeliveriesRequest { endpoint_id: String::new(), ..request };
        let entry = entry.comparing(None, Some(&asked));
        let count = self.replay(&endpoint, scope, range, mode, &entry).await?;
        self.poll_now.notify_one();

        let mut other_scopes = Vec::new();
        for other in [Scope::Failed, Scope::Skipped, Scope::Filtered, Scope::Missing, Scope::All] {
            let is_offered =
                other != scope && (other != Scope::Missing || self.may_backfill(caller));
            if count == 0
                && is_offered
                && self.replay(&endpoint, other, range, Mode::Probe, &entry).await? > 0
            {
                other_scopes.push(other.into());
            }
        }
        Ok(v1::ReplayDeliveriesResponse { count, other_scopes })
    }

    pub fn may_backfill(&self, caller: &Caller) -> bool {
        self.owner_backfill || caller.owner().is_none()
    }

    async fn replay(
        &self,
        endpoint: &Endpoint,
        scope: Scope,
        range: TimeRange,
        mode: Mode,
        entry: &Entry,
    ) -> Result<i64> {
        let states: &[State] = match scope {
            Scope::Missing => return Ok(self.store.backfill(endpoint, range, mode, entry).await?),
            Scope::Failed => &[State::Failed],
            Scope::Skipped => &[State::Skipped],
            Scope::Filtered => &[State::Filtered],
            Scope::All | Scope::Unspecified => {
                &[State::Delivered, State::Failed, State::Skipped, State::Filtered]
            }
        };
        Ok(self.store.replay(endpoint.num, states, range, mode, entry).await?)
    }

    pub async fn skip_deliveries(
        &self,
        caller: &Caller,
        request: v1::SkipDeliveriesRequest,
    ) -> Result<v1::SkipDeliveriesResponse> {
        self.may_manage(caller)?;
        invalid::required("endpoint_id", &request.endpoint_id)?;
        let (endpoint, owner) = self.find_endpoint(caller, &request.endpoint_id).await?;
        pattern::check(&request.event_types)?;
        let is_wanted = pattern::matcher(&request.event_types);
        let range = parse::time_range(request.start_time, request.end_time)?;
        self.limiter.admit(caller, Rate::Send)?;
        let entry = caller.does("deliveries.skipped").on(&owner, &request.endpoint_id);
        let asked = v1::SkipDeliveriesRequest { endpoint_id: String::new(), ..request.clone() };
        let entry = entry.comparing(None, Some(&asked));
        let count =
            self.store.skip_matching(endpoint, is_wanted, range, request.dry_run, &entry).await?;
        self.poll_now.notify_one();
        Ok(v1::SkipDeliveriesResponse { count })
    }
}
