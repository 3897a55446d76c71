//! Finds the Postgres programs on this machine.

use std::{
    cmp::Reverse,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};

const OLDEST_VERSION: u32 = 14;
/// Where Debian, the PostgreSQL project's RPMs and Homebrew keep a folder for each version.
const PARENTS: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/home/linuxbrew/.linuxbrew/opt", "postgresql"),
];

pub fn path_folders() -> impl Iterator<Item = PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>().into_iter()
}

/// The folder with `initdb` and `postgres`. An existing cluster needs its own major version.
pub fn find(named: Option<&Path>, cluster_version: Option<u32>) -> Result<PathBuf> {
    let mut versioned: Vec<PathBuf> = PARENTS.into_iter().flat_map(versioned_folders).collect();
    versioned.sort_by_key(|folder| Reverse(folder.clone()));
    let candidates = match named {
        Some(folder) => vec![std::path::absolute(folder)?],
        None => path_folders().chain(versioned).collect(),
    };
    let fits =
        |version| cluster_version.map_or(version >= OLDEST_VERSION, |needed| version == needed);
    if let Some(folder) = candidates.into_iter().find(|folder| version(folder).is_some_and(fits)) {
        return Ok(folder);
    }

    let wanted = match cluster_version {
        Some(version) => format!("Postgres {version}, which the data folder was made with,"),
        None => format!("Postgres {OLDEST_VERSION} or later"),
    };
    match named {
        Some(folder) => bail!("{wanted} is not in --postgres-bin {}", folder.display()),
        None => {
            bail!(
                "{wanted} is not installed. Run `{}`, or give --database-url",
                install_command(cluster_version)
            )
        }
    }
}

fn versioned_folders(
    (parent, prefix): (&str, &'static str),
) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(move |it| it.file_name().to_string_lossy().starts_with(prefix))
        .map(|it| it.path().join("bin"))
}

/// The major version, from a line like `postgres (PostgreSQL) 15.4`.
fn version(folder: &Path) -> Option<u32> {
    let output = Command::new(folder.join("postgres")).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok().filter(|_| folder.join("initdb").is_file())?;
    text.split(|it: char| !it.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn install_command(version: Option<u32>) -> String {
    let has = |program| {
        path_folders().chain(["/usr/bin".into()]).any(|folder| folder.join(program).is_file())
    };
    let numbered = |mark| version.map(|version| format!("{mark}{version}")).unwrap_or_default();
    if has("apt-get") {
        format!("sudo apt-get install postgresql{}", numbered("-"))
    } else if has("dnf") {
        format!("sudo dnf install postgresql{}-server", numbered(""))
    } else {
        format!("brew install postgresql@{}", version.unwrap_or(17))
    }
}
