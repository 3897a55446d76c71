//! `hooklane delivery` and `hooklane events`.

use std::time::SystemTime;

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use hooklane::{Client, v1};

use super::{Limit, TimeRange, Types, attempts, end_of_queue, known_endpoint};
use crate::{
    input::confirm,
    output::{Listing, Output, say, say_facts},
    text::{self, counted, safe_json},
    words,
};

#[derive(Subcommand)]
pub enum Command {
    /// List deliveries, newest first
    List(ListArgs),
    /// Show a delivery, its payload and its latest attempt
    Get { id: String },
    /// Try a delivery that is in backoff now, or queue a finished one again
    Retry { id: String },
    /// Take a waiting delivery out of line
    Skip { id: String },
    /// Queue an endpoint's finished deliveries again, or what it never got, in their original order
    Replay {
        /// The endpoint's id
        endpoint: String,
        /// Which deliveries
        #[arg(long, alias = "scope", default_value = "failed")]
        state: Scope,
        #[command(flatten)]
        range: TimeRange,
        /// Count them, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Take an endpoint's waiting deliveries out of line: all, or by type or time
    SkipAll {
        /// The endpoint's id
        endpoint: String,
        #[command(flatten)]
        types: Types,
        #[command(flatten)]
        range: TimeRange,
        /// Count them, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Scope {
    Failed = 1,
    Skipped = 2,
    Filtered = 4,
    /// The owner's stored events that match the endpoint, and never went to it
    Missing = 5,
    /// All that have finished
    All = 3,
}

#[derive(Clone, Copy, ValueEnum)]
enum State {
    Pending = 1,
    Delivered = 2,
    Failed = 3,
    Skipped = 4,
    Filtered = 5,
}

#[derive(Args)]
pub struct ListArgs {
    /// An event's id, or words of its subject, such as `order 4711`
    search: Vec<String>,
    /// Only this customer's
    #[arg(long)]
    owner: Option<String>,
    /// Only those to this endpoint
    #[arg(long, value_name = "ID")]
    endpoint: Option<String>,
    /// Only those of this event
    #[arg(long, value_name = "ID")]
    event: Option<String>,
    /// Only those in this state
    #[arg(long)]
    state: Option<State>,
    /// List in the order of the queue
    #[arg(long)]
    oldest_first: bool,
    #[command(flatten)]
    types: Types,
    #[command(flatten)]
    range: TimeRange,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Args)]
pub struct EventsArgs {
    /// An id, an owner, or words of a subject, such as `order 4711`
    search: Vec<String>,
    /// Only this customer's
    #[arg(long)]
    owner: Option<String>,
    /// Only the event with this id
    #[arg(long)]
    id: Option<String>,
    /// Only those of this type
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only those with exactly this subject
    #[arg(long)]
    subject: Option<String>,
    #[command(flatten)]
    range: TimeRange,
    #[command(flatten)]
    limit: Limit,
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let mut api = client.deliveries();
        let many = |count| counted(count, "delivery", "deliveries");
        let tally = |count, dry_run, would: &str, did: &str| {
            format!("{} {}.", if dry_run { would } else { did }, many(count))
        };
        match self {
            Self::List(args) => args.run(client, out).await,
            Self::Get { id } => {
                let got =
                    api.get_delivery(v1::GetDeliveryRequest { id: id.clone() }).await?.into_inner();
                out.show(&got, |got| {
                    let delivery = got.delivery.clone().unwrap_or_default();
                    say_facts(&words::delivery_facts(&delivery, SystemTime::now()))?;
                    say(safe_json(&delivery.event.unwrap_or_default().data_json))
                })?;
                let id = got.delivery.unwrap_or_default().id;
                if out.json { Ok(()) } else { attempts::say_latest(client, id).await }
            }
            Self::Retry { id } => {
                // It may be an event's.
                let got = api.get_delivery(v1::GetDeliveryRequest { id }).await?.into_inner();
                let id = got.delivery.unwrap_or_default().id;
                let retried = api
                    .retry_delivery(v1::RetryDeliveryRequest { id: id.clone() })
                    .await?
                    .into_inner();
                out.tell(&retried, words::retried(&id, &retried))
            }
            Self::Skip { id } => out.tell(
                api.skip_delivery(v1::SkipDeliveryRequest { id: id.clone() }).await?.get_ref(),
                format!("Skipped {id}."),
            ),
            Self::Replay { endpoint, state, range, dry_run, yes } => {
                let (scope, start_time, end_time) = (state as i32, range.since, range.until);
                let request = v1::ReplayDeliveriesRequest {
                    endpoint_id: endpoint,
                    scope,
                    start_time,
                    end_time,
                    dry_run,
                };
                confirm(yes || dry_run, async || {
                    let counting = v1::ReplayDeliveriesRequest { dry_run: true, ..request.clone() };
                    let count = api.replay_deliveries(counting).await?.into_inner().count;
                    Ok((count > 0)
                        .then(|| format!("Queue {} for {}?", many(count), request.endpoint_id)))
                })
                .await?;
                let replayed = api.replay_deliveries(request).await?.into_inner();
                let others = words::other_scopes(&replayed)
                    .map(|it| format!(" These values of --state would find some: {it}."));
                out.tell(
                    &replayed,
                    tally(replayed.count, dry_run, "Would queue", "Queued")
                        + &others.unwrap_or_default(),
                )
            }
            Self::SkipAll { endpoint, types: Types { event_types }, range, dry_run, yes } => {
                let (start_time, end_time) = (range.since, range.until);
                let mut request = v1::SkipDeliveriesRequest {
                    endpoint_id: endpoint,
                    event_types,
                    start_time,
                    end_time,
                    dry_run,
                };
                confirm(yes || dry_run, async || {
                    // What is queued while the question stands is not skipped.
                    let end = end_of_queue(client, &request.endpoint_id).await?;
                    let ends = [Some(end), request.end_time].into_iter().filter_map(text::moment);
                    request.end_time =
                        ends.min().max(text::moment(request.start_time)).map(Into::into);
                    let counting = v1::SkipDeliveriesRequest { dry_run: true, ..request.clone() };
                    let count = api.skip_deliveries(counting).await?.into_inner().count;
                    let kept = words::kept_for(
                        api.get_stats(v1::GetStatsRequest::default())
                            .await
                            .ok()
                            .as_ref()
                            .map(|it| it.get_ref()),
                    );
                    Ok((count > 0).then(|| {
                        format!(
                            "Skip {} to {}? They can be replayed for {kept}.",
                            many(count),
                            request.endpoint_id
                        )
                    }))
                })
                .await?;
                let skipped = api.skip_deliveries(request).await?.into_inner();
                out.tell(&skipped, tally(skipped.count, dry_run, "Would skip", "Skipped"))
            }
        }
    }
}

