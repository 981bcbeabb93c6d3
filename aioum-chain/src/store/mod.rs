//! The one place where an SQLite file is opened.

mod link;
mod shared;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

pub use self::{
    link::{Suspended, suspend},
    shared::Store,
};
use crate::{create_private_dir, sync_dir};

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const SMALLEST_PAGE: u64 = 512;

/// What a kind of store holds, and how its files are recognised.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What errors call it, such as `node ledger`.
    pub name: &'static str,
    /// Four ASCII letters that no other kind of store has, kept as SQLite's `application_id`.
    pub id: [u8; 4],
    /// Raised with every change to the schema, from 1. A file with another version is refused.
    pub version: u32,
    /// The statements that create the tables.
    pub schema: &'static str,
}

/// Why a store cannot be used. The file is left as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum StoreError {
    #[error(
        "{path} is damaged ({reason}); restore it from a backup, or move it away to start anew"
    )]
    Damaged { path: PathBuf, reason: String },
    #[error("{path} is not an AIOUM {name}; choose another path")]
    Foreign { path: PathBuf, name: &'static str },
    #[error("{path} has format {found}, and this release reads format {supported}")]
    Version { path: PathBuf, found: u32, supported: u32 },
    #[error("cannot write {path}, because the disk is full")]
    Full { path: PathBuf },
    #[error("cannot use {path}: {reason}")]
    Failed { path: PathBuf, reason: String },
}

impl StoreError {
    /// Names the cause of an SQLite error in the file at `path`.
    pub fn new(path: &Path, error: rusqlite::Error) -> Self {
        use rusqlite::Error::{
            FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType,
        };
        let (path, reason) = (path.to_owned(), error.to_string());
        match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::DiskFull), _) => Self::Full { path },
            (Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase), _)
            | (
                _,
                FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..),
            ) => Self::Damaged { path, reason },
            _ => Self::Failed { path, reason },
        }
    }

    /// The same for an error of the file system.
    pub fn io(path: &Path, error: io::Error) -> Self {
        let path = path.to_owned();
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full { path },
            _ => Self::Failed { path, reason: error.to_string() },
        }
    }

    fn damaged(path: &Path, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.into() }
    }
}

/// Opens a store, creating it and its folder for their owner alone if they are missing.
///
/// It is in WAL mode, with foreign keys on, and a commit is on disk when it returns. Several
/// processes may create and use one file at once. This blocks.
pub fn open(path: &Path, format: &Format) -> Result<Connection, StoreError> {
    // SQLite would read a relative path that starts with `file:` as a URI.
    let path = &std::path::absolute(path).map_err(|error| StoreError::io(path, error))?;
    // Looked for first: a store that another process is creating gets its log after its file.
    let has_log = beside(path, "-wal").exists();
    match fs::metadata(path) {
        // A store is created whole, so this was cut short, and SQLite would take it for a new one.
        Ok(file) if file.is_file() && file.len() < SMALLEST_PAGE => {
            return Err(StoreError::damaged(path, format!("it has only {} bytes", file.len())));
        }
        Ok(_) => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(StoreError::io(path, error));
        }
        Err(_) if has_log => return Err(StoreError::damaged(path, "only its -wal file is left")),
        Err(_) => create(path, format)?,
    }
    let sql = |error| StoreError::new(path, error);
    let connection = connect(path).map_err(sql)?;
    // Closing a file that we refuse must not fold its log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(sql)?;
    check(&connection, path, format)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map_err(sql)?;
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        PRAGMA foreign_keys = ON;";
    connection.execute_batch(settings).map_err(sql)?;
    #[cfg(unix)]
    make_private(path).map_err(|error| StoreError::io(path, error))?;
    Ok(connection)
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// Builds the store under another name and moves it in, so that nobody sees half of one.
fn create(path: &Path, format: &Format) -> Result<(), StoreError> {
    let (io, sql) = (|error| StoreError::io(path, error), |error| StoreError::new(path, error));
    let folder = path.parent().unwrap_or(path);
    create_private_dir(folder).map_err(io)?;
    let draft = tempfile::NamedTempFile::new_in(folder).map_err(io)?.into_temp_path();
    let Format { id, version, schema, .. } = format;
    let connection = connect(&draft).map_err(sql)?;
    let statements = format!(
        "PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA application_id = {};
        PRAGMA user_version = {version}; {schema}; COMMIT; PRAGMA journal_mode = WAL;",
        i32::from_be_bytes(*id)
    );
    connection.execute_batch(&statements).map_err(sql)?;
    connection.close().map_err(|(_, error)| sql(error))?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(io(lost.error)),
        _ => sync_dir(folder).map_err(io),
    }
}

fn check(connection: &Connection, path: &Path, format: &Format) -> Result<(), StoreError> {
    let sql = |error| StoreError::new(path, error);
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    if number("application_id").map_err(sql)?.to_be_bytes() != format.id {
        return Err(StoreError::Foreign { path: path.to_owned(), name: format.name });
    }
    let found = number("user_version").map_err(sql)?.cast_unsigned();
    if found != format.version {
        return Err(StoreError::Version {
            path: path.to_owned(),
            found,
            supported: format.version,
        });
    }
    let verdict = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    match verdict.map_err(sql)? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(StoreError::damaged(path, verdict.replace('\n', " "))),
    }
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
