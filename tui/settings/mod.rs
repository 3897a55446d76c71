//! An endpoint's settings as people type and read them: as flags, in the console's form and in
//! printed details. All of it follows from their declaration in the contract.

mod parts;
mod retries;
mod values;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use hooklane::{
    contract::{self, SETTINGS, Setting},
    presets::Preset,
    v1,
};
use prost_reflect::{DynamicMessage, Kind, Value};

use self::retries::RetryOptions;
pub use self::values::{duration, enum_name};

/// Commands take it as an argument of their own, and show it first.
pub const URL: &str = "url";
const RETRY_POLICY: &str = "retry_policy";

/// The settings that someone has typed.
#[derive(Default)]
pub struct Typed {
    entries: Vec<(&'static Setting, Vec<String>)>,
    retry_options: RetryOptions,
    /// Each entry is the whole of its setting, as in a form. A flag changes only the parts that it names.
    are_lines: bool,
}

fn has_parts(setting: &Setting) -> bool {
    let (field, kind) = (&setting.field, setting.field.kind());
    let is_single = !field.is_list() && !field.is_map();
    is_single
        && kind.as_message().is_some()
        && !contract::is_duration(&kind)
        && setting.name() != RETRY_POLICY
}

/// Each setting with its value on one line, as [`Typed::add_line`] reads it.
pub fn lines(endpoint: &v1::Endpoint) -> impl Iterator<Item = (&'static Setting, String)> {
    let message = contract::dynamic(endpoint);
    SETTINGS.iter().map(move |setting| match &endpoint.retry_policy {
        Some(policy) if setting.name() == RETRY_POLICY => {
            (setting, Preset::of(policy).map_or("custom", Preset::name).into())
        }
        _ if has_parts(setting) => {
            let parts = message.get_field(&setting.field);
            let parts = parts.as_message().filter(|_| message.has_field(&setting.field));
            (setting, parts.map_or(parts::OFF.into(), parts::show))
        }
        _ => (setting, values::show(&message, &setting.field)),
    })
}

/// The settings that are set, but for the URL, each with its label.
pub fn details(endpoint: &v1::Endpoint) -> impl Iterator<Item = (String, String)> {
    let message = contract::dynamic(endpoint);
    let set =
        lines(endpoint).filter(move |(it, _)| it.name() != URL && message.has_field(&it.field));
    set.map(|(setting, line)| match &endpoint.retry_policy {
        Some(policy) if setting.name() == RETRY_POLICY => {
            (setting.label(), retries::describe(policy))
        }
        _ if line.contains('\n') => {
            (setting.label(), format!("{} lines; --json shows them", line.lines().count()))
        }
        _ => (setting.label(), line),
    })
}

impl Typed {
    pub fn add_line(&mut self, setting: &'static Setting, line: &str) {
        self.are_lines = true;
        self.entries.push((setting, values::entries(&setting.field, line)));
    }

    /// The message, and the fields of it that were given. `current` is the endpoint that is being changed.
    pub fn into_message(
        mut self,
        url: Option<String>,
        current: &v1::Endpoint,
    ) -> Result<(v1::Endpoint, Vec<String>)> {
        self.entries.extend(Setting::named(URL).zip(url.map(|url| vec![url])));
        let mut paths: Vec<String> = self.entries.iter().map(|(it, _)| it.name().into()).collect();
        let (mut message, mut retries) =
            (DynamicMessage::new(contract::descriptor::<v1::Endpoint>()), None);
        let stored = contract::dynamic(current);
        let parse = |setting: &Setting, entries| match stored.get_field(&setting.field).as_message()
        {
            Some(stored) if has_parts(setting) => {
                Ok(parts::parse(entries, stored, self.are_lines)?.map(Value::Message))
            }
            _ => values::parse(&setting.field, entries),
        };
        for (setting, entries) in &self.entries {
            if setting.name() == RETRY_POLICY {
                retries = entries.last().map(String::as_str);
            } else if let Some(value) = parse(setting, entries)
                .with_context(|| format!("the {}", setting.label().to_lowercase()))?
            {
                message.set_field(&setting.field, value);
            }
        }
        if retries.is_none() && self.retry_options.are_given() {
            paths.push(RETRY_POLICY.into());
        }
        let retry_policy = self.retry_options.apply(retries, current.retry_policy.clone())?;
        Ok((v1::Endpoint { retry_policy, ..contract::typed(&message) }, paths))
    }
}

fn with_flags() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().filter(|setting| setting.name() != URL)
}

fn flag(setting: &'static Setting) -> Arg {
    let v1::SettingOptions { flag, hint, .. } = &setting.options;
    let long = if flag.is_empty() { setting.name().replace('_', "-") } else { flag.clone() };
    let arg = Arg::new(setting.name()).long(long).value_name("VALUE");
    match values::separator(&setting.field) {
        None if has_parts(setting) => arg.help(hint).action(ArgAction::Append),
        None if setting.field.kind() == Kind::Bool => arg
            .help(hint)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        None => arg.help(hint),
        Some(separator) => arg
            .help(format!("{hint}. Repeat it for more. It replaces all; '' leaves none"))
            .action(ArgAction::Append)
            // The value of a map's entry may hold anything.
            .value_delimiter(setting.field.is_list().then_some(separator)),
    }
}

impl Args for Typed {
    fn augment_args(command: Command) -> Command {
        RetryOptions::augment_args(command.args(with_flags().map(flag)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &'static Setting| {
            Some((setting, matches.get_many::<String>(setting.name())?.cloned().collect()))
        };
        Ok(Self {
            entries: with_flags().filter_map(given).collect(),
            retry_options: RetryOptions::from_arg_matches(matches)?,
            are_lines: false,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_is_read_back_from_its_line() {
        let endpoint = v1::Endpoint {
            url: "https://example.com/".into(),
            event_types: vec!["a.*".into(), "b".into()],
            description: "Ours, not theirs".into(),
            format: v1::PayloadFormat::Raw.into(),
            headers: [("A".into(), "b: c, d".into()), ("E".into(), String::new())].into(),
            retry_policy: Some(Preset::Quick.into()),
            timeout: Some(duration("1500ms").unwrap()),
            concurrency: 4,
            rate_limit: 0.5,
            batch: Some(v1::Batch { max_events: 5, max_bytes: 9, max_wait: duration("2s").ok() }),
            pull: true,
            filter: "data.a in [1, 2]".into(),
            template: r#"{"a": {{ id }}}"#.into(),
            oauth2: Some(v1::OAuth2 {
                token_url: "https://example.com/token?a=b".into(),
                client_id: "a,B=c".into(),
                client_secret: "s==".into(),
                scopes: vec!["read".into(), "write".into()],
                params: [("audience".into(), "https://a/".into()), ("b".into(), "c".into())].into(),
            }),
            tls: Some(v1::Tls { ca_pem: "ca".into(), ..Default::default() }),
            signature_headers: vec![v1::SignatureHeader { name: "S".into(), scheme: 2 }],
            ..Default::default()
        };
        let mut typed = Typed::default();
        lines(&endpoint).for_each(|(setting, line)| typed.add_line(setting, &line));
        let (read, paths) = typed.into_message(None, &Default::default()).unwrap();
        assert_eq!((read, paths.len()), (endpoint, SETTINGS.len()));
    }
}
