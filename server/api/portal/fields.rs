//! The fields of the form for an endpoint, to and from its settings.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use hooklane::v1::{self, PayloadFormat};
use serde::Deserialize;

use super::words;
use crate::{
    model::{
        invalid::{Invalid, quoted},
        pattern::EVERY_TYPE,
    },
    script,
};

pub const KINDS: [(&str, &str); 5] = [
    ("url", "A URL"),
    ("pull", "Pull"),
    ("slack", "Slack"),
    ("discord", "Discord"),
    ("teams", "Teams"),
];
pub const TEMPLATE_HINT: &str = r#"Optional. It makes the body in the format's place, in Jinja, such as {"text": {{ "Order " ~ data.id }}}"#;
pub const FORMATS: [PayloadFormat; 4] =
    [PayloadFormat::Json, PayloadFormat::Cloudevents, PayloadFormat::Plain, PayloadFormat::Raw];

/// A field has the name by which an error about it calls it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// `url`, `pull`, or a preset.
    pub kind: String,
    pub url: String,
    pub description: String,
    pub only_chosen: bool,
    pub chosen: Vec<String>,
    /// Those patterns that have no check box.
    pub event_types: String,
    pub filter: String,
    pub template: String,
    pub format: i32,
    pub header_name: Vec<String>,
    pub header_value: Vec<String>,
    pub oauth2: bool,
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scopes: String,
    pub params: String,
    pub certificate_pem: String,
    pub key_pem: String,
    pub ca_pem: String,
    pub batch: bool,
    pub max_events: String,
    pub max_bytes: String,
    pub max_wait: String,
    pub concurrency: String,
    pub rate_limit: String,
    /// The whole form as it was first shown. Only what differs from that is saved.
    pub before: String,
    pub confirmed: bool,
}

pub fn format_words(format: PayloadFormat) -> &'static str {
    match format {
        PayloadFormat::Json | PayloadFormat::Unspecified => "CloudEvent, as application/json",
        PayloadFormat::Cloudevents => "CloudEvent, as application/cloudevents+json",
        PayloadFormat::Plain => "Plain: id, type, timestamp and data",
        PayloadFormat::Raw => "Raw: the data alone",
    }
}

pub fn patterns(text: &str) -> impl Iterator<Item = String> {
    text.split([',', ' ']).filter(|it| !it.is_empty()).map(Into::into)
}

/// The settings that an endpoint has, and that the form hides and so removes for this kind.
pub fn left_behind(settings: &v1::Endpoint, kind: &str) -> Vec<&'static str> {
    let all = [
        ("URL", kind == "pull" && !settings.url.is_empty()),
        ("headers", !settings.headers.is_empty()),
        ("OAuth2 client", settings.oauth2.is_some()),
        ("certificates", settings.tls.is_some()),
        ("template", !settings.template.is_empty() && !script::is_preset(&settings.template)),
        ("batches", settings.batch.is_some()),
    ];
    all.into_iter().filter(|(_, is_set)| *is_set && kind != "url").map(|(name, _)| name).collect()
}

impl Fields {
    pub fn of(endpoint: &v1::Endpoint, has_box: impl Fn(&str) -> bool) -> Self {
        let it = endpoint.clone();
        let (kind, template) = match it.template {
            template if it.pull => ("pull".into(), template),
            preset if script::is_preset(&preset) => (preset, String::new()),
            template => ("url".into(), template),
        };
        let patterns = it.event_types.into_iter().filter(|it| it != EVERY_TYPE);
        let (chosen, others): (Vec<String>, _) = patterns.partition(|it| has_box(it));
        let (oauth2, tls) = (it.oauth2.unwrap_or_default(), it.tls.unwrap_or_default());
        let batch = it.batch.unwrap_or_default();
        let unless_zero =
            |number: f64| if number == 0.0 { String::new() } else { number.to_string() };
        Self {
            kind,
            url: it.url,
            description: it.description,
            only_chosen: !endpoint.event_types.iter().any(|it| it == EVERY_TYPE),
            chosen,
            event_types: others.join(", "),
            filter: it.filter,
            template,
            format: it.format,
            header_name: it.headers.into_keys().collect(),
            oauth2: endpoint.oauth2.is_some(),
            token_url: oauth2.token_url,
            client_id: oauth2.client_id,
            scopes: oauth2.scopes.join(" "),
            params: oauth2.params.iter().map(|(name, value)| format!("{name}={value}\n")).collect(),
            certificate_pem: tls.certificate_pem,
            ca_pem: tls.ca_pem,
            batch: it.batch.is_some(),
            max_events: unless_zero(batch.max_events.into()),
            max_bytes: unless_zero(batch.max_bytes.into()),
            max_wait: unless_zero(words::seconds(batch.max_wait.unwrap_or_default())),
            concurrency: it.concurrency.max(1).to_string(),
            rate_limit: unless_zero(it.rate_limit),
            ..Self::default()
        }
    }

