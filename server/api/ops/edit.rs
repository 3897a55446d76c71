//! Creating and changing endpoints.

use std::time::Duration;

use hooklane::{
    contract::{SETTINGS, Setting},
    v1,
};
use tokio::time::Instant;
use tonic::Code;

use super::secrets::given_or_new_secret;
use crate::{
    api::{
        Api,
        auth::Caller,
        error::{Error, Result},
        limiter::Rate,
        parse,
    },
    attempt::Refusal,
    model::{
        audit::{Change, Entry, HIDDEN},
        endpoint::{Endpoint, UnknownSettings},
        event::SYSTEM_OWNER,
        invalid::{self, Invalid, quoted},
        pattern,
        secrets::Secrets,
        settings, url,
    },
    script::Scripts,
    store::InsertError,
};

const ENDPOINTS_PER_OWNER_TOKEN: u32 = 50;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a change is tried again when another gets in between its read and its write.
const SAVES: usize = 20;

impl Api {
    pub async fn create_endpoint(
        &self,
        caller: &Caller,
        request: v1::CreateEndpointRequest,
    ) -> Result<v1::CreateEndpointResponse> {
        self.may_manage(caller)?;
        let given = parse::required("endpoint", request.endpoint)?;
        let mask = settings::given(&given);
        check_rights(caller, &mask)?;
        caller.require_operator_for("id", !given.id.is_empty())?;
        let secret = given_or_new_secret(caller, &request.secret)?;
        let owner = caller.scope(&given.owner)?;
        invalid::owner("owner", &owner).and(invalid::id("id", &given.id)).map_err(in_endpoint)?;

        let endpoint = Endpoint {
            num: 0,
            version: 0,
            id: if given.id.is_empty() { hooklane::new_id("ep") } else { given.id.clone() },
            owner,
            settings: self.changed(caller, &Default::default(), &given, &mask)?,
            secrets: Secrets::new(&secret),
            unknown: UnknownSettings::default(),
        };
        let taken =
            || Error::new(Code::AlreadyExists, format!("endpoint.id: `{}` is taken", endpoint.id));
        if self.store.find_endpoint(&endpoint.id).await?.is_some() {
            return Err(taken());
        }
        self.check_outside(caller, &Default::default(), &endpoint, !request.disabled).await?;
        self.check_patterns(&endpoint).await?;
        if request.validate_only {
            return Ok(v1::CreateEndpointResponse::default());
        }

        // Events that SQL committed before this call are not for the new endpoint.
        self.store.drain_inbox(&endpoint.owner).await?;
        let most = caller
            .owner()
            .map_or(u32::MAX, |_| ENDPOINTS_PER_OWNER_TOKEN)
            .min(self.endpoints_per_owner);
        let entry = caller.does("endpoint.created").on(&endpoint.owner, &endpoint.id);
        let entry =
            Entry { changes: settings::changes(&Default::default(), &endpoint.settings), ..entry };
        self.store.insert_endpoint(&endpoint, request.disabled, most, &entry).await?.map_err(
            |error| match error {
                InsertError::IdTaken => taken(),
                InsertError::OwnerIsFull => Error::exhausted(format!(
                    "this owner has {most} endpoints, and may have no more"
                )),
            },
        )?;
        let shown = self.shown(caller, &endpoint.id).await?;
        Ok(v1::CreateEndpointResponse { endpoint: shown, secret: endpoint.secrets.secret })
    }

    pub async fn update_endpoint(
        &self,
        caller: &Caller,
        request: v1::UpdateEndpointRequest,
    ) -> Result<v1::UpdateEndpointResponse> {
        self.may_manage(caller)?;
        let given = parse::required("endpoint", request.endpoint)?;
        let enabled = request.disabled.map(|disabled| !disabled);
        let mask = masked_settings(request.update_mask, enabled.is_none())?;
        check_rights(caller, &mask)?;
        let edit = |endpoint: &mut Endpoint| {
            let changed = self.changed(caller, &endpoint.settings, &given, &mask)?;
            check_nothing_unknown_is_touched(endpoint, &changed, &mask)?;
            endpoint.settings = changed;
            Ok(())
        };

        let before = self.endpoint(caller, &given.id).await?;
        let mut after = before.clone();
        edit(&mut after)?;
        if settings::may_mend(&before.settings, &after.settings) || enabled == Some(true) {
            self.limiter.admit(caller, Rate::Send)?;
        }
        self.check_outside(caller, &before.settings, &after, true).await?;
        if after.settings.event_types != before.settings.event_types {
            self.check_patterns(&after).await?;
            // Events that SQL committed before this call go by the old patterns.
            self.store.drain_inbox(&after.owner).await?;
        }
        if !request.validate_only {
            self.save(caller, "endpoint.updated", &given.id, enabled, edit).await?;
        }
        Ok(v1::UpdateEndpointResponse {
            endpoint: self.shown(caller, &given.id).await?,
            changed: settings::differences(&before.settings, &after.settings),
        })
    }

    pub(super) fn changed(
        &self,
        caller: &Caller,
        stored: &v1::Endpoint,
        given: &v1::Endpoint,
        mask: &[&Setting],
    ) -> Result<v1::Endpoint> {
        let mut changed = settings::changed(stored, given, mask).map_err(in_endpoint)?;
        if changed.format() == v1::PayloadFormat::Unspecified {
            changed.set_format(self.default_format);
        }
        settings::check_format(&changed).map_err(in_endpoint)?;
        // What an operator has given stays allowed.
        let most = self.owner_concurrency.max(stored.concurrency);
        if caller.owner().is_some() && changed.concurrency > most {
            return Err(Error::denied(format!(
                "a token of the role `owner` may set `concurrency` to at most {most}"
            ))
            .at("endpoint.concurrency"));
        }
        Ok(changed)
    }

