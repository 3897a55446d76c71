//! Checks a request's token, and then reads its body within bounds on size, time and memory.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use http::{Method, Version, request::Parts};
use http_body_util::BodyExt;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tonic::{Code, Status};
use tower::ServiceExt;

use super::{
    Api,
    auth::{Access, Caller, Port, TRUST},
    connect, deadline,
    error::{Error, Result},
    limiter::{Entered, Use},
};
use crate::{
    listener::Stranger,
    model::{
        event::EVENTS_PER_REQUEST,
        invalid::{self, Invalid},
    },
};

pub const EMIT_BYTES: usize = 16 << 20;
/// Twice an endpoint with every setting at its limit.
const OTHER_BYTES: usize = 256 << 10;
const PULL_BYTES: usize = 4 << 10;
/// For health and reflection, which need no token and so get none of the budget.
const PUBLIC_BYTES: usize = 64 << 10;
/// What a request takes beside its body.
const OVERHEAD_BYTES: usize = 8 << 10;
const BODY_TIME: Duration = Duration::from_secs(30);
const DISCARD_TIME: Duration = Duration::from_millis(250);
/// A gRPC message starts with one byte of flags and four of length.
pub const GRPC_PREFIX: usize = 5;

/// Each budget is the bytes of the requests under way. Past it they get RESOURCE_EXHAUSTED. They
/// are apart so that a flood of one kind locks no other out.
pub struct Gate {
    api: Arc<Api>,
    port: Port,
    emits: Semaphore,
    pulls: Semaphore,
    owners: Semaphore,
    operators: Semaphore,
}

/// A request whose body may be read.
struct Admitted<'a> {
    caller: Caller,
    _call: Option<Entered>,
    budget: &'a Semaphore,
    limit: usize,
    is_pull: bool,
}

/// Every emit passes here, so it is a plain function, without the copies that axum's middleware makes.
pub async fn grpc(gate: Arc<Gate>, request: Request, methods: Router) -> Response {
    let next = |request| methods.oneshot(request).map(IntoResponse::into_response);
    if request.uri().path().starts_with("/grpc.") {
        let limited = |body| Body::new(http_body_util::Limited::new(body, PUBLIC_BYTES));
        return next(request.map(limited)).await;
    }
    let deadline = deadline::of(request.headers());
    let call = async {
        gate.pass(request, next, true).await.unwrap_or_else(|error| Status::from(error).into_http())
    };
    match deadline {
        Some(deadline) => Box::pin(deadline::keep(deadline, call)).await,
        None => call.await,
    }
}

pub async fn http(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    gate.pass(request, |it| next.run(it), false).await.into_response()
}

pub async fn connect(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let passed = gate.pass(request, |it| next.run(it), false).await;
    passed.unwrap_or_else(|error| connect::refusal(&error.into()))
}

impl Gate {
    pub fn new(api: Arc<Api>, port: Port) -> Self {
        let [emits, pulls, owners, operators] = [64, 96, 16, 16].map(|it| Semaphore::new(it << 20));
        Self { api, port, emits, pulls, owners, operators }
    }

    async fn pass<F: Future<Output = Response>>(
        &self,
        request: Request,
        next: impl FnOnce(Request) -> F,
        is_grpc: bool,
    ) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        let arrived = Instant::now();
        let Admitted { mut caller, _call, budget, limit, is_pull } =
            match self.admit(&mut parts).await {
                Ok(admitted) => admitted,
                Err(error) => {
                    if parts.version <= Version::HTTP_11 {
                        discard(body).await;
                    }
                    return Err(error);
                }
            };
        let path = parts.uri.path();

