//! `hooklane portal`.

use anyhow::Result;
use clap::Args;
use hooklane::{Client, v1};

use crate::{
    output::{Output, say},
    settings,
};

#[derive(Args)]
pub struct PortalArgs {
    /// The customer
    #[arg(default_value = super::DEFAULT_OWNER)]
    owner: String,
    /// How long the link works, up to 7 days [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = settings::duration)]
    ttl: Option<v1::Duration>,
    /// Its holder changes nothing, and sees no secret
    #[arg(long)]
    read_only: bool,
    /// The person that it is for, whom the audit log names
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
}

impl PortalArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { owner, ttl, read_only, actor } = self;
        let request =
            v1::CreatePortalLinkRequest { owner, ttl, read_only, actor: actor.unwrap_or_default() };
        out.show(
            client.tokens().create_portal_link(request).await?.get_ref(),
            |link| say(&link.url),
        )
    }
}
