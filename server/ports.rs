//! The ports that a server listens on, and the URLs by which they are reached.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Result, ensure};

use crate::{config::Cli, listener::Listener};

pub struct Ports {
    pub api: Listener,
    pub public: Option<Listener>,
    pub metrics: Option<Listener>,
    /// Where customers reach the portal's port, with no slash at its end.
    pub public_url: String,
}

impl Ports {
    /// The API's port and the public one share `connections`.
    pub fn bind(cli: &Cli, connections: usize) -> Result<Self> {
        let portal = &cli.portal;
        let connections = connections / (1 + usize::from(portal.public_listen.is_some()));
        let bind = |flag: &str, address: SocketAddr, tls: Option<(&PathBuf, &PathBuf)>| {
            ensure!(
                address.ip().is_loopback() || tls.is_some() || cli.plaintext,
                "{flag} {address} is not loopback, so tokens would cross the network; give --tls-cert and --tls-key, \
                 or --plaintext if something else encrypts"
            );
            Listener::bind(address, tls.map(|(chain, key)| (&**chain, &**key)), connections)
        };
        let tls = cli.tls_cert.as_ref().zip(cli.tls_key.as_ref());
        let public_tls =
            portal.public_tls_cert.as_ref().zip(portal.public_tls_key.as_ref()).or(tls);
        let api = bind("--listen", cli.listen, tls)?;
        let public =
            portal.public_listen.map(|it| bind("--public-listen", it, public_tls)).transpose()?;
        let public = public.map(|it| it.limit_each_client(portal.public_client_connections.into()));
        let metrics = cli.metrics_listen.map(|it| Listener::bind(it, None, 16)).transpose()?;

        let public_url = match &portal.public_url {
            Some(url) => {
                ensure!(
                    url.scheme() == "https"
                        || hooklane::is_loopback(url.authority())
                        || cli.plaintext,
                    "--public-url {url} is not https, so customers' tokens would cross the network; give --plaintext to allow it"
                );
                url.as_str().trim_end_matches('/').into()
            }
            None => public.as_ref().unwrap_or(&api).local_url(),
        };
        Ok(Self { api, public, metrics, public_url })
    }
}
