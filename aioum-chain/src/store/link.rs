//! A store's connection, which is closed before a fork and opened again after it.
//!
//! SQLite keeps one table of file locks for each process. A child would inherit that table without
//! the locks, and then even its own new connections could lose writes or be busy for ever.

use std::{
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use rusqlite::Connection;

use super::{Format, StoreError, open};

/// Read-locked while SQLite runs. It is always taken first.
static IN_SQLITE: RwLock<()> = RwLock::new(());
static SLOTS: Mutex<Vec<Arc<Slot>>> = Mutex::new(Vec::new());

/// While this lives, no [`Store`](super::Store) has a file open, so the process may fork.
#[derive(Debug)]
#[must_use]
pub struct Suspended {
    _exclusive: RwLockWriteGuard<'static, ()>,
}

/// Waits for the jobs that are running, and closes every store. Each opens again at its next job.
pub fn suspend() -> Suspended {
    let _exclusive = IN_SQLITE.write().unwrap_or_else(PoisonError::into_inner);
    lock(&SLOTS).iter().for_each(|slot| *lock(&slot.open) = None);
    Suspended { _exclusive }
}

#[derive(Debug)]
struct Slot {
    path: Box<Path>,
    open: Mutex<Option<Open>>,
    /// Shared by this process's links to the path, and held only by work that never waits.
    turn: Arc<Mutex<()>>,
}

#[derive(Debug)]
pub(super) struct Open {
    pub connection: Connection,
    /// Whether a commit waits for the disk.
    pub synced: bool,
}

#[derive(Debug)]
pub(super) struct Link {
    format: Format,
    slot: Arc<Slot>,
}

impl Link {
    pub fn new(path: Box<Path>, format: Format) -> Self {
        let (_shared, mut slots) = (enter(), lock(&SLOTS));
        let sibling = slots.iter().find(|slot| slot.path == path);
        let turn = sibling.map(|slot| slot.turn.clone()).unwrap_or_default();
        let slot = Arc::new(Slot { path, open: Mutex::default(), turn });
        slots.push(slot.clone());
        Self { format, slot }
    }

    pub fn path(&self) -> &Path {
        &self.slot.path
    }

    /// Blocks until the connection is free and open.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&mut Open) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let (_shared, mut slot) = (enter(), lock(&self.slot.open));
        let open = match &mut *slot {
            Some(open) => open,
            closed => {
                closed.insert(Open { connection: open(self.path(), &self.format)?, synced: true })
            }
        };
        work(open).map_err(|error| StoreError::new(self.path(), error))
    }

    /// Runs `work`, which must not wait, only if the connection is free and open now.
    ///
    /// Threads take turns at this. Those that met in SQLite instead would sleep for milliseconds.
    pub fn try_with<T>(&self, work: impl FnOnce(&mut Open) -> Option<T>) -> Option<T> {
        let _shared = IN_SQLITE.try_read().ok()?;
        let _turn = lock(&self.slot.turn);
        work(self.slot.open.try_lock().ok()?.as_mut()?)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _shared = enter();
        lock(&SLOTS).retain(|slot| !Arc::ptr_eq(slot, &self.slot));
        *lock(&self.slot.open) = None;
    }
}

fn enter() -> RwLockReadGuard<'static, ()> {
    IN_SQLITE.read().unwrap_or_else(PoisonError::into_inner)
}

/// A job that panicked was rolled back, so its connection is sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
