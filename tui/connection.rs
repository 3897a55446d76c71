//! Finds the server and its token.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hooklane::{
    Client, ConnectOptions,
    local::{LocalServer, default_data_dir},
};

const DEFAULT_SERVER: &str = "http://127.0.0.1:7420";
/// A batch from a file may be as large as a request can be, and cross a slow line.
const EMIT_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Args)]
pub struct ConnectionArgs {
    /// The server, such as https://hooks.example.com:7420 [default: the local one]
    #[arg(long, global = true, env = "HOOKLANE_SERVER", value_name = "URL")]
    server: Option<String>,
    /// The token [default: the local server's, and only for it]
    #[arg(long, global = true, env = "HOOKLANE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file that holds the token
    #[arg(long, global = true, env = "HOOKLANE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The certificate authority of an https server, in PEM [default: the system's]
    #[arg(long, global = true, env = "HOOKLANE_SERVER_CA", value_name = "FILE")]
    server_ca: Option<PathBuf>,
    /// The local server's data folder, if it is not the default
    #[arg(long, global = true, env = "HOOKLANE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

impl ConnectionArgs {
    pub fn address(&self) -> String {
        let local = || self.local().map(|local| local.address);
        self.server.clone().or_else(local).unwrap_or_else(|| DEFAULT_SERVER.into())
    }

    pub fn is_loopback(&self) -> bool {
        let address = self.address();
        hooklane::is_loopback(address.trim().rsplit("://").next().unwrap_or_default())
    }

    /// If not, the local server's admin token is used.
    pub fn has_token(&self) -> bool {
        self.token.is_some() || self.token_file.is_some()
    }

    pub fn connect(&self) -> Result<Client> {
        let address = self.address();
        ensure!(
            self.token.is_none() || self.token_file.is_none(),
            "both a token and a token file are given, by flag or variable; give one"
        );
        let from_file = self.token_file.as_deref().map(crate::input::read_text).transpose()?;
        let local = self.local().filter(|local| is_same_server(&local.address, &address));
        let Some(token) =
            from_file.or_else(|| self.token.clone()).or(local.map(|local| local.token))
        else {
            if self.server.is_some() {
                bail!("there is no token for {address}; give --token or HOOKLANE_TOKEN");
            }
            bail!(
                "no local server is running; start one with `hooklane-server --dev`, or name one with \
                 --server and --token"
            );
        };
        let read = |path| std::fs::read(path).context("cannot read --server-ca");
        let options = ConnectOptions { ca_pem: self.server_ca.as_ref().map(read).transpose()? };
        Ok(Client::connect_lazy(&address, &token, &options)?.with_emit_timeout(EMIT_TIMEOUT))
    }

    fn local(&self) -> Option<LocalServer> {
        LocalServer::read(&self.data_dir.clone().unwrap_or_else(default_data_dir)).ok()
    }
}

/// The local token goes to the address that the local server recorded, and to no other.
fn is_same_server(recorded: &str, given: &str) -> bool {
    let plain = |address: &str| {
        let address = address.trim().trim_start_matches("http://").trim_end_matches('/');
        address
            .strip_prefix("localhost:")
            .map_or(address.into(), |port| format!("127.0.0.1:{port}"))
    };
    plain(recorded) == plain(given)
}