impl ListArgs {
    async fn run(self, client: &Client, out: Output) -> Result<()> {
        let request = v1::ListDeliveriesRequest {
            owner: self.owner.unwrap_or_default(),
            endpoint_id: known_endpoint(client, self.endpoint).await?,
            event_id: self.event.unwrap_or_default(),
            query: self.search.join(" "),
            state: self.state.map_or(0, |state| state as i32),
            oldest_first: self.oldest_first,
            event_types: self.types.event_types,
            start_time: self.range.since,
            end_time: self.range.until,
            omit_data: !out.json,
            ..Default::default()
        };
        let cells = |it: &v1::Delivery| {
            let (event, state) = (
                it.event.clone().unwrap_or_default(),
                words::delivery_state(it, SystemTime::now()).1,
            );
            let (queued, tries) = (text::date(it.create_time), it.attempt_count.to_string());
            vec![
                it.id.clone(),
                queued,
                state,
                tries,
                event.r#type,
                event.id,
                it.endpoint_id.clone(),
            ]
        };
        let header = &["ID", "QUEUED", "STATE", "TRIES", "TYPE", "EVENT", "ENDPOINT"];
        let listing =
            Listing { field: "deliveries", header, cells: &cells, limit: self.limit.rows };
        out.list(listing, async |page_size, page_token| {
            let request = v1::ListDeliveriesRequest { page_size, page_token, ..request.clone() };
            let page = client.deliveries().list_deliveries(request).await?.into_inner();
            Ok((page.deliveries, page.next_page_token))
        })
        .await
    }
}

impl EventsArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let request = v1::ListEventsRequest {
            query: self.search.join(" "),
            owner: self.owner.unwrap_or_default(),
            event_id: self.id.unwrap_or_default(),
            r#type: self.event_type.unwrap_or_default(),
            subject: self.subject.unwrap_or_default(),
            start_time: self.range.since,
            end_time: self.range.until,
            omit_data: !out.json,
            ..Default::default()
        };
        let cells = |it: &v1::Event| {
            vec![
                it.id.clone(),
                text::date(it.time),
                it.owner.clone(),
                it.r#type.clone(),
                it.subject.clone(),
                match it {
                    v1::Event { erased: true, .. } => "erased",
                    v1::Event { unmatched: true, .. } => "no endpoint",
                    _ => "",
                }
                .into(),
            ]
        };
        let header = &["ID", "TIME", "OWNER", "TYPE", "SUBJECT", "NOTE"];
        let listing = Listing { field: "events", header, cells: &cells, limit: self.limit.rows };
        out.list(listing, async |page_size, page_token| {
            let request = v1::ListEventsRequest { page_size, page_token, ..request.clone() };
            let page = client.deliveries().list_events(request).await?.into_inner();
            Ok((page.events, page.next_page_token))
        })
        .await
    }
}
