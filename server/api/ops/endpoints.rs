//! Creating, reading, changing and removing endpoints.

use std::time::Duration;

use hooklane::v1;
use tokio::time::Instant;
use tonic::Code;

use super::{edit, endpoint_id, secrets::given_or_new_secret, visible};
use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        limiter::Rate,
        page, parse, present,
    },
    model::{
        credentials::Credentials,
        endpoint::{Config, Settings},
        event::SYSTEM_OWNER,
        invalid::{self, Invalid},
        pattern::Patterns,
        target::URL_BYTES,
    },
    send::Refusal,
    store::{EndpointFilter, InsertError},
};

const ENDPOINTS_PER_OWNER_TOKEN: u32 = 50;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a change is tried again when another gets in between its read and its write.
const SAVES: usize = 20;
/// A page token holds an endpoint's trouble above these bits, and its number in them.
const NUMBER_BITS: u32 = 56;

impl Api {
    pub async fn create_endpoint(
        &self,
        caller: &Caller,
        request: v1::CreateEndpointRequest,
    ) -> Result<v1::CreateEndpointResponse> {
        self.may_manage(caller)?;
        let given = parse::required("endpoint", request.endpoint)?;
        let fields = edit::given_fields(&given);
        edit::check_rights(caller, &fields)?;
        caller.require_operator_for("id", !given.id.is_empty())?;
        let secret = given_or_new_secret(caller, &request.secret)?;
        let owner = caller.scope(&given.owner)?;
        invalid::owner("owner", &owner).and(invalid::id("id", &given.id)).map_err(in_endpoint)?;

        let mut config = Config {
            num: 0,
            version: 0,
            id: if given.id.is_empty() { hooklane::new_id("ep") } else { given.id.clone() },
            owner,
            url: String::new(),
            description: String::new(),
            patterns: Patterns::parse(Vec::new())?,
            settings: Settings::default(),
            credentials: Credentials::new(&secret),
        };
        edit::apply(&mut config, given, &fields).map_err(in_endpoint)?;
        let taken =
            || Error::new(Code::AlreadyExists, format!("endpoint.id: `{}` is taken", config.id));
        if self.store.find_endpoint(&config.id).await?.is_some() {
            return Err(taken());
        }
        self.check_url(caller, &config.url, !request.disabled).await?;
        self.check_patterns(&config).await?;
        if request.validate_only {
            return Ok(v1::CreateEndpointResponse::default());
        }

        // Events that SQL committed before this call are not for the new endpoint.
        self.store.drain_inbox(&config.owner).await?;
        let most = caller
            .owner()
            .map_or(u32::MAX, |_| ENDPOINTS_PER_OWNER_TOKEN)
            .min(self.endpoints_per_owner);
        self.store.insert_endpoint(&config, request.disabled, most).await?.map_err(|error| {
            match error {
                InsertError::IdTaken => taken(),
                InsertError::OwnerIsFull => Error::exhausted(format!(
                    "this owner has {most} endpoints, and may have no more"
                )),
            }
        })?;
        let endpoint = self.endpoint(caller, &config.id).await?;
        Ok(v1::CreateEndpointResponse { endpoint, secret: config.credentials.secret })
    }

    pub async fn get_endpoint(
        &self,
        caller: &Caller,
        request: v1::GetEndpointRequest,
    ) -> Result<v1::GetEndpointResponse> {
        caller.require(Access::Read)?;
        Ok(v1::GetEndpointResponse { endpoint: self.endpoint(caller, &request.id).await? })
    }

    pub async fn list_endpoints(
        &self,
        caller: &Caller,
        request: v1::ListEndpointsRequest,
    ) -> Result<v1::ListEndpointsResponse> {
        caller.require(Access::Read)?;
        invalid::line("query", &request.query, URL_BYTES)?;
        let filter = EndpointFilter {
            owner: &caller.scope(&request.owner)?,
            query: request.query.trim(),
            query_paths: caller.sees_secrets(),
            trouble_first: request.trouble_first,
        };
        let size = page::size(request.page_size)?;
        let after = page::parse_token(&request.page_token)?.unwrap_or(0);
        let after = ((after >> NUMBER_BITS) as i32, after % (1 << NUMBER_BITS));

        let rows = self.store.endpoints(&filter, after, size + 1).await?.into_iter();
        let mut rows: Vec<(i64, v1::Endpoint)> = rows
            .map(|row| {
                (i64::from(row.trouble) << NUMBER_BITS | row.num, present::endpoint(caller, row))
            })
            .collect();
        let next = page::cut(&mut rows, size, |(_, it)| prost::Message::encoded_len(it))
            .map(|last| last.0);
        let endpoints = rows.into_iter().map(|(_, endpoint)| endpoint).collect();
        Ok(v1::ListEndpointsResponse { endpoints, next_page_token: page::token(next) })
    }

