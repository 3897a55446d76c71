//! The form that creates or edits an endpoint.

use anyhow::{Context, Result, ensure};
use crossterm::event::{Event, KeyCode};
use hooklane::{presets::Preset, v1};
use tui_input::Input;

use super::{actions::Action, input::type_into};
use crate::{
    settings::{DEFAULT, SettingsArgs},
    words,
};

pub struct Field {
    pub label: &'static str,
    pub hint: &'static str,
    pub input: Input,
    initial: String,
}

pub struct Form {
    /// The endpoint that is being edited.
    pub id: Option<String>,
    pub fields: Vec<Field>,
    pub focus: usize,
    pub error: Option<String>,
    pub saving: bool,
    retry_policy: Option<v1::RetryPolicy>,
}

impl Form {
    pub fn new(editing: Option<v1::Endpoint>) -> Self {
        let id = editing.as_ref().map(|endpoint| endpoint.id.clone());
        let blank = || v1::Endpoint {
            event_types: vec!["*".into()],
            format: 1,
            concurrency: 1,
            ..Default::default()
        };
        let it = editing.unwrap_or_else(blank);
        let retry = it
            .retry_policy
            .as_ref()
            .map_or(DEFAULT, |policy| Preset::of(policy).map_or("custom", Preset::name));
        let timeout = it
            .timeout
            .and_then(|it| it.try_into().ok())
            .map(|it| humantime::format_duration(it).to_string());
        let headers: Vec<String> = it.headers.keys().map(|name| format!("{name}:")).collect();
        let fields = [
            (
                "URL",
                "Where webhooks are sent, such as https://example.com/webhooks",
                it.url.clone(),
            ),
            ("Owner", "The customer that it belongs to. Empty means `default`", String::new()),
            ("Events", "Types, such as order.created, invoice.*", it.event_types.join(", ")),
            ("Description", "What it is for", it.description.replace(char::is_control, " ")),
            ("Format", "cloudevents, plain or raw", words::last_word(it.format().as_str_name())),
            (
                "Headers",
                "Name: value | Other: value. An empty value keeps the stored one",
                headers.join(" | "),
            ),
            (
                "Retries",
                "default, standard, quick, patient, or waits such as 5s,1m,1h",
                retry.into(),
            ),
            ("Timeout", "default, or a time such as 30s", timeout.unwrap_or(DEFAULT.into())),
            (
                "Concurrency",
                "1 to 256. Above 1, order holds within each ordering key",
                it.concurrency.to_string(),
            ),
            ("Rate limit", "Requests per second, or 0 for no limit", it.rate_limit.to_string()),
        ];
        let fields = fields.into_iter().filter(|(label, ..)| id.is_none() || *label != "Owner");
        let field = |(label, hint, initial): (_, _, String)| Field {
            label,
            hint,
            input: Input::new(initial.clone()),
            initial,
        };
        Self {
            fields: fields.map(field).collect(),
            id,
            focus: 0,
            error: None,
            saving: false,
            retry_policy: it.retry_policy,
        }
    }

    /// Returns what to do, once the form is sent.
    pub fn input(&mut self, key: Option<KeyCode>, event: &Event) -> Option<Action> {
        let count = self.fields.len();
        match key {
            _ if self.saving => {}
            Some(KeyCode::Tab | KeyCode::Down) => self.focus = (self.focus + 1) % count,
            Some(KeyCode::BackTab | KeyCode::Up) => self.focus = (self.focus + count - 1) % count,
            Some(KeyCode::Enter) => {
                let action = self.action();
                (self.saving, self.error) =
                    (action.is_ok(), action.as_ref().err().map(|it| format!("{it:#}")));
                return action.ok();
            }
            _ => type_into(&mut self.fields.get_mut(self.focus)?.input, event),
        }
        None
    }

    pub fn refused(&mut self, cause: String) {
        (self.saving, self.error) = (false, Some(cause.trim_start_matches("endpoint.").into()));
    }

    /// Only what was changed is sent, so an edit keeps what the form cannot show.
    fn changed(&self, label: &str) -> Option<String> {
        let field = self.fields.iter().find(|field| field.label == label)?;
        (field.input.value() != field.initial).then(|| field.input.value().trim().into())
    }

    fn action(&self) -> Result<Action> {
        let list = |label, separator| {
            self.changed(label).map(|text| text.split(separator).map(Into::into).collect())
        };
        let mut settings = SettingsArgs::default();
        settings.events = list("Events", ',');
        settings.description = self.changed("Description");
        settings.format = self.changed("Format");
        settings.header = list("Headers", '|');
        settings.retry = self.changed("Retries");
        settings.timeout = self.changed("Timeout");
        settings.concurrency = self
            .changed("Concurrency")
            .map(|it| it.parse())
            .transpose()
            .context("the concurrency")?;
        settings.rate_limit = self
            .changed("Rate limit")
            .map(|it| it.parse())
            .transpose()
            .context("the rate limit")?;

        let (endpoint, paths) =
            settings.into_message(self.changed("URL"), self.retry_policy.clone())?;
        let Some(id) = self.id.clone() else {
            return Ok(Action::Create(Box::new(v1::Endpoint {
                owner: self.changed("Owner").unwrap_or_default(),
                ..endpoint
            })));
        };
        ensure!(!paths.is_empty(), "nothing has been changed; Esc closes the form");
        Ok(Action::Update(Box::new(v1::Endpoint { id, ..endpoint }), paths))
    }
}
