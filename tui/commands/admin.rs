//! `hooklane token`, `hooklane owner` and `hooklane event`.

use anyhow::{Result, bail, ensure};
use clap::{Subcommand, ValueEnum};
use hooklane::{Client, v1};

use crate::{
    input::confirm,
    output::{Listing, Output, note, say},
    settings,
    text::{self, counted},
    words,
};

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token. It is printed once
    Create {
        /// What it may do
        #[arg(long)]
        role: Role,
        /// The customer, for the role `owner`
        #[arg(long, required_if_eq("role", "owner"))]
        owner: Option<String>,
        /// The endpoint, for the role `pull`
        #[arg(long, value_name = "ID", required_if_eq("role", "pull"))]
        endpoint: Option<String>,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The person that it is for, whom the audit log names
        #[arg(long, value_name = "NAME")]
        actor: Option<String>,
        /// How long it lasts, such as `1h` [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = settings::duration)]
        ttl: Option<v1::Duration>,
        /// For the role `owner`: change nothing, and see no secret
        #[arg(long)]
        read_only: bool,
    },
    /// List tokens, without their text
    List {
        /// Only this customer's
        #[arg(long)]
        owner: Option<String>,
    },
    /// End a token on every server within 5 seconds
    Revoke { id: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Everything
    Admin = 1,
    /// Emit events, and nothing else
    Emit = 2,
    /// Read, but no secrets
    Read = 3,
    /// Manage one customer's endpoints and deliveries
    Owner = 4,
    /// Pull from one endpoint, and nothing else
    Pull = 5,
}

#[derive(Subcommand)]
pub enum OwnerCommand {
    /// Erase an owner's endpoints, events, deliveries, attempts and tokens, for good
    Delete {
        owner: String,
        /// Confirm it
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum EventCommand {
    /// Remove an event's data, its subject and the responses to it for good, and skip its waiting deliveries
    Erase {
        id: String,
        /// The customer that it belongs to
        #[arg(long, default_value = super::DEFAULT_OWNER)]
        owner: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

impl EventCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self::Erase { id, owner, yes } = self;
        confirm(yes, async || Ok(Some(format!("Erase the event {id} of {owner} for good?"))))
            .await?;
        let request = v1::EraseEventRequest { owner: owner.clone(), event_id: id.clone() };
        let erased = match client.deliveries().erase_event(request).await {
            Err(status) if status.code() == tonic::Code::NotFound => {
                bail!(
                    "the owner `{owner}` has no event `{id}`; give --owner, which `hooklane events {id}` shows"
                )
            }
            erased => erased?,
        };
        let skipped =
            counted(erased.get_ref().skipped_count, "waiting delivery", "waiting deliveries");
        out.tell(erased.get_ref(), format!("Erased {id}, and skipped {skipped}."))
    }
}

impl TokenCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Create { role, owner, endpoint, description, actor, ttl, read_only } => {
                let (owner, description) =
                    (owner.unwrap_or_default(), description.unwrap_or_default());
                let request = v1::CreateTokenRequest {
                    role: role as i32,
                    owner,
                    description,
                    ttl,
                    read_only,
                    actor: actor.unwrap_or_default(),
                    endpoint_id: endpoint.unwrap_or_default(),
                };
                out.show(client.tokens().create_token(request).await?.get_ref(), |created| {
                    created.info.iter().for_each(|it| {
                        note(format!("Created {}. The token is shown only now:", it.id))
                    });
                    say(&created.token)
                })
            }
            Self::List { owner } => {
                let cells = |it: &v1::TokenInfo| {
                    let detail = if it.read_only { "read-only" } else { &it.endpoint_id };
                    let role = format!("{} {detail}", words::last_word(it.role().as_str_name()));
                    let (role, created) = (role.trim_end().into(), text::date(it.create_time));
                    vec![
                        it.id.clone(),
                        role,
                        it.owner.clone(),
                        created,
                        text::date(it.expire_time),
                        it.actor.clone(),
                        it.description.clone(),
                    ]
                };
                let header = &["ID", "ROLE", "OWNER", "CREATED", "EXPIRES", "ACTOR", "DESCRIPTION"];
                out.list(
                    Listing { field: "tokens", header, cells: &cells, limit: 0 },
                    async |page_size, page_token| {
                        let request = v1::ListTokensRequest {
                            owner: owner.clone().unwrap_or_default(),
                            page_size,
                            page_token,
                        };
                        let page = client.tokens().list_tokens(request).await?.into_inner();
                        Ok((page.tokens, page.next_page_token))
                    },
                )
                .await
            }
            Self::Revoke { id } => {
                let revoked =
                    client.tokens().revoke_token(v1::RevokeTokenRequest { id: id.clone() }).await?;
                out.tell(revoked.get_ref(), format!("Revoked {id}."))
            }
        }
    }
}

impl OwnerCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self::Delete { owner, yes } = self;
        ensure!(
            yes,
            "this erases all of `{owner}`, waiting deliveries included; add --yes to go ahead"
        );
        let erased =
            client.endpoints().delete_owner(v1::DeleteOwnerRequest { owner }).await?.into_inner();
        let endpoints = counted(erased.endpoint_count, "endpoint", "endpoints");
        out.tell(
            &erased,
            format!("Erased {endpoints} and {}.", counted(erased.event_count, "event", "events")),
        )
    }
}