        let late = |_| Error::new(Code::DeadlineExceeded, "the request's body took over 30 s");
        let (body, _charge) =
            timeout(BODY_TIME, self.read(body, budget, limit, is_grpc)).await.map_err(late)??;
        if is_grpc {
            check_message(&body, path.ends_with("/EmitBatch") || path.ends_with("/CheckEvents"))?;
        }
        if arrived.elapsed() > TRUST {
            self.api.auth.confirm(&caller).await?;
        }
        caller.until_sent = is_pull.then(Arc::default);
        let until_sent = caller.until_sent.clone();
        parts.extensions.insert(caller);
        let response = next(Request::from_parts(parts, body.into())).await;
        Ok(match until_sent.filter(|held| held.get().is_some()) {
            Some(held) => {
                response.map(|body| Body::new(body.map_frame(move |frame| (&held, frame).1)))
            }
            None => response,
        })
    }

    async fn admit(&self, parts: &mut Parts) -> Result<Admitted<'_>> {
        let caller = self.api.auth.identify(&parts.headers, self.port).await?;
        if let Some(stranger) = parts.extensions.remove::<Stranger>()
            && let Ok(pass) = self.api.limiter.enter(&caller, Use::Connection)
        {
            stranger.welcome(pass);
        }
        let path = parts.uri.path();
        // A pull may hold for a minute, so those are counted apart.
        let is_pull = path == "/hooklane.v1.DeliveryService/PullEvents"
            || (parts.method == Method::POST && path.ends_with("/pull"));
        let _call = self.api.limiter.enter(&caller, if is_pull { Use::Pull } else { Use::Call })?;
        let (budget, limit) =
            if path.starts_with("/hooklane.v1.EmitService/") || path == "/v1/events" {
                caller.require(Access::Emit)?;
                (&self.emits, EMIT_BYTES)
            } else if is_pull {
                (&self.pulls, PULL_BYTES)
            } else {
                (if caller.owner().is_some() { &self.owners } else { &self.operators }, OTHER_BYTES)
            };
        Ok(Admitted { caller, _call, budget, limit, is_pull })
    }

    async fn read<'a>(
        &self,
        mut body: Body,
        budget: &'a Semaphore,
        limit: usize,
        is_grpc: bool,
    ) -> Result<(Bytes, SemaphorePermit<'a>)> {
        let spend = |bytes: usize| {
            budget.try_acquire_many(bytes as u32).map_err(|_| {
                self.api.metrics.overloads.inc();
                Error::exhausted("the server has too many requests under way; try again shortly")
            })
        };
        let (mut charge, mut received) = (spend(OVERHEAD_BYTES)?, Vec::new());
        let mut declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let prefix = if is_grpc { GRPC_PREFIX } else { 0 };
        loop {
            if declared.max(received.len()) > limit + prefix {
                let problem = format!(
                    "is over {limit} bytes; an emit may have 16 MiB, a pull 4 KiB, and any other call 256 KiB"
                );
                return Err(Invalid::new("request", problem).into());
            }
            let Some(frame) = body.frame().await else { return Ok((received.into(), charge)) };
            let data = frame
                .map_err(|error| Invalid::new("request", error))?
                .into_data()
                .unwrap_or_default();
            charge.merge(spend(data.len())?);
            received.extend_from_slice(&data);
            declared =
                message_length(&received).filter(|_| is_grpc).map_or(declared, |it| it + prefix);
        }
    }
}

/// Over HTTP/1, a body that is left unread closes the connection, and the client may miss the answer.
async fn discard(body: Body) {
    let mut body = http_body_util::Limited::new(body, PUBLIC_BYTES);
    let _ = timeout(DISCARD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

fn message_length(body: &[u8]) -> Option<usize> {
    let [_, length @ ..] = body.first_chunk::<GRPC_PREFIX>()?;
    Some(u32::from_be_bytes(*length) as usize)
}

/// An empty event is two bytes on the wire and two hundred in memory, so they are counted first.
fn check_message(body: &[u8], is_batch: bool) -> Result<(), Invalid> {
    let mut rest = body.get(GRPC_PREFIX..).unwrap_or_default();
    if message_length(body) != Some(rest.len()) {
        return Err(Invalid::new("request", "must be exactly one gRPC message"));
    }
    let mut field = || {
        let (tag, wire_type) = decode_key(&mut rest).ok()?;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).ok()
    };
    let fields = if is_batch { std::iter::from_fn(&mut field).count() } else { 0 };
    invalid::count("events", fields, EVENTS_PER_REQUEST)
}
