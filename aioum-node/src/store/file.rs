//! A ledger as an SQLite file, which one process has at a time.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use aioum_chain::create_private_dir;
use aioum_sql::{Connection, Location};

use super::{FORMAT, Selection, progress, rows};
use crate::Error;

const EXTENSION: &str = ".sqlite";

/// The sole right to write a ledger.
#[derive(Debug)]
pub(super) struct Claim(File);

impl Claim {
    pub fn take(ledger: &Path) -> Result<Self, Error> {
        let path = ledger.with_extension("lock");
        let failed = |source| Error::File { path: path.clone(), source };
        create_private_dir(path.parent().unwrap_or(&path)).map_err(failed)?;
        let file = File::create(&path).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(ledger.to_owned())),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        drop(self.0.unlock());
    }
}

pub(super) fn path(folder: &Path, owner: &str) -> PathBuf {
    folder.join(format!("{owner}{EXTENSION}"))
}

/// The ledgers in `folder` whose names start so.
pub(super) fn find(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    let ledgers = names.filter(|name| name.starts_with(prefix) && name.ends_with(EXTENSION));
    ledgers.map(|name| folder.join(name)).collect()
}

/// Lets a database take over from the ledger at `path`, if there is one, unless that loses money.
pub(super) fn hand_over(path: &Path) -> Result<(), Error> {
    if !path.exists() {
        return Ok(());
    }
    let _claim = Claim::take(path)?;
    let owed = Connection::open(&Location::Sqlite(path.to_owned()), &FORMAT)?.write(|db| {
        progress::set_alone(db, false)?;
        rows::select(db, &Selection::Owed)
    })?;
    if owed.is_empty() { Ok(()) } else { Err(Error::Unclaimed(path.to_owned())) }
}
