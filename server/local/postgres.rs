//! The private Postgres: durable, on a Unix socket only, and started again if it dies.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, User, geteuid},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tempfile::TempDir;
use tokio::{
    net::UnixStream,
    process::{Child, Command},
    task::JoinHandle,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::installation;

const SOCKET: &str = ".s.PGSQL.5432";
/// A socket's whole path must fit in about a hundred bytes.
const LONGEST_SOCKET_FOLDER: usize = 85;
const POLL: Duration = Duration::from_millis(20);
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub struct Postgres {
    url: String,
    stop: CancellationToken,
    supervisor: JoinHandle<()>,
}

struct Cluster {
    bin: PathBuf,
    data: PathBuf,
    log: PathBuf,
    /// Holds the socket if the cluster's own path is too long for that.
    socket_folder: Option<TempDir>,
    /// The user and group to run as. Postgres refuses to run as root.
    user: Option<(u32, u32)>,
}

impl Postgres {
    pub async fn start(folder: &Path, bin: Option<&Path>) -> Result<Self> {
        let cluster = Cluster::prepare(folder, bin).await?;
        cluster.stop_orphan().await?;
        cluster.keep_log();
        let child = cluster.launch().await?;
        let socket =
            percent_encode(cluster.socket_folder().as_os_str().as_encoded_bytes(), IN_PATH);
        let url =
            format!("postgres://hooklane@localhost:5432/postgres?host={socket}&sslmode=disable");
        let stop = CancellationToken::new();
        Ok(Self { url, supervisor: tokio::spawn(cluster.supervise(child, stop.clone())), stop })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn stop(self) {
        self.stop.cancel();
        let _ = self.supervisor.await;
    }
}

impl Cluster {
    async fn prepare(folder: &Path, bin: Option<&Path>) -> Result<Self> {
        let data = folder.join("postgres");
        let version =
            fs::read_to_string(data.join("PG_VERSION")).ok().and_then(|it| it.trim().parse().ok());
        let mut cluster = Self {
            bin: installation::find(bin, version)?,
            user: geteuid().is_root().then(|| unprivileged_user(&data)).transpose()?,
            log: folder.join("postgres.log"),
            socket_folder: None,
            data,
        };
        if cluster.data.as_os_str().len() > LONGEST_SOCKET_FOLDER {
            let socket_folder = TempDir::with_prefix_in("hooklane-", "/tmp")?;
            cluster.hand_over(socket_folder.path())?;
            cluster.socket_folder = Some(socket_folder);
        }
        if version.is_none() {
            cluster.initialize().await?;
        }
        Ok(cluster)
    }

    /// Under another name first, so that a start that is cut short leaves no half of a cluster.
    async fn initialize(&self) -> Result<()> {
        if self.user.is_some()
            && let Some(closed) = self
                .data
                .ancestors()
                .skip(1)
                .find(|it| it.metadata().is_ok_and(|it| it.mode() & 1 == 0))
        {
            bail!(
                "under root, Postgres runs as another user, who cannot enter {}; give a --data-dir outside it",
                closed.display()
            );
        }
        let new = self.data.with_extension("new");
        let _ = fs::remove_dir_all(&new);
        fs::create_dir(&new)?;
        self.hand_over(&new)?;
        // Only the socket's folder, mode 0700, decides who may connect.
        let options = [
            "--username=hooklane",
            "--auth-local=trust",
            "--auth-host=reject",
            "--encoding=UTF8",
            "--locale=C",
        ];
        let output = self
            .command("initdb")
            .args(options)
            .arg(&new)
            .output()
            .await
            .context("cannot run initdb")?;
        ensure!(
            output.status.success(),
            "initdb failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(fs::rename(&new, &self.data)?)
    }

    /// Ends the Postgres of a server that was killed. Its socket proves that the pid is still its.
    async fn stop_orphan(&self) -> Result<()> {
        let lines = self.pid_file();
        let (Some(pid), Some(folder)) =
            (lines.first().and_then(|pid| pid.parse().ok()), lines.get(4))
        else {
            return Ok(());
        };
        if UnixStream::connect(Path::new(folder).join(SOCKET)).await.is_ok() {
            kill(Pid::from_raw(pid), Signal::SIGINT)
                .context("cannot stop the Postgres that was left running")?;
            let stopped = async {
                while !self.pid_file().is_empty() {
                    sleep(POLL).await;
                }
            };
            tokio::time::timeout(Duration::from_mins(1), stopped)
                .await
                .context("the Postgres that was left running does not stop")?;
        }
        Ok(())
    }

    /// After a crash, the old processes may take a moment to go, and Postgres refuses until then.
    async fn launch(&self) -> Result<Child> {
        for _ in 0..if self.pid_file().is_empty() { 0 } else { 20 } {
            match self.launch_once().await {
                Ok(child) => return Ok(child),
                Err(_) => sleep(10 * POLL).await,
            }
        }
        self.launch_once().await
    }

    async fn launch_once(&self) -> Result<Child> {
        let log = File::create(&self.log)?;
        log.set_permissions(Permissions::from_mode(0o600))?;
        let sockets = format!(
            "--unix_socket_directories=\"{}\"",
            self.socket_folder().display().to_string().replace('"', "\"\"")
        );
        let mut command = self.command("postgres");
        command.arg("-D").arg(&self.data).args([
            "--listen_addresses=",
            "--port=5432",
            "--fsync=on",
            // The role has the schema's name, so by default an application's tables would land among ours.
            "--search_path=public,hooklane",
            &sockets,
        ]);
        // In a group of its own, Ctrl-C leaves it running until the last outcomes are recorded.
        command.process_group(0).stdout(Stdio::null()).stderr(log);
        let mut child = command.spawn().context("cannot run postgres")?;

        let pid = child.id().map(|pid| pid.to_string());
        while child.try_wait()?.is_none() {
            let lines = self.pid_file();
            if lines.first() == pid.as_ref()
                && lines.get(7).is_some_and(|status| status.trim() == "ready")
            {
                return Ok(child);
            }
            sleep(POLL).await;
        }
        bail!(
            "the private Postgres did not start: {}",
            fs::read_to_string(&self.log).unwrap_or_default().trim()
        )
    }

    async fn supervise(self, mut child: Child, stop: CancellationToken) {
        let mut was_up = true;
        while stop.run_until_cancelled(child.wait()).await.is_some() {
            if std::mem::take(&mut was_up) {
                self.keep_log();
            }
            tracing::error!("the private Postgres has stopped; starting it again");
            sleep(25 * POLL).await;
            match self.launch().await {
                Ok(restarted) => (child, was_up) = (restarted, true),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
        if let Some(pid) = child.id() {
            let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGINT);
            let _ = child.wait().await;
        }
    }

    /// It says why Postgres stopped, and the next start would overwrite it.
    fn keep_log(&self) {
        let _ = fs::rename(&self.log, self.log.with_extension("log.old"));
    }

    fn socket_folder(&self) -> &Path {
        self.socket_folder.as_ref().map_or(&self.data, |folder| folder.path())
    }

    /// The lines of `postmaster.pid`: the pid is the first, the socket's folder the fifth, and the
    /// status the eighth.
    fn pid_file(&self) -> Vec<String> {
        fs::read_to_string(self.data.join("postmaster.pid"))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        // The server's environment can hold its key and token, and `PG*` settings meant for others.
        command.env_clear().envs(
            std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"),
        );
        command.env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command
    }

    fn hand_over(&self, folder: &Path) -> Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        Ok(std::os::unix::fs::chown(folder, self.user.map(|it| it.0), self.user.map(|it| it.1))?)
    }
}

/// The cluster's owner, or for a new one `postgres` or else `nobody`.
fn unprivileged_user(data: &Path) -> Result<(u32, u32)> {
    if let Ok(cluster) = data.metadata() {
        return Ok((cluster.uid(), cluster.gid()));
    }
    let user =
        ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    let user = user.context(
        "under root, Postgres needs the user `postgres` or `nobody`, and neither exists",
    )?;
    Ok((user.uid.as_raw(), user.gid.as_raw()))
}
