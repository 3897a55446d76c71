//! The form that creates or edits an endpoint.

use anyhow::{Result, ensure};
use crossterm::event::{Event, KeyCode};
use hooklane::{contract::Setting, v1};
use tui_input::Input;

use super::{actions::Action, typing::type_into};
use crate::settings::{self, Typed};

pub struct Field {
    pub label: String,
    pub hint: &'static str,
    pub input: Input,
    initial: String,
    /// None for the owner.
    setting: Option<&'static Setting>,
}

pub struct Form {
    /// The endpoint that is being edited.
    pub id: Option<String>,
    pub fields: Vec<Field>,
    pub focus: usize,
    pub error: Option<String>,
    /// It waits for the server.
    pub saving: bool,
    /// What the filter and the template made of the latest events, until the next key.
    pub previews: Option<Vec<v1::Preview>>,
    current: Box<v1::Endpoint>,
}

impl Form {
    pub fn new(editing: Option<v1::Endpoint>) -> Self {
        let id = editing.as_ref().map(|endpoint| endpoint.id.clone());
        let blank =
            || v1::Endpoint { event_types: vec!["*".into()], concurrency: 1, ..Default::default() };
        let it = editing.unwrap_or_else(blank);
        let field = |label, hint, initial: String, setting| Field {
            label,
            hint,
            input: Input::new(initial.clone()),
            initial,
            setting,
        };
        let of_setting = |(setting, line): (&'static Setting, String)| {
            field(
                setting.label(),
                &*setting.options.hint,
                line.replace(char::is_control, " "),
                Some(setting),
            )
        };
        let mut fields: Vec<Field> = settings::lines(&it).map(of_setting).collect();
        if id.is_none() {
            let hint = "The customer that it belongs to. Empty means `default`";
            fields.insert(1, field("Owner".into(), hint, String::new(), None));
        }
        Self {
            fields,
            id,
            focus: 0,
            error: None,
            saving: false,
            previews: None,
            current: Box::new(it),
        }
    }

    /// Returns what to do, once the form is sent.
    pub fn input(&mut self, key: Option<KeyCode>, event: &Event) -> Option<Action> {
        let count = self.fields.len();
        self.previews = None;
        match key {
            _ if self.saving => {}
            Some(KeyCode::Tab | KeyCode::Down) => self.focus = (self.focus + 1) % count,
            Some(KeyCode::BackTab | KeyCode::Up) => self.focus = (self.focus + count - 1) % count,
            Some(key @ (KeyCode::Enter | KeyCode::F(2))) => {
                let action = self.action(key != KeyCode::Enter);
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
    fn action(&self, is_preview: bool) -> Result<Action> {
        let (mut typed, mut owner) = (Typed::default(), String::new());
        for field in self.fields.iter().filter(|field| field.input.value() != field.initial) {
            match field.setting {
                Some(setting) => typed.add_line(setting, field.input.value().trim()),
                None => owner = field.input.value().trim().into(),
            }
        }
        let (endpoint, paths) = typed.into_message(None, &self.current)?;
        if is_preview {
            let (id, mut tried) = (self.id.clone().unwrap_or_default(), endpoint);
            // The server takes an empty one for the stored one.
            if paths.iter().any(|it| it == "filter") && tried.filter.is_empty() {
                tried.filter = "true".into();
            }
            return Ok(Action::Preview(Box::new(v1::Endpoint { id, owner, ..tried })));
        }
        let Some(id) = self.id.clone() else {
            return Ok(Action::Create(Box::new(v1::Endpoint { owner, ..endpoint })));
        };
        ensure!(!paths.is_empty(), "nothing has been changed; Esc closes the form");
        Ok(Action::Update(Box::new(v1::Endpoint { id, ..endpoint }), paths))
    }
}
