//! Who a token stands for, and what that caller may do.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use chrono::Utc;
use http::HeaderMap;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tonic::Code;

use super::{
    error::{Error, Result},
    limiter::Entered,
};
use crate::{
    model::{
        audit::Entry,
        invalid,
        token::{self, Role, TOKEN_PREFIX},
    },
    store::{Store, TokenRow},
};

/// How long a token is trusted without asking the database. Streams ask again this often too.
pub const TRUST: Duration = Duration::from_secs(2);
/// When the cache holds this many tokens it is emptied.
const CACHED_TOKENS: usize = 10_000;

type Hash = [u8; 32];

/// Where a request has come in.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    Api,
    /// It faces the internet, and takes only tokens that are kept to one owner.
    Public,
}

#[derive(Clone)]
pub struct Caller {
    role: Role,
    hash: Hash,
    /// None for the server's own.
    token: Option<Arc<TokenRow>>,
    /// What is put here lasts until the response has been sent. Only a pull has it.
    pub until_sent: Option<Arc<OnceLock<Entered>>>,
}

/// What an operation needs.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    Emit,
    /// Reads that can be kept to one owner.
    Read,
    /// Reads that are the operator's alone.
    ReadAll,
    /// Secrets and changes that can be kept to one owner.
    Manage,
    Pull,
    Admin,
}

pub struct Authenticator {
    admin: Hash,
    store: Arc<Store>,
    cache: Mutex<HashMap<Hash, (Instant, Arc<TokenRow>)>>,
    /// Bounds the look-ups of tokens not seen before, so that made-up ones cannot starve those in use.
    /// Each port has its own.
    first_uses: [Semaphore; 2],
}

impl Authenticator {
    pub fn new(admin_token: &str, store: Arc<Store>) -> Self {
        Self {
            admin: token::hash(admin_token),
            store,
            cache: Mutex::default(),
            first_uses: [256, 256].map(Semaphore::new),
        }
    }

    /// The public port gives one answer to every token that it refuses, so nobody can try out an admin's there.
    pub async fn identify(&self, headers: &HeaderMap, port: Port) -> Result<Caller> {
        let found = self.bearer(headers, port).await;
        let is_refused = found
            .as_ref()
            .map_or_else(|error| error.code() == Code::Unauthenticated, |it| it.owner().is_none());
        match port == Port::Public && is_refused {
            true => Err(unauthenticated(
                "the token is missing, wrong, expired, revoked or no owner's; this port takes only owners' tokens",
            )),
            false => found,
        }
    }

    async fn bearer(&self, headers: &HeaderMap, port: Port) -> Result<Caller> {
        let value = headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = value
            .and_then(|value| value.split_once(' '))
            .filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        let Some((_, token)) = token else {
            return Err(unauthenticated("no token; send `authorization: Bearer TOKEN`"));
        };
        let token = token.trim();
        let mut caller =
            self.look_up(token::hash(token), token.starts_with(TOKEN_PREFIX), port).await?;
        if caller.role == Role::Admin && headers.contains_key(hooklane::READ_ONLY_HEADER) {
            caller.role = Role::Read;
        }
        Ok(caller)
    }

    /// Fails once the caller's token has been revoked or has expired.
    pub async fn confirm(&self, caller: &Caller) -> Result<()> {
        self.look_up(caller.hash, true, Port::Api).await.map(drop)
    }

    /// Makes this server notice a revocation at once.
    pub fn forget_all(&self) {
        self.cache().clear();
    }

    /// The same for one endpoint's pull tokens. Other tokens stay cached, since any owner can cause this.
    pub fn forget_those_of(&self, endpoint_id: &str) {
        self.cache().retain(|_, (_, token)| token.endpoint_id != endpoint_id);
    }

