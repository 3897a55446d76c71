//! `hooklane pull`, and the loop that it shares with `hooklane listen`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use hooklane::{Client, v1};

use crate::{
    failure, json,
    output::{note, say_json_lines},
};

const WAIT: v1::Duration = v1::Duration { seconds: 30, nanos: 0 };
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct PullArgs {
    /// A pull endpoint
    id: String,
    /// Go on waiting for more
    #[arg(long, short)]
    follow: bool,
    /// Take no more than so many
    #[arg(long, short = 'n', value_name = "N", default_value_t = u64::MAX, hide_default_value = true,
        value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
}

/// What follows a page.
pub enum Next {
    /// Confirm it, and take up to so many more.
    Confirm(i32),
    /// Ask again for up to so many of the same events.
    Repeat(i32),
    ConfirmAndEnd,
}

impl PullArgs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (mut left, page) = (self.limit, |left: u64| left.min(1_000) as i32);
        let print = async |events: Vec<v1::Event>| {
            say_json_lines(events.iter().map(json::of).collect::<Result<Vec<_>>>()?)?;
            left -= events.len() as u64;
            Ok(if left == 0 { Next::ConfirmAndEnd } else { Next::Confirm(page(left)) })
        };
        consume(client, &self.id, page(self.limit), self.follow, print).await
    }
}

/// Hands each page to `handle`. With `follow` it waits for more, and for a server that has gone away.
pub async fn consume(
    client: &Client,
    id: &str,
    max_events: i32,
    follow: bool,
    mut handle: impl AsyncFnMut(Vec<v1::Event>) -> Result<Next>,
) -> Result<()> {
    let mut request =
        v1::PullEventsRequest { endpoint_id: id.into(), max_events, ..Default::default() };
    let mut is_connected = true;
    loop {
        let page = match client.pull(request.clone()).await {
            // A failure of the first call is more likely a wrong address than an outage.
            Err(status) if request.wait.is_some() && Client::is_transient(&status) => {
                if std::mem::take(&mut is_connected) {
                    note(format!("{}; reconnecting", failure::cause(&status)));
                }
                tokio::time::sleep(RECONNECT_PAUSE).await;
                continue;
            }
            page => page?,
        };
        (is_connected, request.wait, request.ack) = (true, follow.then_some(WAIT), page.receipt);
        if page.events.is_empty() && !follow {
            return Ok(());
        } else if page.events.is_empty() {
            continue;
        }
        match handle(page.events).await? {
            Next::Confirm(most) => request.max_events = most,
            Next::Repeat(most) => (request.max_events, request.ack) = (most, String::new()),
            Next::ConfirmAndEnd => {
                let last = v1::PullEventsRequest { max_events: 1, wait: None, ..request };
                return Ok(client.pull(last).await.map(drop)?);
            }
        }
    }
}
