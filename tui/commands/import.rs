//! `hooklane endpoint import`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use hooklane::{Client, v1};
use prost::Message;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tonic::{Code, Status};

use super::{DEFAULT_OWNER, get_endpoint};
use crate::{
    failure,
    input::{self, Lines},
    output::{Output, note, say, say_json},
    settings::enum_name,
    text::counted,
};

#[derive(Args)]
#[command(
    after_help = "A line is an object with `url` and `secret`, and may have `id`, `owner`, `disabled` and any \
    field of the API's Endpoint:\n  {\"id\": \"ep_1\", \"owner\": \"acme\", \"url\": \"https://example.com/h\", \
    \"secret\": \"whsec_…\", \"event_types\": [\"order.*\"], \"format\": \"raw\"}"
)]
pub struct ImportArgs {
    /// The file, or - for stdin
    file: PathBuf,
    /// Check every line, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// The owner of lines that name none
    #[arg(long, default_value = DEFAULT_OWNER)]
    owner: String,
    /// Create all of them disabled
    #[arg(long)]
    disabled: bool,
}

#[derive(Deserialize)]
struct Line {
    secret: String,
    disabled: Option<bool>,
    #[serde(flatten)]
    endpoint: Map<String, Value>,
}

/// What makes two endpoints with one id the same.
type Identity = [u8; 32];

impl ImportArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let mut lines = Lines::new(input::open(&self.file)?);
        let (mut created, mut existing, mut bad, mut seen) = (0, 0, 0, HashMap::new());
        while let Some((number, line)) = lines.next()? {
            let imported =
                async { self.import(client, (number, self.parse(&line?)?), &mut seen).await }.await;
            let cause = match imported {
                Ok(is_new) => {
                    *(if is_new { &mut created } else { &mut existing }) += 1;
                    continue;
                }
                Err(error) => match error.downcast::<Status>() {
                    Ok(status) if is_about_the_line(&status) => failure::cause(&status),
                    Ok(status) => {
                        return Err(status)
                            .context(format!("stopped at line {number}; it is safe to run again"));
                    }
                    Err(error) => format!("{error:#}"),
                },
            };
            bad += 1;
            note(format!("line {number}: {cause}"));
        }

        if out.json {
            say_json(
                &json!({ "created": created, "existing": existing, "bad": bad, "dry_run": self.dry_run }),
            )?;
        } else {
            let verb = if self.dry_run { "Would create" } else { "Created" };
            say(format!(
                "{verb} {}; {existing} there already.",
                counted(created, "endpoint", "endpoints")
            ))?;
        }
        ensure!(
            bad == 0,
            "{}; mend and run it again, which is safe",
            counted(bad, "line is bad", "lines are bad")
        );
        Ok(())
    }

    fn parse(&self, line: &str) -> Result<v1::CreateEndpointRequest> {
        let Line { secret, disabled, mut endpoint } = input::parse_line(line)?;
        ensure!(!secret.is_empty(), "the secret is empty; the receiver needs the one that it has");
        lengthen(endpoint.get_mut("format"), "PAYLOAD_FORMAT");
        lengthen(
            endpoint.get_mut("retry_policy").and_then(|it| it.get_mut("on_exhausted")),
            "EXHAUSTED_ACTION",
        );
        let signatures = endpoint.get_mut("signature_headers").and_then(Value::as_array_mut);
        signatures
            .into_iter()
            .flatten()
            .for_each(|it| lengthen(it.get_mut("scheme"), "SIGNATURE_SCHEME"));
        if let Some(id) = endpoint.get_mut("id").filter(|id| id.is_i64()) {
            *id = id.to_string().into();
        }

        let mut endpoint: v1::Endpoint = crate::json::parse(endpoint.into())?;
        if endpoint.owner.is_empty() {
            endpoint.owner.clone_from(&self.owner);
        }
        if endpoint.id.is_empty() {
            // The same line makes the same id, so a second run finds the first one's endpoint.
            let digest = Sha256::digest(format!("{}\n{}", endpoint.owner, endpoint.url.trim()));
            endpoint.id = format!("ep_{}", hex::encode(&digest[..16]));
        }
        let disabled = self.disabled || disabled == Some(true);
        Ok(v1::CreateEndpointRequest {
            endpoint: Some(endpoint),
            secret,
            disabled,
            validate_only: self.dry_run,
        })
    }

    /// False if the endpoint is there already. `seen` has each id's first line, and a hash of it.
    async fn import(
        &self,
        client: &Client,
        (number, request): (usize, v1::CreateEndpointRequest),
        seen: &mut HashMap<String, (usize, Identity)>,
    ) -> Result<bool> {
        let endpoint = request.endpoint.clone().unwrap_or_default();
        let (id, line) = (&endpoint.id, Sha256::digest(request.encode_to_vec()).into());
        if let Some((earlier, same)) = seen.get(id).map(|(earlier, hash)| (earlier, *hash == line))
        {
            ensure!(
                same,
                "differs from line {earlier}, but has its id, or with no id its owner and URL"
            );
            return Ok(false);
        }
        let wanted = identity(&endpoint, &request.secret);
        let is_new = match client.endpoints().create_endpoint(request).await {
            Err(status) if status.code() == Code::AlreadyExists => false,
            created => created.map(|_| true)?,
        };
        ensure!(
            is_new || stored_identity(client, id).await? == wanted,
            "{id} is taken, with another owner, URL or secret"
        );
        seen.insert(endpoint.id, (number, line));
        Ok(is_new)
    }
}

fn is_about_the_line(status: &Status) -> bool {
    matches!(status.code(), Code::InvalidArgument | Code::ResourceExhausted)
}

/// Lets a file say `raw` for `PAYLOAD_FORMAT_RAW`.
fn lengthen(value: Option<&mut Value>, prefix: &str) {
    if let Some(Value::String(word)) = value {
        *word = enum_name(prefix, word);
    }
}

async fn stored_identity(client: &Client, id: &str) -> Result<Identity> {
    let endpoint = get_endpoint(client, id).await?;
    let secret = client
        .endpoints()
        .get_secret(v1::GetSecretRequest { id: id.into() })
        .await?
        .into_inner()
        .secret;
    Ok(identity(&endpoint, &secret))
}

/// The server stores a URL in its normal form, without credentials.
fn identity(endpoint: &v1::Endpoint, secret: &str) -> Identity {
    let url = url::Url::parse(&endpoint.url).map(|url| {
        format!(
            "{}{}",
            url.origin().ascii_serialization(),
            &url[url::Position::BeforePath..url::Position::AfterQuery]
        )
    });
    Sha256::digest(format!(
        "{}\n{}\n{}",
        endpoint.owner,
        url.unwrap_or_default(),
        secret.trim_end()
    ))
    .into()
}
