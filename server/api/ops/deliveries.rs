//! Reading deliveries, and steering one.

use std::collections::HashSet;

use hooklane::v1;

use super::events::weight;
use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        limiter::Rate,
        page,
        parse::{self, filter_text},
        present,
    },
    model::{
        audit::Entry,
        ids, invalid,
        pattern::{self, Patterns},
    },
    store::{DeliveryFilter, DeliveryRow, Page, State, TimeRange},
};

impl Api {
    pub async fn get_delivery(
        &self,
        caller: &Caller,
        request: v1::GetDeliveryRequest,
    ) -> Result<v1::GetDeliveryResponse> {
        caller.require(Access::Read)?;
        Ok(v1::GetDeliveryResponse { delivery: self.delivery(caller, &request.id).await? })
    }

    pub async fn list_deliveries(
        &self,
        caller: &Caller,
        request: v1::ListDeliveriesRequest,
    ) -> Result<v1::ListDeliveriesResponse> {
        caller.require(Access::Read)?;
        let state: v1::DeliveryState = invalid::known("state", request.state)?;
        pattern::check(&request.event_types)?;
        let types = Patterns::new(&request.event_types);
        let queued = parse::time_range(request.start_time, request.end_time)?;
        let filter = &DeliveryFilter {
            numbers: match queued {
                range if range == TimeRange::ALWAYS => (1, i64::MAX),
                range => self.store.numbers_in(range).await?.unwrap_or((1, 0)),
            },
            owner: &caller.scope(&request.owner)?,
            endpoint_id: self.endpoint_filter(caller, &request.endpoint_id).await?,
            event_id: filter_text("event_id", &request.event_id)?,
            query: filter_text("query", request.query.trim())?,
            state: State::ALL.into_iter().find(|it| *it as i32 == state as i32),
            oldest_first: request.oldest_first,
        };
        let size = page::size(request.page_size)?;
        if filter.oldest_first && !filter.query.is_empty() {
            return Err(invalid::Invalid::new("query", "cannot go with `oldest_first`").into());
        }

        let read =
            |from, limit| async move { Ok(self.store.deliveries(filter, from, limit).await?) };
        let is_wanted = |it: &DeliveryRow| {
            types.matches(&it.event.event.r#type) && queued.contains(it.queued_at)
        };
        let Page { mut rows, stopped_at } =
            page::sift(page::parse_token(&request.page_token)?, size, read, is_wanted).await?;
        let next = page::cut(&mut rows, size, |row| weight(&row.event, request.omit_data))
            .map(|last| last.seq);
        if !request.omit_data {
            self.add_data(rows.iter_mut().map(|row| &mut row.event).collect()).await?;
        }
        let deliveries = rows.into_iter().map(present::delivery).collect();
        Ok(v1::ListDeliveriesResponse {
            deliveries,
            next_page_token: page::token(next.or(stopped_at)),
        })
    }

    pub async fn retry_delivery(
        &self,
        caller: &Caller,
        request: v1::RetryDeliveryRequest,
    ) -> Result<v1::RetryDeliveryResponse> {
        self.may_manage(caller)?;
        let row = self.find_delivery(caller, &request.id).await?;
        self.limiter.admit(caller, Rate::Send)?;
        let entry = about(caller.does("delivery.retried"), &row);
        if row.event.size == 0 {
            return Err(Error::precondition("its event has been erased"));
        } else if row.disabled {
            return Err(Error::precondition(format!(
                "the endpoint {} is disabled; enable it first",
                row.endpoint_id
            )));
        }
        let seq = match row.state {
            State::Pending if self.store.retry_now(row.endpoint, row.seq, &entry).await? => row.seq,
            State::Pending => {
                return Err(Error::precondition(
                    "this delivery waits behind another; retry or skip that one",
                ));
            }
            _ => {
                let queued =
                    self.store.requeue(row.endpoint, &[row.seq], false, &entry).await?.pop();
                queued.ok_or_else(|| Error::not_found("delivery", &request.id))?
            }
        };
        let delivery = self.delivery(caller, &ids::DELIVERY.encode(seq)).await;
        self.poll_now.notify_one();
        Ok(v1::RetryDeliveryResponse { delivery: delivery? })
    }

    pub async fn skip_delivery(
        &self,
        caller: &Caller,
        request: v1::SkipDeliveryRequest,
    ) -> Result<v1::SkipDeliveryResponse> {
        self.may_manage(caller)?;
        let row = self.find_delivery(caller, &request.id).await?;
        let entry = about(caller.does("delivery.skipped"), &row);
        let skipped = self.store.skip(row.endpoint, &[row.seq], &entry).await? > 0;
        self.poll_now.notify_one();
        let delivery = self.delivery(caller, &entry.target).await?;
        // Skipping twice is skipping once, so that the call is safe to repeat.
        if !skipped && delivery.as_ref().is_some_and(|it| it.state() != v1::DeliveryState::Skipped)
        {
            return Err(Error::precondition(
                "this delivery has finished; only one that waits can be skipped",
            ));
        }
        Ok(v1::SkipDeliveryResponse { delivery })
    }

    pub(super) async fn find_delivery(&self, caller: &Caller, id: &str) -> Result<DeliveryRow> {
        invalid::required("id", id)?;
        let missing = || Error::not_found("delivery", id);
        let row = match ids::DELIVERY.decode(id) {
            Some(seq) => self.store.delivery(seq).await?,
            None if invalid::id("id", id).is_ok() => self.latest_delivery_of(caller, id).await?,
            None => None,
        };
        row.filter(|row| caller.sees(&row.event.event.owner)).ok_or_else(missing)
    }

    /// A customer knows a delivery by its `webhook-id`, which is its event's.
    async fn latest_delivery_of(
        &self,
        caller: &Caller,
        event_id: &str,
    ) -> Result<Option<DeliveryRow>> {
        let owner = caller.scope("")?;
        let filter = DeliveryFilter { event_id, ..DeliveryFilter::of_owner(&owner) };
        let mut rows = self.store.deliveries(&filter, None, 1_000).await?.rows;
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(row.endpoint));
        if rows.len() <= 1 {
            return Ok(rows.pop());
        }
        let named =
            |it: &DeliveryRow| format!("{} to {}", ids::DELIVERY.encode(it.seq), it.endpoint_id);
        let some: Vec<String> = rows.iter().take(5).map(named).collect();
        Err(Error::precondition(format!(
            "the event {event_id} went to several endpoints; name one delivery, such as {}",
            some.join(", ")
        )))
    }

    /// For an owner's token, a filter on any endpoint but its own is NOT_FOUND.
    pub(super) async fn endpoint_filter<'a>(
        &self,
        caller: &Caller,
        id: &'a str,
    ) -> Result<&'a str> {
        if !id.is_empty() && caller.owner().is_some() {
            self.find_endpoint(caller, id).await?;
        }
        Ok(filter_text("endpoint_id", id)?)
    }

    /// The `delivery` field of a response, which is always set.
    async fn delivery(&self, caller: &Caller, id: &str) -> Result<Option<v1::Delivery>> {
        let mut row = self.find_delivery(caller, id).await?;
        self.add_data(vec![&mut row.event]).await?;
        Ok(Some(present::delivery(row)))
    }
}

fn about(entry: Entry, row: &DeliveryRow) -> Entry {
    entry.on(&row.event.event.owner, &row.endpoint_id).about(ids::DELIVERY.encode(row.seq))
}
