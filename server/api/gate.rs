//! Checks a request's token before its body is read, and bounds the memory that bodies take.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use axum::{
    BoxError,
    body::{Body, Bytes},
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use hyper::body::{Body as HttpBody, Frame};
use tonic::Status;

use super::{
    Api,
    error::{Error, Result},
};
use crate::model::invalid::Invalid;

pub const REQUEST_BYTES: usize = 16 << 20;
/// For all requests under way. Past it they get RESOURCE_EXHAUSTED.
const BUDGET_BYTES: usize = 64 << 20;
/// What a request takes beside its body.
const OVERHEAD_BYTES: usize = 8 << 10;
/// For health and reflection, which need no token and so get none of the budget.
const PUBLIC_REQUEST_BYTES: usize = 64 << 10;
/// A gRPC message starts with one byte of flags and four of length.
const GRPC_PREFIX: usize = 5;

pub struct Gate {
    api: Arc<Api>,
    spent: AtomicUsize,
}

/// One request's part of the budget, given back when it has been answered.
struct Charge {
    gate: Arc<Gate>,
    bytes: AtomicUsize,
}

struct Metered {
    body: Body,
    charge: Arc<Charge>,
    is_grpc: bool,
    received: usize,
}

impl Gate {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, spent: AtomicUsize::new(0) }
    }

    async fn pass(
        self: Arc<Self>,
        request: Request,
        next: Next,
        is_grpc: bool,
    ) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        let charge = Arc::new(Charge { gate: self, bytes: AtomicUsize::new(0) });
        charge.add(OVERHEAD_BYTES)?;
        parts.extensions.insert(charge.gate.api.auth.identify(&parts.headers).await?);
        check_size(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;

        let body = Body::new(Metered { body, charge: charge.clone(), is_grpc, received: 0 });
        Ok(next.run(Request::from_parts(parts, body)).await)
    }
}

pub async fn grpc(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    if request.uri().path().starts_with("/grpc.") {
        let limited = |body| Body::new(http_body_util::Limited::new(body, PUBLIC_REQUEST_BYTES));
        return next.run(request.map(limited)).await;
    }
    gate.pass(request, next, true).await.unwrap_or_else(|error| Status::from(error).into_http())
}

pub async fn http(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    gate.pass(request, next, false).await.into_response()
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes <= REQUEST_BYTES {
        return Ok(());
    }
    Err(Invalid::new(
        "request",
        format!("is larger than the {REQUEST_BYTES} bytes (16 MiB) that are allowed"),
    )
    .into())
}

impl Charge {
    fn add(&self, bytes: usize) -> Result<()> {
        self.bytes.fetch_add(bytes, Relaxed);
        if self.gate.spent.fetch_add(bytes, Relaxed) + bytes > BUDGET_BYTES {
            self.gate.api.metrics.overloads.inc();
            return Err(Error::exhausted(
                "the server has too many requests under way; try again shortly",
            ));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.gate.spent.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

impl Metered {
    fn receive(&mut self, data: &[u8]) -> Result<()> {
        if let (true, 0, Some([_, length @ ..])) =
            (self.is_grpc, self.received, data.first_chunk::<GRPC_PREFIX>())
        {
            check_size(u32::from_be_bytes(*length) as usize)?;
        }
        self.received += data.len();
        check_size(self.received.saturating_sub(if self.is_grpc { GRPC_PREFIX } else { 0 }))?;
        self.charge.add(data.len())
    }
}

impl HttpBody for Metered {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
        match frame.as_ref().and_then(Frame::data_ref).map(|data| self.receive(data)) {
            // tonic finds a Status among the causes of a body's error, and answers with it.
            Some(Err(error)) if self.is_grpc => Poll::Ready(Some(Err(Status::from(error).into()))),
            Some(Err(error)) => Poll::Ready(Some(Err(error.into()))),
            _ => Poll::Ready(frame.map(Ok)),
        }
    }
}
