//! Applies the fields of an `Endpoint` message to a config. Creating and updating share it.

use hooklane::v1;

use crate::{
    api::{auth::Caller, error::Result, parse},
    model::{
        endpoint::Config,
        headers::{self, Headers},
        invalid::{self, Invalid, quoted},
        pattern::Patterns,
        target::{self, Target},
    },
};

pub const FIELDS: [&str; 10] = [
    "url",
    "description",
    "event_types",
    "headers",
    "format",
    "retry_policy",
    "timeout",
    "concurrency",
    "rate_limit",
    "signature_headers",
];
/// The fields that an owner's token may set come first.
const OWNERS_FIELDS: usize = 5;

/// The fields that a create sets: those of an owner, and any other that is not empty.
pub fn given_fields(endpoint: &v1::Endpoint) -> Vec<&'static str> {
    let given = |field: &&str| match *field {
        "retry_policy" => endpoint.retry_policy.is_some(),
        "timeout" => endpoint.timeout.is_some(),
        "concurrency" => endpoint.concurrency != 0,
        "rate_limit" => endpoint.rate_limit != 0.0,
        "signature_headers" => !endpoint.signature_headers.is_empty(),
        _ => true,
    };
    FIELDS.into_iter().filter(given).collect()
}

pub fn masked_fields(mask: Option<v1::FieldMask>) -> Result<Vec<&'static str>, Invalid> {
    let wrong = |cause: &str| {
        Invalid::new("update_mask", format!("{cause}; it may name {}", FIELDS.join(", ")))
    };
    let paths = mask
        .map(|mask| mask.paths)
        .filter(|paths| !paths.is_empty())
        .ok_or_else(|| wrong("is required"))?;
    let field = |path: &String| {
        let field = FIELDS.into_iter().find(|field| field == path);
        field.ok_or_else(|| wrong(&format!("names {}", quoted(path))))
    };
    paths.iter().map(field).collect()
}

pub fn check_rights(caller: &Caller, fields: &[&str]) -> Result<()> {
    FIELDS[OWNERS_FIELDS..]
        .iter()
        .try_for_each(|field| caller.require_operator_for(field, fields.contains(field)))
}

pub fn apply(config: &mut Config, given: v1::Endpoint, fields: &[&str]) -> Result<(), Invalid> {
    let has = |field| fields.contains(&field);
    let settings = &mut config.settings;
    if has("description") {
        invalid::description(&given.description)?;
        config.description = given.description;
    }
    if has("event_types") {
        config.patterns = Patterns::parse(given.event_types)?;
    }
    if has("format") {
        settings.format = parse::format(given.format)?;
    }
    if has("retry_policy") {
        let policy = given.retry_policy.map(parse::retry_policy).transpose();
        settings.retry_policy = policy.map_err(|error| error.within("retry_policy"))?;
    }
    if has("timeout") {
        settings.timeout = given.timeout.map(|it| parse::duration("timeout", it)).transpose()?;
    }
    if has("concurrency") {
        settings.concurrency = parse::unsigned("concurrency", given.concurrency)?.max(1);
    }
    if has("rate_limit") {
        settings.rate_limit = given.rate_limit;
    }
    if has("signature_headers") {
        let headers = given.signature_headers.into_iter().map(parse::signature_header);
        settings.signature_headers = headers.collect::<Result<_, _>>()?;
    }

    let mut stored = std::mem::take(&mut config.credentials.headers);
    let kept = || stored.keys().map(|name| (name.clone(), String::new())).collect();
    let mut wanted: Headers = if has("headers") { given.headers } else { kept() };
    if has("url") {
        let Target { url, basic_auth } = Target::parse(&given.url)?;
        // Whoever can change the URL must not be able to have a stored credential sent to it.
        if target::origin(url.as_str()) != target::origin(&config.url) {
            stored.clear();
        }
        basic_auth.map(|value| headers::add_basic_auth(&mut wanted, value)).transpose()?;
        config.url = url.into();
    }
    config.credentials.headers = headers::merge(wanted, &stored)?;
    settings.header_names = config.credentials.headers.keys().cloned().collect();
    settings.check()
}