    pub async fn update_endpoint(
        &self,
        caller: &Caller,
        request: v1::UpdateEndpointRequest,
    ) -> Result<v1::UpdateEndpointResponse> {
        self.may_manage(caller)?;
        let given = parse::required("endpoint", request.endpoint)?;
        let fields = edit::masked_fields(request.update_mask)?;
        edit::check_rights(caller, &fields)?;
        let edit =
            |config: &mut Config| edit::apply(config, given.clone(), &fields).map_err(in_endpoint);

        let before = self.config(caller, &given.id).await?;
        let mut after = before.clone();
        edit(&mut after)?;
        if after.url != before.url {
            self.limiter.admit(caller, Rate::Send)?;
            self.check_url(caller, &after.url, true).await?;
        }
        if after.patterns != before.patterns {
            self.check_patterns(&after).await?;
            // Events that SQL committed before this call go by the old patterns.
            self.store.drain_inbox(&after.owner).await?;
        }
        self.save(caller, &given.id, edit).await?;
        Ok(v1::UpdateEndpointResponse { endpoint: self.endpoint(caller, &given.id).await? })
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
        if !self.store.delete_endpoint(endpoint, request.force).await? {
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
        let (endpoint_count, event_count) = self.store.erase_owner(&request.owner).await?;
        self.auth.forget_all();
        Ok(v1::DeleteOwnerResponse { endpoint_count, event_count })
    }

    /// Reads an endpoint, changes it and writes it back.
    pub(super) async fn save(
        &self,
        caller: &Caller,
        id: &str,
        change: impl Fn(&mut Config) -> Result<(), Invalid>,
    ) -> Result<()> {
        for _ in 0..SAVES {
            let mut config = self.config(caller, id).await?;
            let old_url = config.url.clone();
            change(&mut config)?;
            if self.store.update_endpoint(&config, config.url != old_url).await? {
                self.bell.notify_one();
                return Ok(());
            }
        }
        Err(Error::new(
            Code::Aborted,
            "other changes to this endpoint keep getting in between; try again",
        ))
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
        self.store.set_enabled(endpoint, enabled).await?;
        self.bell.notify_one();
        self.endpoint(caller, id).await
    }

    /// The `endpoint` field of a response, which is always set.
    async fn endpoint(&self, caller: &Caller, id: &str) -> Result<Option<v1::Endpoint>> {
        let row =
            visible(caller, id, self.store.endpoint(endpoint_id(id)?).await?, |row| &row.owner)?;
        Ok(Some(present::endpoint(caller, row)))
    }

    async fn check_url(&self, caller: &Caller, url: &str, look_up: bool) -> Result<()> {
        let (guard, url) = (self.sender.guard(), url.parse().map_err(Error::internal)?);
        let checked = match look_up {
            true => guard.check(&url, Instant::now() + LOOKUP_TIMEOUT).await,
            false => guard.check_literally(&url),
        };
        let problem = match (checked, caller.owner()) {
            (Ok(()), _) => return Ok(()),
            (Err(Refusal::Local(_)), _) => {
                return Err(Error::exhausted("the server is short of sockets; try again"));
            }
            (Err(Refusal::Http), Some(_)) => "must start with https://".into(),
            // One answer for both, or a stranger could probe which private names exist.
            (Err(_), Some(_)) => "its host must resolve to a public address".into(),
            (Err(Refusal::Http), None) => {
                "must start with https://, unless the server runs with --allow-http".into()
            }
            (Err(Refusal::Unresolved), None) => "its host name does not resolve".into(),
            (Err(Refusal::NotPublic(address)), None) => {
                format!(
                    "its host is at {address}, which is not public; the server's --allow-network can allow it"
                )
            }
        };
        Err(in_endpoint(Invalid::new("url", problem)).into())
    }

    async fn check_patterns(&self, config: &Config) -> Result<()> {
        if config.owner != SYSTEM_OWNER {
            config
                .patterns
                .check_against(&self.store.event_type_names().await?)
                .map_err(in_endpoint)?;
        }
        Ok(())
    }
}

fn in_endpoint(invalid: Invalid) -> Invalid {
    invalid.within("endpoint")
}