    async fn look_up(&self, hash: Hash, may_be_stored: bool, port: Port) -> Result<Caller> {
        let unknown = || unauthenticated("the token is wrong, or has been revoked");
        if bool::from(hash.ct_eq(&self.admin)) {
            return Ok(Caller { role: Role::Admin, hash, token: None, until_sent: None });
        } else if !may_be_stored {
            return Err(unknown());
        }

        let cached = self.cache().get(&hash).cloned();
        let row = match cached {
            Some((read_at, row)) if read_at.elapsed() < TRUST => row,
            known => {
                let first_use = known
                    .is_none()
                    .then(|| self.first_uses[port as usize].try_acquire())
                    .transpose();
                let _turn = first_use.map_err(|_| {
                    Error::exhausted("too many new tokens are being checked; try again shortly")
                })?;
                let read_at = Instant::now();
                let row = Arc::new(self.store.token(&hash).await?.ok_or_else(unknown)?);
                let mut cache = self.cache();
                if cache.len() >= CACHED_TOKENS {
                    cache.clear();
                }
                cache.insert(hash, (read_at, row.clone()));
                row
            }
        };
        if row.expires_at.is_some_and(|end| end <= Utc::now()) {
            return Err(unauthenticated("the token has expired"));
        }
        Ok(Caller {
            role: Role::from_number(row.role.into(), &row.owner, &row.endpoint_id)
                .ok_or_else(unknown)?,
            hash,
            token: Some(row),
            until_sent: None,
        })
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, HashMap<Hash, (Instant, Arc<TokenRow>)>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Caller {
    pub fn require(&self, access: Access) -> Result<()> {
        match (&self.role, access) {
            (_, Access::Manage | Access::Pull) if self.is_read_only() => {
                Err(Error::denied("this token is read-only"))
            }
            (Role::Admin, _)
            | (Role::Emit, Access::Emit)
            | (Role::Read, Access::Read | Access::ReadAll)
            | (Role::Owner(_), Access::Read | Access::Manage | Access::Pull)
            | (Role::Pull { .. }, Access::Pull) => Ok(()),
            (role, _) => {
                Err(Error::denied(format!("a token of the role `{}` may not do this", role.name())))
            }
        }
    }

    /// The audit log's entry for what the caller does.
    pub fn does(&self, action: &'static str) -> Entry {
        let token_id = self.token.as_ref().map_or("admin", |it| &it.id).into();
        let actor = self.actor().into();
        Entry { call: hooklane::new_id("call"), token_id, actor, action, ..Entry::default() }
    }

    /// The person that the token was made for, if any.
    pub fn actor(&self) -> &str {
        self.token.as_ref().map_or("", |it| &it.actor)
    }

    fn is_read_only(&self) -> bool {
        self.token.as_ref().is_some_and(|it| it.read_only)
    }

    /// The one owner that the caller is kept to.
    pub fn owner(&self) -> Option<&Arc<str>> {
        match &self.role {
            Role::Owner(owner) | Role::Pull { owner, .. } => Some(owner),
            Role::Admin | Role::Emit | Role::Read => None,
        }
    }

    /// False if the token is for pulling from another endpoint.
    pub fn may_pull(&self, id: &str) -> bool {
        !matches!(&self.role, Role::Pull { endpoint_id, .. } if &**endpoint_id != id)
    }

    pub fn sees(&self, owner: &str) -> bool {
        self.owner().is_none_or(|own| &**own == owner)
    }

    /// URL paths and response bodies can hold secrets.
    pub fn sees_secrets(&self) -> bool {
        self.role != Role::Read && !self.is_read_only()
    }

    /// The owner that a request is about: the one it names, or the token's. Empty means all.
    pub fn scope(&self, named: &str) -> Result<String> {
        invalid::name("owner", named)?;
        match self.owner() {
            Some(own) if named.is_empty() || named == &**own => Ok(own.to_string()),
            Some(_) => Err(Error::not_found("owner", named)),
            None => Ok(named.into()),
        }
    }

    /// Refuses an owner's token if the request sets a field that is the operator's.
    pub fn require_operator_for(&self, field: &str, is_set: bool) -> Result<()> {
        if is_set && self.owner().is_some() {
            return Err(Error::denied(format!(
                "a token of the role `owner` may not set `{field}`"
            )));
        }
        Ok(())
    }
}

fn unauthenticated(message: &str) -> Error {
    Error::new(Code::Unauthenticated, message)
}
