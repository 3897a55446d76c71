//! Bearer tokens from the client credentials grant of RFC 6749, section 4.4.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use hooklane::{
    send::{Response, Url},
    v1,
};
use http::{HeaderMap, HeaderValue, header};
use quick_cache::sync::Cache;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};
use url::{
    Position,
    form_urlencoded::{self, Serializer},
};

use super::{
    Destination,
    destination::Fingerprint,
    network::{Deadline, Fault, Network},
    redact::Redactor,
};

/// So many endpoints keep their tokens. Any other asks anew.
const KEPT_TOKENS: usize = 10_000;
const TOKEN_BYTES: usize = 16 << 10;
/// For a token that does not say how long it lasts.
const DEFAULT_LIFE: Duration = Duration::from_hours(1);
const LONGEST_LIFE: Duration = Duration::from_hours(30 * 24);
/// A token is renewed this long before it expires, or with a quarter of its life left if that is later.
const MARGIN: Duration = Duration::from_mins(1);

/// An endpoint's `oauth2`, parsed.
pub struct Grant {
    pub url: Url,
    pub settings: v1::OAuth2,
    /// The `authorization` of a token request.
    pub basic: HeaderValue,
}

/// They outlive their lanes, which go after a few idle seconds.
pub struct Tokens(Cache<Fingerprint, Arc<Mutex<Kept>>>);

#[derive(Default)]
struct Kept {
    /// As a header's value, and when to renew it.
    token: Option<(HeaderValue, Instant)>,
    /// The last failure. It stands for all who were waiting then.
    failure: Option<(Instant, Fault)>,
    /// The token server has taken the credentials only in the body.
    in_body: bool,
}

impl Default for Tokens {
    fn default() -> Self {
        Self(Cache::new(KEPT_TOKENS))
    }
}

impl Tokens {
    /// A token other than the one that was `refused`. An endpoint's requests share one fetch.
    pub async fn get(
        &self,
        network: &Network,
        to: &Destination,
        grant: &Grant,
        refused: Option<&HeaderValue>,
        deadline: Deadline,
    ) -> Result<HeaderValue, Fault> {
        let asked_at = Instant::now();
        let kept = self.0.get_or_insert_with(&to.fingerprint, || Ok(Arc::default()))?;
        let mut kept = kept.lock().await;
        kept.token.take_if(|(token, until)| *until <= asked_at || Some(&*token) == refused);
        if let Some((token, _)) = &kept.token {
            return Ok(token.clone());
        } else if let Some((_, fault)) = kept.failure.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(fault.clone());
        }

        let began = Instant::now();
        match grant.fetch(network, to, &mut kept.in_body, deadline).await {
            Ok((token, life)) => {
                Ok(kept.token.insert((token, began + life - MARGIN.min(life / 4))).0.clone())
            }
            Err(fault) => Err(kept.failure.insert((Instant::now(), grant.blame(fault))).1.clone()),
        }
    }
}

impl Grant {
    pub fn new(settings: &v1::OAuth2) -> Result<Self> {
        let encode =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let pair = format!("{}:{}", encode(&settings.client_id), encode(&settings.client_secret));
        let mut basic = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(pair)))?;
        basic.set_sensitive(true);
        Ok(Self { url: settings.token_url.parse()?, settings: settings.clone(), basic })
    }

    /// Servers differ in where they take the credentials, so a refusal of one way gets the other.
    async fn fetch(
        &self,
        network: &Network,
        to: &Destination,
        in_body: &mut bool,
        deadline: Deadline,
    ) -> Result<(HeaderValue, Duration), Fault> {
        let mut response = self.ask(network, to, *in_body, deadline).await?;
        if matches!(response.status.as_u16(), 400 | 401 | 403) {
            let second = self.ask(network, to, !*in_body, deadline).await?;
            *in_body ^= second.status.is_success();
            // A complaint about anything but the client tells more.
            if second.status.is_success()
                || (is_about_client(&response) && !is_about_client(&second))
            {
                response = second;
            }
        }
        read_token(&response).ok_or_else(|| Fault::Theirs(complaint(&response, &self.url, to)))
    }

    async fn ask(
        &self,
        network: &Network,
        to: &Destination,
        in_body: bool,
        deadline: Deadline,
    ) -> Result<Response, Fault> {
        let (client, body) = (network.client(to)?, self.form(in_body).into());
        let headers = || {
            let form = HeaderValue::from_static("application/x-www-form-urlencoded");
            let json = HeaderValue::from_static("application/json");
            let basic = (!in_body).then(|| (header::AUTHORIZATION, self.basic.clone()));
            let agent = (header::USER_AGENT, HeaderValue::from_static("hooklane"));
            [(header::CONTENT_TYPE, form), (header::ACCEPT, json), agent]
                .into_iter()
                .chain(basic)
                .collect::<HeaderMap>()
        };
        network
            .exchange(&self.url, deadline, |left| client.ask(&self.url, headers, &body, left))
            .await
    }

    fn form(&self, with_credentials: bool) -> String {
        let v1::OAuth2 { client_id, client_secret, scopes, params, .. } = &self.settings;
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials").extend_pairs(params);
        if !scopes.is_empty() {
            form.append_pair("scope", &scopes.join(" "));
        }
        if with_credentials {
            form.append_pair("client_id", client_id).append_pair("client_secret", client_secret);
        }
        form.finish()
    }

    /// Names the token server. Its being slow says nothing of a batch's size.
    fn blame(&self, fault: Fault) -> Fault {
        let named = |cause| {
            format!("the token server {}: {cause}", self.url.origin().ascii_serialization())
        };
        match fault {
            Fault::Theirs(cause) | Fault::Unfinished(cause) => Fault::Theirs(named(cause)),
            Fault::Ours(cause) => Fault::Ours(named(cause)),
            Fault::Postponed(cause) => Fault::Postponed(cause),
        }
    }
}

fn json(response: &Response) -> Value {
    serde_json::from_slice(&response.body).unwrap_or_default()
}

fn is_about_client(response: &Response) -> bool {
    response.status == 401 || json(response)["error"] == "invalid_client"
}

fn read_token(response: &Response) -> Option<(HeaderValue, Duration)> {
    let answer = json(response);
    let token = answer["access_token"].as_str().filter(|_| response.status.is_success());
    let token = token.filter(|it| (1..=TOKEN_BYTES).contains(&it.len()))?;
    let mut token = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    token.set_sensitive(true);
    // Some servers give the number as text.
    let seconds =
        answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    let life =
        seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).filter(|it| !it.is_zero());
    Some((token, life.unwrap_or(DEFAULT_LIFE).min(LONGEST_LIFE)))
}

/// The body of a success is left out, since it may hold a token under another name.
fn complaint(response: &Response, url: &Url, to: &Destination) -> String {
    let answer = json(response);
    let said =
        ["error", "error_description"].into_iter().filter_map(|field| answer[field].as_str());
    let said = match (said.collect::<Vec<_>>().join(": "), response.status.is_success()) {
        (said, _) if !said.is_empty() => said.into_bytes(),
        (_, true) => b"its answer has no usable access_token".to_vec(),
        (_, false) => response.body.clone(),
    };
    // Not every token that may read errors may read the path.
    let mut hidden = to.credentials(&[]);
    hidden.push(url[Position::BeforePath..].into());
    let said = Redactor::new(&hidden).redact(said);
    let said: String =
        String::from_utf8_lossy(&said).replace(char::is_control, " ").chars().take(200).collect();
    format!(
        "HTTP {}{}{}",
        response.status.as_u16(),
        if said.is_empty() { "" } else { ": " },
        said.trim()
    )
}
