//! From a server's address to the settings of its connection.

use std::{net::IpAddr, time::Duration};

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Uri};

/// By default, a gRPC server or proxy hangs up on a client that pings more often than every five minutes.
const PING_INTERVAL: Duration = Duration::from_mins(6);
/// TCP's own probes are held against nobody.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// Settings for [`Client::connect_lazy`](super::Client::connect_lazy).
#[derive(Debug, Clone, Default)]
pub struct ConnectOptions {
    /// Certificates in PEM to trust for an `https` server, in place of the system's.
    pub ca_pem: Option<Vec<u8>>,
}

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The token cannot go in a header.
    #[error("the token holds characters that no token has")]
    Token,
    /// The address has a scheme other than `http` and `https`.
    #[error("the server's address must start with http:// or https://, not {0}://")]
    Scheme(String),
    /// The address is malformed, or the server cannot be reached.
    #[error("cannot connect to {server}")]
    Transport {
        /// The address as it was given.
        server: String,
        /// The cause.
        source: tonic::transport::Error,
    },
}

pub fn endpoint(server: &str, options: &ConnectOptions) -> Result<Endpoint, ConnectError> {
    let (scheme, rest) = server.trim().split_once("://").unwrap_or_else(|| bare(server.trim()));
    let tls = match (&*scheme.to_ascii_lowercase(), &options.ca_pem) {
        ("http", _) => None,
        ("https", Some(pem)) => {
            Some(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
        }
        ("https", None) => Some(ClientTlsConfig::new().with_native_roots()),
        // tonic would dial it without TLS, and send the token in the clear.
        _ => return Err(ConnectError::Scheme(scheme.into())),
    };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{rest}"))
        .map_err(unreachable(server))?
        .connect_timeout(Duration::from_secs(5))
        .tcp_keepalive(Some(PROBE_INTERVAL))
        .tcp_keepalive_interval(Some(PROBE_INTERVAL))
        .tcp_keepalive_retries(Some(3))
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(Duration::from_secs(10));
    tls.into_iter().try_fold(endpoint, Endpoint::tls_config).map_err(unreachable(server))
}

/// The token must not cross a network in the clear unless the user says so.
fn bare(address: &str) -> (&str, &str) {
    (if is_loopback(address) { "http" } else { "https" }, address)
}

/// Whether a `HOST:PORT` is on this machine.
#[doc(hidden)]
pub fn is_loopback(address: &str) -> bool {
    let uri = format!("http://{address}").parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        || host.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

pub fn unreachable(server: &str) -> impl FnOnce(tonic::transport::Error) -> ConnectError {
    move |source| ConnectError::Transport { server: server.into(), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_address_is_https_unless_it_is_loopback() {
        for local in ["localhost:7420", "LOCALHOST:1/", "a.localhost:1", "127.9.0.1:1", "[::1]:1"] {
            assert_eq!(bare(local).0, "http", "{local}");
        }
        for remote in ["hooks:7420", "localhost.example.com:1", "localhost:1@a.example:2", ""] {
            assert_eq!(bare(remote).0, "https", "{remote}");
        }
    }
}
