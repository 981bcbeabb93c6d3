//! An SQLite file in a process that is not ours, and that may fork.
//!
//! SQLite keeps one table of file locks for each process. A child would inherit that table without
//! the locks, and then even its own new connections could lose writes or be busy for ever. So each
//! connection is closed before a fork, and opened again after it.

use std::{
    path::{self, Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    time::Duration,
};

use aioum_io::unblock;

use crate::{
    Connection, Error, Format, Result, Transaction,
    connection::{Access, Driver},
    sqlite::{self, BUSY_TIMEOUT},
};

/// Read-locked while SQLite runs. It is always taken first.
static IN_SQLITE: RwLock<()> = RwLock::new(());
static FILES: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());

/// A library's store: one connection to a file, which runs one job at a time.
///
/// A job that has been polled finishes even if its future is dropped.
#[derive(Clone, Debug)]
pub struct LocalDatabase(Arc<Registration>);

/// While this lives, no [`LocalDatabase`] has its file open, so the process may fork.
#[derive(Debug)]
#[must_use]
pub struct Suspended {
    _exclusive: RwLockWriteGuard<'static, ()>,
}

/// Keeps a file in [`FILES`].
#[derive(Debug)]
struct Registration(Arc<File>);

#[derive(Debug)]
struct File {
    path: PathBuf,
    format: Format,
    open: Mutex<Option<Open>>,
    /// Threads that write this path without waiting take turns here. If they met in SQLite instead,
    /// they would sleep for milliseconds.
    turn: Arc<Mutex<()>>,
}

/// A connection, and how it is set now.
#[derive(Debug)]
struct Open {
    connection: Connection,
    is_synced: bool,
    busy_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Read,
    Synced,
    Unsynced,
}

/// Waits for the running jobs, and closes every [`LocalDatabase`]. Each opens again at its next job.
pub fn suspend() -> Suspended {
    let _exclusive = IN_SQLITE.write().unwrap_or_else(PoisonError::into_inner);
    lock(&FILES).iter().for_each(|file| *lock(&file.open) = None);
    Suspended { _exclusive }
}

impl LocalDatabase {
    /// Opens a store as [`Connection::open`] does.
    pub async fn open(path: &Path, format: Format) -> Result<Self> {
        // It may be opened again after the working folder has changed.
        let path = path::absolute(path).map_err(|error| Error::io(path, error))?;
        unblock(move || {
            let registration = Arc::new(Registration::new(path, format));
            registration.0.run(Mode::Read, |_| Ok(())).map(|()| Self(registration))
        })
        .await
    }

    /// Runs queries against one state of the store.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Mode::Read, job).await
    }

    /// Runs `job` while no other process writes, and commits unless it fails. The commit is on disk
    /// when this returns.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Mode::Synced, job).await
    }

    /// As [`write`](Self::write), but the commit does not wait for the disk. It survives a killed
    /// process, and a power cut may undo it whole.
    ///
    /// Unless it would have to wait for a flush or another process, `job` runs on the caller's
    /// thread, so keep it short.
    pub async fn write_unsynced<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = &self.0.0;
        if let Ok(_shared) = IN_SQLITE.try_read()
            && let _turn = lock(&file.turn)
            && let Ok(mut slot) = file.open.try_lock()
            && let Some(open) = slot.take_if(|o| o.begin(Mode::Unsynced, Duration::ZERO).is_ok())
        {
            return open.finish(job, &mut slot);
        }
        self.run(Mode::Unsynced, job).await
    }

    async fn run<T: Send + 'static>(
        &self,
        mode: Mode,
        job: impl FnOnce(&Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let registration = self.0.clone();
        unblock(move || registration.0.run(mode, job)).await
    }
}

impl Registration {
    fn new(path: PathBuf, format: Format) -> Self {
        let _shared = enter();
        let mut files = lock(&FILES);
        let sibling = files.iter().find(|file| file.path == path);
        let turn = sibling.map(|file| file.turn.clone()).unwrap_or_default();
        let file = Arc::new(File { path, format, open: Mutex::default(), turn });
        files.push(file.clone());
        Self(file)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _shared = enter();
        lock(&FILES).retain(|file| !Arc::ptr_eq(file, &self.0));
        *lock(&self.0.open) = None;
    }
}

impl File {
    /// Blocks until the connection is free.
    fn run<T>(&self, mode: Mode, job: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T> {
        let _shared = enter();
        let mut slot = lock(&self.open);
        self.open.clear_poison();
        let mut open = slot.take().map_or_else(|| Open::new(&self.path, &self.format), Ok)?;
        open.begin(mode, BUSY_TIMEOUT)?;
        open.finish(job, &mut slot)
    }
}

impl Open {
    fn new(path: &Path, format: &Format) -> Result<Self> {
        let connection = Connection::new(Driver::Sqlite(sqlite::open(path, format)?));
        Ok(Self { connection, is_synced: true, busy_timeout: BUSY_TIMEOUT })
    }

    fn begin(&mut self, mode: Mode, busy_timeout: Duration) -> Result<()> {
        if busy_timeout != self.busy_timeout {
            self.connection
                .script(&format!("PRAGMA busy_timeout = {}", busy_timeout.as_millis()))?;
            self.busy_timeout = busy_timeout;
        }
        if mode == Mode::Read {
            return self.connection.begin(Access::Read);
        }
        if (mode == Mode::Synced) != self.is_synced {
            let level = if mode == Mode::Synced { "FULL" } else { "NORMAL" };
            self.connection.script(&format!("PRAGMA synchronous = {level}"))?;
            self.is_synced = mode == Mode::Synced;
        }
        self.connection.begin(Access::Write)
    }

    /// Goes back into `slot` afterwards. If `job` panics it is closed instead, which undoes the job.
    fn finish<T>(
        mut self,
        job: impl FnOnce(&Transaction<'_>) -> Result<T>,
        slot: &mut Option<Self>,
    ) -> Result<T> {
        let outcome = self.connection.finish(|transaction| job(transaction));
        *slot = self.connection.is_usable().then_some(self);
        outcome
    }
}

fn enter() -> RwLockReadGuard<'static, ()> {
    IN_SQLITE.read().unwrap_or_else(PoisonError::into_inner)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