    pub fn has_chosen(&self, pattern: &str) -> bool {
        self.chosen.iter().any(|it| it == pattern)
    }

    /// The fields that the chosen kind hides are left out, so that none of them can be at fault.
    pub fn settings(&self) -> Result<v1::Endpoint, Invalid> {
        let mut settings = v1::Endpoint {
            pull: self.kind == "pull",
            description: self.description.trim().into(),
            event_types: self.event_types()?,
            filter: self.filter.clone(),
            format: self.format,
            ..Default::default()
        };
        if settings.pull {
            return Ok(settings);
        }
        settings.url = self.url.trim().into();
        settings.concurrency = number("concurrency", &self.concurrency, "a whole number")?;
        settings.rate_limit = number("rate_limit", &self.rate_limit, "a number")?;
        if script::is_preset(&self.kind) {
            return Ok(v1::Endpoint { template: self.kind.clone(), ..settings });
        }
        let tls = v1::Tls {
            certificate_pem: self.certificate_pem.trim().into(),
            key_pem: self.key_pem.trim().into(),
            ca_pem: self.ca_pem.trim().into(),
        };
        let headers = self.header_name.iter().zip(&self.header_value).map(|(a, b)| (&**a, &**b));
        Ok(v1::Endpoint {
            template: self.template.clone(),
            headers: by_name("headers", headers)?,
            oauth2: self.oauth2.then(|| self.oauth2()).transpose()?,
            tls: Some(tls).filter(|it| *it != v1::Tls::default()),
            batch: self.batch.then(|| self.batch()).transpose()?,
            ..settings
        })
    }

    fn event_types(&self) -> Result<Vec<String>, Invalid> {
        let chosen: Vec<String> =
            self.chosen.iter().cloned().chain(patterns(&self.event_types)).collect();
        match self.only_chosen {
            false => Ok(vec![EVERY_TYPE.into()]),
            true if chosen.is_empty() => Err(Invalid::new("event_types", "choose at least one")),
            true => Ok(chosen),
        }
    }

    fn oauth2(&self) -> Result<v1::OAuth2, Invalid> {
        let params = self.params.lines().map(|line| line.split_once('=').unwrap_or(("", line)));
        Ok(v1::OAuth2 {
            token_url: self.token_url.trim().into(),
            client_id: self.client_id.trim().into(),
            client_secret: self.client_secret.trim().into(),
            scopes: self.scopes.split_whitespace().map(Into::into).collect(),
            params: by_name("params", params)?,
        })
    }

    fn batch(&self) -> Result<v1::Batch, Invalid> {
        let wait = Duration::try_from_secs_f64(number("max_wait", &self.max_wait, "a number")?);
        let wait = wait.ok().and_then(|it| it.try_into().ok());
        Ok(v1::Batch {
            max_events: number("max_events", &self.max_events, "a whole number")?,
            max_bytes: number("max_bytes", &self.max_bytes, "a whole number")?,
            max_wait: Some(wait.ok_or(Invalid::new("max_wait", "must be from 0 to 300"))?),
        })
    }
}

/// Empty is zero.
fn number<T: FromStr + Default>(field: &str, text: &str, kind: &str) -> Result<T, Invalid> {
    match text.trim() {
        "" => Ok(T::default()),
        text => text.parse().map_err(|_| Invalid::new(field, format!("must be {kind}"))),
    }
}

/// Empty rows are passed over.
fn by_name<'a>(
    field: &str,
    rows: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<BTreeMap<String, String>, Invalid> {
    let mut all = BTreeMap::new();
    for (name, value) in rows.map(|(name, value)| (name.trim(), value.trim())) {
        if name.is_empty() && !value.is_empty() {
            return Err(Invalid::new(field, "each value needs a name"));
        } else if !name.is_empty() && all.insert(name.into(), value.into()).is_some() {
            return Err(Invalid::new(field, format!("{} is given twice", quoted(name))));
        }
    }
    Ok(all)
}
