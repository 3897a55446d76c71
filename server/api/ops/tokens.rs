//! Issuing and revoking tokens.

use std::time::Duration;

use chrono::{SubsecRound, Utc};
use hooklane::v1;

use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        page,
        parse::filter_text,
        portal, present,
    },
    model::{
        audit::PORTAL_LINK,
        event::SYSTEM_OWNER,
        invalid::{self, Invalid},
        token,
    },
    store::TokenRow,
};

const LONGEST_TTL: Duration = Duration::from_hours(100 * 8766);
const LINK_TTL: v1::Duration = v1::Duration { seconds: 3_600, nanos: 0 };
const LONGEST_LINK_TTL: Duration = Duration::from_hours(7 * 24);
const PULL_RESET: &str = "pull_token.reset";

impl Api {
    pub async fn create_token(
        &self,
        caller: &Caller,
        request: v1::CreateTokenRequest,
    ) -> Result<v1::CreateTokenResponse> {
        caller.require(Access::Admin)?;
        self.issue(caller, "token.created", request, LONGEST_TTL).await
    }

    pub async fn create_portal_link(
        &self,
        caller: &Caller,
        request: v1::CreatePortalLinkRequest,
    ) -> Result<v1::CreatePortalLinkResponse> {
        caller.require(Access::Admin)?;
        let v1::CreatePortalLinkRequest { owner, ttl, read_only, actor } = request;
        let request = v1::CreateTokenRequest {
            role: v1::Role::Owner.into(),
            description: "portal link".into(),
            ttl: ttl.or(Some(LINK_TTL)),
            owner,
            read_only,
            actor,
            ..Default::default()
        };
        let made = self.issue(caller, PORTAL_LINK, request, LONGEST_LINK_TTL).await?;
        let url = format!("{}{}/#token={}", self.public_url, portal::ROOT, made.token);
        Ok(v1::CreatePortalLinkResponse { url, info: made.info })
    }

    pub async fn reset_pull_token(
        &self,
        caller: &Caller,
        request: v1::ResetPullTokenRequest,
    ) -> Result<v1::ResetPullTokenResponse> {
        self.may_manage(caller)?;
        invalid::required("endpoint_id", &request.endpoint_id)?;
        if !self.endpoint(caller, &request.endpoint_id).await?.settings.pull {
            return Err(Error::precondition("this endpoint has a URL, and is not pulled from"));
        }
        let request = v1::CreateTokenRequest {
            role: v1::Role::Pull.into(),
            endpoint_id: request.endpoint_id,
            ..Default::default()
        };
        let made = self.issue(caller, PULL_RESET, request, LONGEST_TTL).await?;
        made.info.iter().for_each(|it| self.auth.forget_those_of(&it.endpoint_id));
        Ok(v1::ResetPullTokenResponse { token: made.token, info: made.info })
    }

    async fn issue(
        &self,
        caller: &Caller,
        action: &'static str,
        request: v1::CreateTokenRequest,
        longest: Duration,
    ) -> Result<v1::CreateTokenResponse> {
        let owner = self.token_owner(caller, &request).await?;
        invalid::description(&request.description)?;
        invalid::name("actor", &request.actor)?;
        let ttl = request.ttl.map(|ttl| invalid::length_of_time("ttl", ttl)).transpose()?;
        ttl.map(|ttl| invalid::duration("ttl", ttl, Duration::from_millis(1)..=longest))
            .transpose()?;

        let text = token::generate().map_err(Error::internal)?;
        let now = Utc::now().trunc_subsecs(6);
        let row = TokenRow {
            id: hooklane::new_id("tok"),
            role: request.role as i16,
            owner,
            endpoint_id: request.endpoint_id,
            description: request.description,
            actor: request.actor,
            read_only: request.read_only,
            created_at: now,
            expires_at: ttl.map(|ttl| now + ttl),
        };
        let info = present::token(row.clone());
        let entry = caller.does(action).on(&row.owner, &row.endpoint_id).about(&row.id);
        let given = v1::TokenInfo { id: String::new(), create_time: None, ..info.clone() };
        let entry = entry.comparing(None, Some(&given));
        self.store.insert_token(&row, &token::hash(&text), action == PULL_RESET, &entry).await?;
        Ok(v1::CreateTokenResponse { token: text, info: Some(info) })
    }

    /// Checks that the role has what it needs and no more. Returns the owner that it is kept to, if any.
    async fn token_owner(
        &self,
        caller: &Caller,
        request: &v1::CreateTokenRequest,
    ) -> Result<String> {
        let v1::CreateTokenRequest { owner, endpoint_id, .. } = request;
        let (field, problem) = match (request.role(), owner.as_str()) {
            (v1::Role::Unspecified, _) => ("role", "is required: ADMIN, EMIT, READ, OWNER or PULL"),
            (role, _) if request.read_only && role != v1::Role::Owner => {
                ("read_only", "is only for the role OWNER")
            }
            (v1::Role::Pull, "") => {
                invalid::required("endpoint_id", endpoint_id)?;
                return Ok(self.find_endpoint(caller, endpoint_id).await?.1);
            }
            _ if request.role() != v1::Role::Pull && !endpoint_id.is_empty() => {
                ("endpoint_id", "is only for the role PULL")
            }
            (v1::Role::Owner, SYSTEM_OWNER) => ("owner", "`_system` can have no token"),
            (v1::Role::Owner, owner) => {
                return Ok(invalid::owner("owner", owner).map(|()| owner.into())?);
            }
            (_, "") => return Ok(String::new()),
            (v1::Role::Pull, _) => ("owner", "is only for the role OWNER; the endpoint implies it"),
            _ => ("owner", "is only for the role OWNER; other roles span all owners"),
        };
        Err(Invalid::new(field, problem).into())
    }

    pub async fn list_tokens(
        &self,
        caller: &Caller,
        request: v1::ListTokensRequest,
    ) -> Result<v1::ListTokensResponse> {
        caller.require(Access::Admin)?;
        let (owner, size) = (caller.scope(&request.owner)?, page::size(request.page_size)?);
        let rows = self
            .store
            .tokens(&owner, filter_text("page_token", &request.page_token)?, size + 1)
            .await?;
        let mut tokens = rows.into_iter().map(present::token).collect();
        let next =
            page::cut(&mut tokens, size, prost::Message::encoded_len).map(|last| last.id.clone());
        Ok(v1::ListTokensResponse { tokens, next_page_token: next.unwrap_or_default() })
    }

    pub async fn revoke_token(
        &self,
        caller: &Caller,
        request: v1::RevokeTokenRequest,
    ) -> Result<v1::RevokeTokenResponse> {
        caller.require(Access::Admin)?;
        // Someone who passes the token itself must not see it again in an error, or in a log of errors.
        if !request.id.starts_with("tok_") {
            return Err(Invalid::new("id", "must be a token's id, which starts with `tok_`").into());
        }
        let id = filter_text("id", &request.id)?;
        if !self.store.delete_token(id, &caller.does("token.revoked").about(id)).await? {
            return Err(Error::not_found("token", &request.id));
        }
        self.auth.forget_all();
        Ok(v1::RevokeTokenResponse {})
    }
}
