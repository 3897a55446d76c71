//! What a server needs to run with no database given: a data folder and a Postgres in it.

mod data_dir;
mod installation;
mod postgres;

pub use self::{data_dir::DataDir, postgres::Postgres};

/// Text as one word for a POSIX shell.
pub fn shell_quoted(text: &str) -> String {
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:".contains(&byte)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// How to call `hooklane`: by its name if that works, or else by its path beside this program.
pub fn client_program() -> String {
    let on_path = installation::path_folders().any(|folder| folder.join("hooklane").is_file());
    let beside = std::env::current_exe().map(|program| program.with_file_name("hooklane"));
    beside
        .ok()
        .filter(|path| !on_path && path.is_file())
        .map_or("hooklane".into(), |it| it.display().to_string())
}
