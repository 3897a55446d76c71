//! How the two programs find each other on one machine. Not part of the library's interface.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// The file in the data folder that holds a [`LocalServer`].
pub const RECORD: &str = "server.json";

/// What a server on the private Postgres leaves in its data folder.
#[derive(Serialize, Deserialize)]
pub struct LocalServer {
    pub address: String,
    pub token: String,
    pub database_url: String,
}

impl LocalServer {
    pub fn read(data_dir: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(data_dir.join(RECORD))?)?)
    }
}

/// The data folder when none is named.
pub fn default_data_dir() -> PathBuf {
    // Root runs Postgres as another user, who cannot enter root's home.
    let personal = dirs::data_dir().filter(|_| !nix::unistd::geteuid().is_root());
    personal.unwrap_or_else(|| "/var/lib".into()).join("hooklane")
}
