//! Opens connections: TCP, then a proxy's tunnel if there is one, then TLS.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderValue, Uri, uri::Scheme};
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::{
    legacy::connect::{
        HttpConnector,
        dns::{GaiResolver, Name},
        proxy::Tunnel,
    },
    proxy::matcher::Matcher,
};
use rustls::{ClientConfig, pki_types::CertificateDer};
use rustls_platform_verifier::Verifier;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};
use url::Url;

use super::{Failure, FailureKind};

/// Keeps a firewall from forgetting a connection that waits long for its answer.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) trait Stream: Read + Write + Send + Unpin {}
impl<T: Read + Write + Send + Unpin> Stream for T {}

type Dial = BoxCloneSyncService<Uri, Box<dyn Stream>, BoxError>;

/// How a [`HttpClient`](super::HttpClient) reaches receivers. It trusts the system's certificate
/// authorities and those given, and ignores `HTTP_PROXY`.
pub struct Connector {
    dial: Dial,
    pub(super) proxy: Option<Proxy>,
}

pub(super) struct Proxy {
    pub authorization: Option<HeaderValue>,
}

impl Connector {
    /// Dials the addresses that `resolver` gives. It is not asked about an IP literal.
    pub fn direct<R>(
        resolver: R,
        authorities: Vec<CertificateDer<'static>>,
    ) -> Result<Self, Failure>
    where
        R: Service<Name> + Clone + Send + Sync + 'static,
        R::Response: Iterator<Item = SocketAddr>,
        R::Error: Into<BoxError>,
        R::Future: Send,
    {
        let dial = HttpsConnector::from((tcp(resolver), tls(authorities)?));
        Ok(Self { dial: Dial::new(dial.map_response(boxed)), proxy: None })
    }

    /// Sends everything through the HTTP proxy at `url`, with `CONNECT` for https.
    pub fn proxied(url: &str, authorities: Vec<CertificateDer<'static>>) -> Result<Self, Failure> {
        // The matcher would end a password at its first `@`, so `Url` encodes it first.
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let matcher = url.map(|url| Matcher::builder().all(url.as_str()).build_lossy());
        let proxy = matcher.and_then(|it| it.intercept(&Uri::from_static("http://any")));
        let proxy = proxy.ok_or_else(|| {
            Failure::new(FailureKind::Other, "the proxy is no http:// or https:// URL")
        })?;
        let (address, authorization) = (proxy.uri().clone(), proxy.basic_auth().cloned());

        let tls = tls(authorities)?;
        let to_proxy = HttpsConnector::from((tcp(GaiResolver::new()), tls.clone()));
        let tunnel = Tunnel::new(address.clone(), to_proxy.clone());
        let tunnel = authorization.iter().cloned().fold(tunnel, Tunnel::with_auth);
        let tunnel = HttpsConnector::from((tunnel, tls));
        let dial = tower::service_fn(move |origin: Uri| {
            let (tunnel, to_proxy, address) = (tunnel.clone(), to_proxy.clone(), address.clone());
            async move {
                match origin.scheme() == Some(&Scheme::HTTPS) {
                    true => tunnel.oneshot(origin).await.map(boxed),
                    false => to_proxy.oneshot(address).await.map(boxed),
                }
            }
        });
        Ok(Self { dial: Dial::new(dial), proxy: Some(Proxy { authorization }) })
    }

    pub(super) async fn dial(&self, origin: Uri) -> Result<Box<dyn Stream>, Failure> {
        self.dial.clone().oneshot(origin).await.map_err(|error| Failure::of(&*error))
    }
}

fn boxed(stream: impl Stream + 'static) -> Box<dyn Stream> {
    Box::new(stream)
}

fn tcp<R>(resolver: R) -> HttpConnector<R> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp
}

fn tls(authorities: Vec<CertificateDer<'static>>) -> Result<Arc<ClientConfig>, Failure> {
    let build = || {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Verifier::new_with_extra_roots(authorities, provider.clone())?;
        // rustls calls any verifier but its own dangerous. This one is the platform's.
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config))
    };
    build().map_err(|error: rustls::Error| Failure::new(FailureKind::Other, &error.to_string()))
}
