//! `hooklane endpoint import`.

use std::{cell::RefCell, collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures_util::{StreamExt, stream::FuturesOrdered};
use hooklane::{Client, v1};
use prost::Message;
use serde_json::json;
use sha2::{Digest, Sha256};
use tonic::{Code, Status};

use super::{
    DEFAULT_OWNER, Ignore, get_endpoint,
    import_line::{self, Line},
    import_order::{Order, Turn},
};
use crate::{
    failure, input,
    output::{Output, note, say, say_json},
    records::{Record, Records},
    text::counted,
};

/// So many lines are imported side by side.
const AT_ONCE: usize = 16;

/// Each imported id's first line, and a hash of it.
type Seen = RefCell<HashMap<String, (usize, [u8; 32])>>;

#[derive(Args)]
#[command(
    after_help = "The file is CSV with a header, a JSON array or JSON Lines. A record has `url` and `secret`, and may have `id`, `owner`, `disabled` and any \
    field of the API's Endpoint:\n  {\"id\": \"ep_1\", \"owner\": \"acme\", \"url\": \"https://example.com/h\", \
    \"secret\": \"whsec_…\", \"event_types\": [\"order.*\"], \"format\": \"raw\"}"
)]
pub struct ImportArgs {
    /// The file, or - for stdin
    #[arg(required_unless_present = "names")]
    file: Option<PathBuf>,
    #[command(flatten)]
    ignore: Ignore,
    /// Check every line, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The owner of lines that name none
    #[arg(long, default_value = DEFAULT_OWNER)]
    owner: String,
    /// Have all of them disabled
    #[arg(long)]
    disabled: bool,
    /// Change endpoints that are there already to what their lines say
    #[arg(long)]
    update: bool,
}

/// What a line asks for. It leaves alone what it does not name.
struct Wanted {
    request: v1::CreateEndpointRequest,
    settings: Vec<String>,
    disabled: Option<bool>,
}

#[derive(Clone, Copy)]
enum Imported {
    Created,
    Existing,
    Updated,
}

