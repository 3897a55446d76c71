//! The catalogue of event types.

use hooklane::v1;

use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        page,
        parse::{self, filter_text},
    },
    model::{
        audit::Entry,
        catalogue,
        event::SYSTEM_OWNER,
        invalid::{self, Invalid},
    },
    script,
};

const MOST_TYPES: i64 = 5_000;

impl Api {
    pub async fn declare_event_type(
        &self,
        caller: &Caller,
        request: v1::DeclareEventTypeRequest,
    ) -> Result<v1::DeclareEventTypeResponse> {
        caller.require(Access::Admin)?;
        let declared = parse::required("event_type", request.event_type)?;
        // A schema is a program too, of a kind.
        let (to_check, operator) = (declared.clone(), SYSTEM_OWNER.into());
        let checked = script::run_costly(&operator, move || catalogue::check(&to_check)).await;
        let checked =
            checked.unwrap_or_else(|| Err(Invalid::new("schema_json", "cannot be checked")));
        checked.map_err(|error| error.within("event_type"))?;
        let entry = self
            .change_of(caller.does("event_type.declared"), &declared.name, Some(&declared))
            .await?;
        if !request.validate_only
            && !self.store.declare_event_type(&declared, MOST_TYPES, &entry).await?
        {
            return Err(Error::exhausted(format!(
                "the catalogue holds {MOST_TYPES} types, and may hold no more"
            )));
        }
        Ok(v1::DeclareEventTypeResponse { event_type: Some(declared) })
    }

    async fn change_of(
        &self,
        entry: Entry,
        name: &str,
        new: Option<&v1::EventType>,
    ) -> Result<Entry> {
        let old = self.store.event_type(name).await?;
        Ok(entry.about(name).comparing(old.as_ref(), new))
    }

    pub async fn get_event_type(
        &self,
        caller: &Caller,
        request: v1::GetEventTypeRequest,
    ) -> Result<v1::GetEventTypeResponse> {
        caller.require(Access::Read)?;
        invalid::event_type("name", &request.name)?;
        let found = self.store.event_type(&request.name).await?;
        Ok(v1::GetEventTypeResponse {
            event_type: Some(found.ok_or_else(|| Error::not_found("event type", &request.name))?),
        })
    }

    pub async fn list_event_types(
        &self,
        caller: &Caller,
        request: v1::ListEventTypesRequest,
    ) -> Result<v1::ListEventTypesResponse> {
        caller.require(Access::Read)?;
        let size = page::size(request.page_size)?;
        let after = filter_text("page_token", &request.page_token)?;
        let mut event_types =
            self.store.event_types(after, size + 1, request.omit_schemas, page::PAGE_BYTES).await?;
        let next = page::cut(&mut event_types, size, prost::Message::encoded_len)
            .map(|last| last.name.clone());
        Ok(v1::ListEventTypesResponse { event_types, next_page_token: next.unwrap_or_default() })
    }

    pub async fn delete_event_type(
        &self,
        caller: &Caller,
        request: v1::DeleteEventTypeRequest,
    ) -> Result<v1::DeleteEventTypeResponse> {
        caller.require(Access::Admin)?;
        invalid::event_type("name", &request.name)?;
        let entry = self.change_of(caller.does("event_type.deleted"), &request.name, None).await?;
        match self.store.delete_event_type(&request.name, &entry).await? {
            true => Ok(v1::DeleteEventTypeResponse {}),
            false => Err(Error::not_found("event type", &request.name)),
        }
    }
}