    /// Reads an endpoint, changes it and writes it back.
    pub(super) async fn save(
        &self,
        caller: &Caller,
        action: &'static str,
        id: &str,
        enabled: Option<bool>,
        change: impl Fn(&mut Endpoint) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..SAVES {
            let mut endpoint = self.endpoint(caller, id).await?;
            let before = endpoint.clone();
            change(&mut endpoint)?;
            let may_mend = settings::may_mend(&before.settings, &endpoint.settings);
            let entry = caller.does(action).on(&endpoint.owner, id);
            let entry = Entry { changes: changes(&before, &endpoint), ..entry };
            if self.store.update_endpoint(&endpoint, enabled, may_mend, &entry).await? {
                self.poll_now.notify_one();
                return Ok(());
            }
        }
        Err(Error::new(
            Code::Aborted,
            "other changes to this endpoint keep getting in between; try again",
        ))
    }

    /// The checks that take a resolver or a compiler, for those settings that are new.
    async fn check_outside(
        &self,
        caller: &Caller,
        before: &v1::Endpoint,
        endpoint: &Endpoint,
        look_up: bool,
    ) -> Result<()> {
        let after = &endpoint.settings;
        let token_url = |it: &v1::Endpoint| it.oauth2.clone().unwrap_or_default().token_url;
        for (field, old, new) in [
            ("url", &before.url, &after.url),
            ("oauth2.token_url", &token_url(before), &token_url(after)),
        ] {
            if new != old && !new.is_empty() {
                self.check_url(caller, field, new, look_up).await?;
            }
        }
        let is_new = (&before.filter, &before.template) != (&after.filter, &after.template);
        match Scripts::of(&endpoint.owner, after).filter(|_| is_new) {
            Some(scripts) => Ok(scripts.check().await.map_err(in_endpoint)?),
            None => Ok(()),
        }
    }

    async fn check_url(
        &self,
        caller: &Caller,
        field: &str,
        url: &str,
        look_up: bool,
    ) -> Result<()> {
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
            // One answer for the rest, or a stranger could probe which private names exist.
            (Err(_), Some(_)) => "its host must resolve to a public address".into(),
            (Err(Refusal::Http), None) => {
                "must start with https://, unless the server runs with --allow-http".into()
            }
            (Err(Refusal::Resolver), None) => {
                "the resolver gives no answer for its host name".into()
            }
            (Err(Refusal::Unresolved), None) => "its host name does not resolve".into(),
            (Err(Refusal::NotPublic(address)), None) => {
                format!(
                    "its host is at {address}, which is not public; the server's --allow-network can allow it"
                )
            }
        };
        Err(in_endpoint(Invalid::new(field, problem)).into())
    }

    async fn check_patterns(&self, endpoint: &Endpoint) -> Result<()> {
        if endpoint.owner != SYSTEM_OWNER {
            pattern::check_against(
                &endpoint.settings.event_types,
                &self.store.event_type_names().await?,
            )
            .map_err(in_endpoint)?;
        }
        Ok(())
    }
}

fn changes(before: &Endpoint, after: &Endpoint) -> Vec<Change> {
    let mut changes = settings::changes(&before.settings, &after.settings);
    if !before.secrets.all().eq(after.secrets.all()) {
        let [old, new] = [before, after]
            .map(|it| serde_json::json!({ "secret": HIDDEN, "overlap_end_time": it.secrets.overlap_end() }));
        changes.extend(["secret", "overlap_end_time"].map(|field| Change::of(field, &old, &new)));
    }
    changes
}

pub(super) fn in_endpoint(invalid: Invalid) -> Invalid {
    invalid.within("endpoint")
}

fn masked_settings(
    mask: Option<v1::FieldMask>,
    required: bool,
) -> Result<Vec<&'static Setting>, Invalid> {
    let wrong = |cause: &str| {
        let names: Vec<&str> = SETTINGS.iter().map(Setting::name).collect();
        Invalid::new("update_mask", format!("{cause}; it may name {}", names.join(", ")))
    };
    let paths = mask.unwrap_or_default().paths;
    if required && paths.is_empty() {
        return Err(wrong("is required"));
    }
    let setting = |path: &String| {
        Setting::named(path).ok_or_else(|| wrong(&format!("names {}", quoted(path))))
    };
    paths.iter().map(setting).collect()
}

fn check_rights(caller: &Caller, mask: &[&Setting]) -> Result<()> {
    mask.iter().try_for_each(|it| caller.require_operator_for(it.name(), !it.options.for_owners))
}

/// A newer server may have stored settings that this one cannot read. It must not overwrite them, nor
/// take secret ones along to another origin.
fn check_nothing_unknown_is_touched(
    stored: &Endpoint,
    changed: &v1::Endpoint,
    mask: &[&Setting],
) -> Result<()> {
    let moves = url::origin(&changed.url) != url::origin(&stored.settings.url);
    let overwritten = stored.unknown.names().find(|name| mask.iter().any(|it| it.name() == *name));
    let taken_along = stored.unknown.sealed.keys().next().filter(|_| moves).map(String::as_str);
    match overwritten.or(taken_along) {
        Some(name) => Err(Error::precondition(format!(
            "the setting {} was stored by a newer server, and only such a server can make this change",
            quoted(name)
        ))),
        None => Ok(()),
    }
}
