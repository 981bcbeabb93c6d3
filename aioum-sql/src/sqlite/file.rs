//! Creating, checking and migrating a store's file.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use aioum_io::{create_private_dir, sync_dir};
use rusqlite::config::DbConfig;

use super::Connection;
use crate::{Column, Error, Format, Result, Step, connection::Access};

const SMALLEST_PAGE: u64 = 512;

/// Opens a store, creating it and its folder for their owner alone if they are missing.
///
/// It is in WAL mode, with foreign keys on, and a commit is on disk when it returns.
pub(crate) fn open(path: &Path, format: &Format) -> Result<Connection> {
    let path = &std::path::absolute(path).map_err(|error| Error::io(path, error))?;
    // Looked for first: a store that another process is creating gets its log after its file.
    let has_log = beside(path, "-wal").exists();
    match fs::metadata(path) {
        // A store is created whole, so this was cut short, and SQLite would take it for a new one.
        Ok(file) if file.is_file() && file.len() < SMALLEST_PAGE => {
            return Err(Error::damaged_file(path, format!("it has only {} bytes", file.len())));
        }
        Ok(_) => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(Error::io(path, error));
        }
        Err(_) if has_log => return Err(Error::damaged_file(path, "only its -wal file is left")),
        Err(_) => create(path, format)?,
    }
    let file = Connection::connect(path, Access::Write)?;
    // Closing a file that we refuse must not fold its log into it.
    keep_log_on_close(&file, true)?;
    if pragma::<i64>(&file, "application_id")? != i64::from(format.number()) {
        return Err(Error::Foreign { store: path.display().to_string(), name: format.name });
    }
    let is_current = lacking_steps(&file, format)?.is_empty();
    let verdict: String = pragma(&file, "quick_check(1)")?;
    if verdict != "ok" {
        return Err(Error::damaged_file(path, verdict.replace('\n', " ")));
    }
    keep_log_on_close(&file, false)?;
    file.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    #[cfg(unix)]
    make_private(path).map_err(|error| Error::io(path, error))?;
    if !is_current {
        file.script("PRAGMA foreign_keys = OFF; BEGIN IMMEDIATE")?;
        // Read again under the lock, since another process may have migrated it meanwhile.
        commit_steps(&file, lacking_steps(&file, format)?, format)?;
    }
    file.script("PRAGMA foreign_keys = ON").map(|()| file)
}

/// Builds the store under another name and moves it in, so that nobody sees half of one.
fn create(path: &Path, format: &Format) -> Result<()> {
    let io = |error| Error::io(path, error);
    let folder = path.parent().unwrap_or(path);
    create_private_dir(folder).map_err(io)?;
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(io)?.into_temp_path();
    // Errors name the store, and not its draft.
    let file = Connection { path: path.to_owned(), ..Connection::connect(&draft, Access::Write)? };
    file.script(&format!(
        "PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = OFF; BEGIN; PRAGMA application_id = {}",
        format.number()
    ))?;
    commit_steps(&file, format.steps, format)?;
    file.script("PRAGMA journal_mode = WAL")?;
    drop(file);
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(io(lost.error)),
        _ => sync_dir(folder).map_err(io),
    }
}

fn lacking_steps(file: &Connection, format: &Format) -> Result<&'static [Step]> {
    format.steps_after(pragma(file, "user_version")?, &file.path.display())
}

/// Ends the open transaction. After an error, dropping the connection undoes it.
fn commit_steps(file: &Connection, steps: &[Step], format: &Format) -> Result<()> {
    steps.iter().try_for_each(|step| file.script(step.sqlite))?;
    file.script(&format!("PRAGMA user_version = {}; COMMIT", format.version()))
}

fn pragma<T: for<'a> Column<'a>>(file: &Connection, name: &str) -> Result<T> {
    let value = file.query(&format!("PRAGMA {name}"), &[], &mut |row| row.get(0))?.pop();
    value.ok_or_else(|| Error::damaged_file(&file.path, format!("it has no {name}")))
}

fn keep_log_on_close(file: &Connection, keep: bool) -> Result<()> {
    let setting = file.inner.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
    setting.map(drop).map_err(|error| file.failed(error))
}

/// A store that was copied or restored may have become readable by others.
#[cfg(unix)]
fn make_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    for file in ["", "-wal", "-shm"].map(|suffix| beside(path, suffix)) {
        if fs::metadata(&file).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
        }
    }
    Ok(())
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
