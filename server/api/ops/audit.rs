//! Listing the audit log.

use hooklane::v1;

use crate::api::{
    Api,
    auth::{Access, Caller},
    error::Result,
    page,
    parse::filter_text,
    present,
};

impl Api {
    pub async fn list_audit_entries(
        &self,
        caller: &Caller,
        request: v1::ListAuditEntriesRequest,
    ) -> Result<v1::ListAuditEntriesResponse> {
        caller.require(Access::Read)?;
        let owner = caller.scope(&request.owner)?;
        let endpoint_id = filter_text("endpoint_id", &request.endpoint_id)?;
        let before = page::parse_token(&request.page_token)?.unwrap_or(i64::MAX);
        let size = page::size(request.page_size)?;

        let omitted = if request.omit_portal_links { crate::model::audit::PORTAL_LINK } else { "" };
        let mut rows = self
            .store
            .audit_entries(&owner, endpoint_id, omitted, before, size + 1, page::PAGE_BYTES)
            .await?;
        let next = page::cut(&mut rows, size, |it| it.bytes as usize).map(|last| last.seq);
        let entries = rows.into_iter().map(|row| present::audit_entry(caller, row)).collect();
        Ok(v1::ListAuditEntriesResponse { entries, next_page_token: page::token(next) })
    }
}