impl ImportArgs {
    pub async fn run(mut self, client: &Client, out: Output) -> Result<()> {
        // In `--ignore FILE`, the flag has taken the file for a name.
        let file = self.file.take().or_else(|| self.ignore.names.as_mut()?.pop().map(Into::into));
        let (file, layout) =
            (file.context("name a file")?, import_line::layout(self.ignore.names.take()));
        layout.check(&file)?;
        let mut lines = Records::new(input::open(&file)?, &layout)?;
        let unit = lines.unit();
        let (mut counts, mut bad, mut end) = ([0; 3], 0, None);
        let (this, seen, mut order) = (&self, &Seen::default(), Order::default());
        let mut under_way = FuturesOrdered::new();
        loop {
            // A read that waits would keep the calls under way waiting too.
            while end.is_none()
                && (under_way.is_empty() || (under_way.len() < AT_ONCE && !lines.may_wait()))
            {
                match lines.next() {
                    Ok(Some((number, line))) => {
                        let wanted = line.and_then(|it| this.parse(it, &mut order));
                        let import =
                            async move { this.import(client, (unit, number), wanted?, seen).await };
                        under_way.push_back(async move { (number, import.await) });
                    }
                    other => end = Some(other),
                }
            }
            let Some((number, imported)) = under_way.next().await else { break };
            let cause = match imported {
                Ok(imported) => {
                    counts[imported as usize] += 1;
                    continue;
                }
                Err(error) => match error.downcast::<Status>() {
                    Ok(status) if is_about_the_line(&status) => failure::cause(&status),
                    Ok(status) => {
                        return Err(status).context(format!(
                            "stopped at {unit} {number}; it is safe to run again"
                        ));
                    }
                    Err(error) => format!("{error:#}"),
                },
            };
            bad += 1;
            note(format!("{unit} {number}: {cause}"));
        }
        end.transpose()?;

        let [created, existing, updated] = counts;
        if out.json {
            say_json(
                &json!({ "created": created, "existing": existing, "updated": updated, "bad": bad, "dry_run": self.dry_run }),
            )?;
        } else {
            let verb = if self.dry_run { "Would create" } else { "Created" };
            let updated = match (self.update, self.dry_run) {
                (false, _) => String::new(),
                (true, true) => format!(" and update {updated}"),
                (true, false) => format!(" and updated {updated}"),
            };
            say(format!(
                "{verb} {}{updated}; {existing} there already.",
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

    fn parse(&self, record: Record, order: &mut Order) -> Result<(Wanted, Turn)> {
        let Line { mut endpoint, settings, secret, disabled } = Line::read(record)?;
        if endpoint.owner.is_empty() {
            endpoint.owner = self.owner.trim().into();
        }
        if endpoint.id.is_empty() {
            // The same line makes the same id, so a second run finds the first one's endpoint.
            let digest = Sha256::digest(format!("{}\n{}", endpoint.owner, endpoint.url.trim()));
            endpoint.id = format!("ep_{}", hex::encode(&digest[..16]));
        }
        let (disabled, turn) = (self.disabled.then_some(true).or(disabled), order.turn(&endpoint));
        let request = v1::CreateEndpointRequest {
            endpoint: Some(endpoint),
            secret,
            disabled: disabled == Some(true),
            validate_only: self.dry_run,
        };
        Ok((Wanted { request, settings, disabled }, turn))
    }

    async fn import(
        &self,
        client: &Client,
        (unit, number): (&str, usize),
        (wanted, turn): (Wanted, Turn),
        seen: &Seen,
    ) -> Result<Imported> {
        let _turn = turn.begin().await;
        let id = wanted.request.endpoint.clone().unwrap_or_default().id;
        let line = Sha256::digest(wanted.request.encode_to_vec()).into();
        if let Some((earlier, hash)) = seen.borrow().get(&id) {
            ensure!(
                *hash == line,
                "differs from {unit} {earlier}, but has its id, or with no id its owner and URL"
            );
            return Ok(Imported::Existing);
        }
        let imported = match client.endpoints().create_endpoint(wanted.request.clone()).await {
            Err(status) if status.code() == Code::AlreadyExists => {
                self.compare(client, wanted).await?
            }
            created => created.map(|_| Imported::Created)?,
        };
        seen.borrow_mut().insert(id, (number, line));
        Ok(imported)
    }

    async fn compare(&self, client: &Client, wanted: Wanted) -> Result<Imported> {
        let endpoint = wanted.request.endpoint.unwrap_or_default();
        let (id, stored) = (endpoint.id.clone(), get_endpoint(client, &endpoint.id).await?);
        let secret = client.endpoints().get_secret(v1::GetSecretRequest { id: id.clone() }).await?;
        ensure!(
            stored.owner == endpoint.owner
                && secret.get_ref().secret.trim_end() == wanted.request.secret.trim_end(),
            "{id} is taken, with another owner or secret"
        );

        // Only the server knows a setting's normal form, and the values of headers.
        let is_disabled = stored.status.is_some_and(|it| it.disabled);
        let mut update = v1::UpdateEndpointRequest {
            endpoint: Some(endpoint),
            update_mask: Some(v1::FieldMask { paths: wanted.settings }),
            disabled: wanted.disabled.filter(|disabled| *disabled != is_disabled),
            validate_only: true,
        };
        let mut differences =
            client.endpoints().update_endpoint(update.clone()).await?.into_inner().changed;
        differences.extend(update.disabled.map(|_| "disabled".into()));
        if differences.is_empty() {
            return Ok(Imported::Existing);
        }
        ensure!(
            self.update,
            "{id} is taken, and differs in {}; --update applies that",
            differences.join(", ")
        );
        update.validate_only = self.dry_run;
        client.endpoints().update_endpoint(update).await?;
        Ok(Imported::Updated)
    }
}

fn is_about_the_line(status: &Status) -> bool {
    matches!(status.code(), Code::InvalidArgument | Code::ResourceExhausted)
}
