//! What every handler takes, and what it gives back.

use std::sync::Arc;

use askama::Template;
use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    response::{Html, IntoResponse, Response},
};
use hooklane::v1;
use http::{Method, request::Parts};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::{
        Api,
        auth::{Access, Caller},
        error::{Error, Result},
        present,
    },
    model::invalid::Invalid,
};

/// The most endpoints that a list to choose from has.
const CHOICES: i32 = 100;

pub type Screen = Result<Html<String>>;

/// The customer who looks at the portal.
pub struct Viewer {
    pub api: Arc<Api>,
    pub caller: Caller,
    /// If the screen is on show already: the values of `data-keep` in it. Those parts need no content.
    kept: Option<String>,
}

/// A form's fields: the query of a GET, or else the body.
pub struct Input<T>(pub T);

/// What the script does after an action.
#[derive(Default, Serialize)]
pub struct Done {
    notice: String,
    /// The address to go to. Without one, the screen is refreshed.
    go: String,
    /// Takes the place of the element with the same id.
    part: String,
    /// Nothing has been done. If the customer says yes, the form comes again with `confirmed`.
    question: &'static str,
    consequence: String,
}

impl FromRequestParts<Arc<Api>> for Viewer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let caller = parts.extensions.remove::<Caller>().filter(|it| it.owner().is_some());
        let caller = caller.ok_or_else(|| Error::denied("the portal needs an owner's token"))?;
        caller.require(Access::Read)?;
        let kept =
            parts.headers.get("hooklane-kept").map(|it| it.to_str().unwrap_or_default().into());
        Ok(Self { api: api.clone(), caller, kept })
    }
}

impl Viewer {
    pub fn can_edit(&self) -> bool {
        self.caller.require(Access::Manage).is_ok()
    }

    pub fn is_refresh(&self) -> bool {
        self.kept.is_some()
    }

    pub fn has_kept(&self, part: &str) -> bool {
        self.kept.iter().flat_map(|it| it.split(' ')).any(|it| it == part)
    }

    /// Whose link this is, and what it may do. A new link keeps the open screen only if this is unchanged.
    pub fn identity(&self) -> String {
        serde_json::json!([
            self.caller.owner().map(|it| &**it),
            self.caller.actor(),
            self.can_edit()
        ])
        .to_string()
    }

    pub fn name(&self) -> &str {
        match self.caller.actor() {
            "" => self.caller.owner().map_or("", |owner| owner),
            actor => actor,
        }
    }

    pub async fn endpoint(&self, id: &str) -> Result<v1::Endpoint> {
        let request = v1::GetEndpointRequest { id: id.into() };
        Ok(self.api.get_endpoint(&self.caller, request).await?.endpoint.unwrap_or_default())
    }

    /// The endpoints to choose from, which include the `chosen` one.
    pub async fn endpoints(&self, chosen: &str) -> Result<Vec<v1::Endpoint>> {
        let request = v1::ListEndpointsRequest { page_size: CHOICES, ..Default::default() };
        let mut all = self.api.list_endpoints(&self.caller, request).await?.endpoints;
        if !chosen.is_empty() && all.iter().all(|it| it.id != chosen) {
            all.push(self.endpoint(chosen).await?);
        }
        Ok(all)
    }

    /// The whole catalogue, without schemas and examples. A live screen's refresh needs none, and gets none.
    pub async fn event_types(&self) -> Result<Vec<v1::EventType>> {
        let (mut all, mut page_token, mut has_more) =
            (Vec::new(), String::new(), !self.is_refresh());
        while has_more {
            let request =
                v1::ListEventTypesRequest { page_size: 1_000, page_token, omit_schemas: true };
            let page = self.api.list_event_types(&self.caller, request).await?;
            all.extend(page.event_types);
            (has_more, page_token) = (!page.next_page_token.is_empty(), page.next_page_token);
        }
        Ok(all)
    }
}

impl<T: DeserializeOwned, S: Sync + Send> FromRequest<S> for Input<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        match *request.method() {
            Method::POST => {
                decode(&Bytes::from_request(request, state).await.map_err(Error::internal)?)
            }
            _ => decode(request.uri().query().unwrap_or_default().as_bytes()),
        }
        .map(Self)
    }
}

pub fn decode<T: DeserializeOwned>(form: &[u8]) -> Result<T> {
    Ok(serde_html_form::from_bytes(form).map_err(|error| Invalid::new("form", error))?)
}

/// The script sends a field's local time as RFC 3339.
pub fn instant(field: &str, text: &str) -> Result<Option<v1::Timestamp>, Invalid> {
    let time = (!text.is_empty()).then(|| text.parse()).transpose();
    Ok(time.map_err(|_| Invalid::new(field, "must be a date and a time"))?.map(present::time))
}

pub fn html(template: impl Template) -> Screen {
    template.render().map(Html).map_err(Error::internal)
}

impl Done {
    pub fn notice(text: impl Into<String>) -> Self {
        Self { notice: text.into(), ..Self::default() }
    }

    pub fn ask(question: &'static str, consequence: String) -> Self {
        Self { question, consequence, ..Self::default() }
    }

    pub fn go(self, address: String) -> Self {
        Self { go: address, ..self }
    }

    pub fn show(self, part: impl Template) -> Result<Self> {
        Ok(Self { part: html(part)?.0, ..self })
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}
