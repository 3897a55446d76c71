//! The data folder. One server holds it at a time.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use hooklane::local::{LocalServer, RECORD};
use tempfile::{NamedTempFile, TempDir};

pub struct DataDir {
    path: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self> {
        let create = || {
            fs::DirBuilder::new().recursive(true).mode(0o711).create(path)?;
            io::Result::Ok((path.canonicalize()?, File::create(path.join("lock"))?))
        };
        let (path, lock) = create().with_context(|| {
            format!("cannot use the data folder {}; --data-dir names another", path.display())
        })?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another hooklane-server is using {}", path.display())
            }
            result => result.context("cannot lock the data folder")?,
        }
        // Under root, Postgres runs as another user, who must get through to its own folder.
        if nix::unistd::geteuid().is_root() {
            fs::set_permissions(
                &path,
                Permissions::from_mode(path.metadata()?.permissions().mode() | 0o011),
            )?;
        }
        let folder = Self { path, _lock: lock, _temporary: None };
        folder.withdraw();
        Ok(folder)
    }

    pub fn temporary() -> Result<Self> {
        let temporary =
            TempDir::with_prefix("hooklane-").context("cannot make a temporary folder")?;
        let mut folder = Self::open(temporary.path())?;
        folder._temporary = Some(temporary);
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The secret in the named file, which is made on first use.
    pub fn keep(
        &self,
        name: &str,
        make: fn() -> Result<String, getrandom::Error>,
    ) -> Result<String> {
        let path = self.path.join(name);
        if !path.exists() {
            self.write(name, format!("{}\n", make()?).as_bytes())?;
        }
        Ok(fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?
            .trim()
            .into())
    }

    /// Lets `hooklane` find this server, until it stops.
    pub fn announce(&self, server: &LocalServer) -> Result<()> {
        self.write(RECORD, &serde_json::to_vec(server)?)
    }

    fn withdraw(&self) {
        let _ = fs::remove_file(self.path.join(RECORD));
    }

    /// Whole or not at all, durably, and with mode 0600.
    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let write = || {
            let mut file = NamedTempFile::new_in(&self.path)?;
            file.write_all(content)?;
            file.as_file().sync_all()?;
            file.persist(self.path.join(name))?;
            File::open(&self.path)?.sync_all()
        };
        write().with_context(|| format!("cannot write {name} in {}", self.path.display()))
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        self.withdraw();
    }
}
