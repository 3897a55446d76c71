//! Reading, enabling, disabling and removing endpoints.

use std::collections::HashMap;

use chrono::{TimeDelta, Utc};
use hooklane::v1;

use super::{endpoint_id, visible};
use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        limiter::Rate,
        page, present,
    },
    model::{audit::Entry, invalid, settings, url::URL_BYTES},
    store::{EndpointFilter, EndpointRow},
};

/// A page token holds an endpoint's trouble above these bits, and its number in them.
const NUMBER_BITS: u32 = 56;

impl Api {
    pub async fn get_endpoint(
        &self,
        caller: &Caller,
        request: v1::GetEndpointRequest,
    ) -> Result<v1::GetEndpointResponse> {
        caller.require(Access::Read)?;
        Ok(v1::GetEndpointResponse { endpoint: self.shown(caller, &request.id).await? })
    }

    pub async fn list_endpoints(
        &self,
        caller: &Caller,
        request: v1::ListEndpointsRequest,
    ) -> Result<v1::ListEndpointsResponse> {
        caller.require(Access::Read)?;
        invalid::line("query", &request.query, URL_BYTES)?;
        let filter = EndpointFilter {
            id: "",
            owner: &caller.scope(&request.owner)?,
            query: request.query.trim(),
            query_paths: caller.sees_secrets(),
            trouble_first: request.trouble_first,
        };
        let size = page::size(request.page_size)?;
        let after = page::parse_token(&request.page_token)?.unwrap_or(0);
        let after = ((after >> NUMBER_BITS) as i32, after % (1 << NUMBER_BITS));

        let rows = self.store.endpoints(&filter, after, size + 1).await?;
        let mut days =
            if request.with_last_day { self.last_days(&rows).await? } else { HashMap::new() };
        let shown = |row: EndpointRow| {
            let (place, day) =
                (i64::from(row.trouble) << NUMBER_BITS | row.num, days.remove(&row.num));
            let mut endpoint = present::endpoint(caller, row);
            endpoint.status.get_or_insert_default().last_day = day.unwrap_or_default();
            (place, endpoint)
        };
        let mut rows: Vec<(i64, v1::Endpoint)> = rows.into_iter().map(shown).collect();
        let next = page::cut(&mut rows, size, |(_, it)| prost::Message::encoded_len(it))
            .map(|last| last.0);
        let endpoints = rows.into_iter().map(|(_, endpoint)| endpoint).collect();
        Ok(v1::ListEndpointsResponse { endpoints, next_page_token: page::token(next) })
    }

    /// By each endpoint's number.
    async fn last_days(&self, rows: &[EndpointRow]) -> Result<HashMap<i64, Vec<v1::HourStats>>> {
        let (mut days, of): (HashMap<i64, Vec<_>>, Vec<_>) =
            (HashMap::new(), rows.iter().map(|it| (&*it.owner, it.num)).collect());
        for hour in self.store.hours(&of, Utc::now() - TimeDelta::days(1)).await? {
            days.entry(hour.endpoint).or_default().push(present::hour(hour));
        }
        Ok(days)
    }

    pub async fn delete_endpoint(
        &self,
        caller: &Caller,
        request: v1::DeleteEndpointRequest,
    ) -> Result<v1::DeleteEndpointResponse> {
        self.may_manage(caller)?;
        let (endpoint, owner) = self.find_endpoint(caller, &request.id).await?;
        // Events that SQL has committed wait too.
        self.store.drain_inbox(&owner).await?;
        let filter = EndpointFilter { id: &request.id, ..EndpointFilter::default() };
        let last =
            self.store.endpoints(&filter, (0, 0), 1).await?.pop().map(|mut it| it.take_settings());
        let changes = settings::changes(&last.unwrap_or_default(), &Default::default());
        let entry = Entry { changes, ..caller.does("endpoint.deleted").on(&owner, &request.id) };
        if !self.store.delete_endpoint(endpoint, request.force, &entry).await? {
            self.find_endpoint(caller, &request.id).await?;
            return Err(Error::precondition(
                "deliveries wait for this endpoint; force the delete to discard them",
            ));
        }
        Ok(v1::DeleteEndpointResponse {})
    }

    pub async fn enable_endpoint(
        &self,
        caller: &Caller,
        request: v1::EnableEndpointRequest,
    ) -> Result<v1::EnableEndpointResponse> {
        Ok(v1::EnableEndpointResponse {
            endpoint: self.set_enabled(caller, &request.id, true).await?,
        })
    }

    pub async fn disable_endpoint(
        &self,
        caller: &Caller,
        request: v1::DisableEndpointRequest,
    ) -> Result<v1::DisableEndpointResponse> {
        Ok(v1::DisableEndpointResponse {
            endpoint: self.set_enabled(caller, &request.id, false).await?,
        })
    }

    pub async fn delete_owner(
        &self,
        caller: &Caller,
        request: v1::DeleteOwnerRequest,
    ) -> Result<v1::DeleteOwnerResponse> {
        caller.require(Access::Admin)?;
        invalid::owner("owner", &request.owner)?;
        let (endpoint_count, event_count) =
            self.store.erase_owner(&request.owner, &caller.does("owner.deleted")).await?;
        self.auth.forget_all();
        Ok(v1::DeleteOwnerResponse { endpoint_count, event_count })
    }

    async fn set_enabled(
        &self,
        caller: &Caller,
        id: &str,
        enabled: bool,
    ) -> Result<Option<v1::Endpoint>> {
        self.may_manage(caller)?;
        let (endpoint, _) = self.find_endpoint(caller, id).await?;
        if enabled {
            self.limiter.admit(caller, Rate::Send)?;
        }
        self.store.set_enabled(endpoint, enabled, &caller.does("")).await?;
        self.poll_now.notify_one();
        self.shown(caller, id).await
    }

    /// The `endpoint` field of a response, which is always set.
    pub(super) async fn shown(&self, caller: &Caller, id: &str) -> Result<Option<v1::Endpoint>> {
        let filter = EndpointFilter { id: endpoint_id(id)?, ..EndpointFilter::default() };
        let found = self.store.endpoints(&filter, (0, 0), 1).await?.pop();
        let row = visible(caller, id, found, |row| &row.owner)?;
        Ok(Some(present::endpoint(caller, row)))
    }
}
