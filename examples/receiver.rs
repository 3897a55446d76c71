//! A receiver at http://127.0.0.1:3000/webhooks that verifies requests and handles each id once.
//!
//! `HOOKLANE_SECRET=whsec_… cargo run --example receiver`

use std::{collections::HashSet, error::Error, sync::Arc};

use hooklane::{
    CloudEventError, Verifier,
    receive::{Receiver, Webhook},
};
use tokio::{net::TcpListener, sync::Mutex};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let secret = std::env::var("HOOKLANE_SECRET").map_err(|_| "set HOOKLANE_SECRET")?;
    // A real receiver stores the id in the transaction that handles the event.
    let handled = Arc::new(Mutex::new(HashSet::new()));

    let handler = Receiver::new(Verifier::new(secret.parse()?)).handler(move |webhook: Webhook| {
        let handled = handled.clone();
        async move {
            let event = webhook.event()?;
            // All that can fail comes before the id is marked, or its retry would be skipped.
            let data: serde_json::Value = event.data()?;
            if handled.lock().await.insert(webhook.id) {
                println!("{}: {data}", event.r#type);
            }
            Ok::<(), CloudEventError>(())
        }
    });
    let app = axum::Router::new().route("/webhooks", handler);
    Ok(axum::serve(TcpListener::bind("127.0.0.1:3000").await?, app).await?)
}
