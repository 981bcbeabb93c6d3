//! What can go wrong with a store.

use std::{
    io,
    path::{Path, PathBuf},
};

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a store cannot be used. It is left as it was. No message holds a database's URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("the store is not a file's path or a postgres:// URL: {0}")]
    Location(String),
    #[error("{store} is not an AIOUM {name}; choose another place for it")]
    Foreign { store: String, name: &'static str },
    #[error(
        "{store} has format {found}, and this release reads format {supported}; use the release \
         that wrote it"
    )]
    Version { store: String, found: i64, supported: i64 },
    /// A row makes no sense. From a job on SQLite, it comes back as [`Error::DamagedFile`].
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error(
        "{path} is damaged ({reason}); restore it from a backup, or move it away to start anew"
    )]
    DamagedFile { path: PathBuf, reason: String },
    #[error("cannot write {path}, because the disk is full")]
    DiskFull { path: PathBuf },
    #[error("cannot use {path}: {reason}")]
    File { path: PathBuf, reason: String },
    /// If this came from a commit, the transaction may have taken effect.
    #[error("PostgreSQL cannot be reached: {0}")]
    Unreachable(String),
    #[error("PostgreSQL refused: {message} (SQLSTATE {code})")]
    Refused { code: String, message: String },
    #[error("{0} is too large for a database's integer")]
    TooLarge(u64),
    #[error("the store has been closed")]
    Closed,
}

impl Error {
    /// For a failure of the file system at a store's file, or at one that is kept beside it.
    pub fn io(path: &Path, error: io::Error) -> Self {
        let path = path.to_owned();
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull { path },
            _ => Self::File { path, reason: error.to_string() },
        }
    }

    /// For a file whose content makes no sense.
    pub fn damaged_file(path: &Path, reason: impl ToString) -> Self {
        Self::DamagedFile { path: path.to_owned(), reason: reason.to_string() }
    }
}
