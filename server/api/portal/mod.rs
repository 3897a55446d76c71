//! The customers' portal. Like the other adapters, it only translates, and calls `ops`.
//!
//! Every address under `/portal/` gets the same empty shell, which needs no token. The shell's script
//! then fetches `/portal/screens/ADDRESS` with the token in a header. So there is no cookie: none to
//! be blocked in another site's frame, and none that another site could make a browser send.

mod actions;
mod activity;
mod catalogue;
mod chart;
mod delivery;
mod edit;
mod endpoints;
mod fields;
mod hold_up;
mod log;
mod parts;
mod recover;
mod shell;
mod viewer;
mod words;

use std::sync::Arc;

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use tonic::Code;

pub use self::shell::Shell;
use super::{
    Api,
    error::Error,
    gate::{self, Gate},
};

pub const ROOT: &str = "/portal";

pub fn routes(api: Arc<Api>, gate: Arc<Gate>, shell: Arc<Shell>) -> Router {
    let screens = Router::new()
        .route("/session", get(async |me: viewer::Viewer| me.identity()))
        .route("/endpoints", get(endpoints::list))
        .route("/add", get(edit::empty).post(edit::create))
        .route("/preview", post(edit::preview))
        .route("/endpoints/{id}", get(endpoints::one))
        .route("/endpoints/{id}/edit", get(edit::filled).post(edit::update))
        .route("/endpoints/{id}/enable", post(actions::enable))
        .route("/endpoints/{id}/disable", post(actions::disable))
        .route("/endpoints/{id}/delete", post(actions::delete))
        .route("/endpoints/{id}/test", post(actions::test))
        .route("/endpoints/{id}/secret", post(actions::reveal_secret))
        .route("/endpoints/{id}/rotate", post(actions::rotate_secret))
        .route("/endpoints/{id}/pull-token", post(actions::reset_pull_token))
        .route("/log", get(log::list))
        .route("/log/{id}", get(delivery::one))
        .route("/log/{id}/retry", post(actions::retry))
        .route("/log/{id}/skip", post(actions::skip))
        .route("/recover", get(recover::form).post(recover::replay))
        .route("/recover/count", post(recover::count))
        .route("/catalogue", get(catalogue::list))
        .route("/catalogue/{name}", get(catalogue::one))
        .route("/activity", get(activity::list))
        .fallback(async || Error::new(Code::NotFound, "there is no such page"))
        .layer(from_fn_with_state(gate, gate::http))
        .with_state(api);
    shell.around(Router::new().nest("/portal/screens", screens))
}
