//! A pool of connections that runs transactions off the async threads.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use aioum_io::unblock;
use tokio::sync::Semaphore;

use crate::{Connection, Error, Format, Location, Result, Transaction, connection::Access};

/// The most connections that read at once, and on PostgreSQL the most that write.
const POOL_SIZE: u32 = 8;

/// A server's store. Clones share their connections, and lost ones are made again.
///
/// A job that has started finishes even if its future is dropped.
#[derive(Clone, Debug)]
pub struct Database {
    readers: Arc<Pool>,
    writers: Arc<Pool>,
}

#[derive(Debug)]
struct Pool {
    location: Location,
    format: Format,
    access: Access,
    size: u32,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

impl Database {
    /// Opens a store as [`Connection::open`] does.
    pub async fn open(location: &Location, format: Format) -> Result<Self> {
        let database = Self::reopen(location, format);
        database.write(|_| Ok(())).await?;
        Ok(database)
    }

    /// A pool for a store that a [`Connection`] has open. It connects when it is first used.
    pub fn reopen(location: &Location, format: Format) -> Self {
        let pool = |access, size| {
            let location = location.clone();
            let turns = Arc::new(Semaphore::new(size as usize));
            Arc::new(Pool { location, format, access, size, turns, idle: Mutex::default() })
        };
        let writers = if matches!(location, Location::Sqlite(_)) { 1 } else { POOL_SIZE };
        Self { readers: pool(Access::Read, POOL_SIZE), writers: pool(Access::Write, writers) }
    }

    /// Runs queries against one state of the store. It waits for no writer.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.readers.clone().run(job).await
    }

    /// Runs `job` and commits, unless it fails. The commit is on disk when this returns.
    ///
    /// SQLite runs one writer at a time. PostgreSQL runs many at `READ COMMITTED`, so a job that
    /// relies on a row should update it first, which holds other writers off until the commit.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writers.clone().run(job).await
    }

    /// Waits for the jobs under way, and closes the connections. Later jobs fail.
    pub async fn close(&self) {
        for pool in [&self.readers, &self.writers] {
            let _all = pool.turns.acquire_many(pool.size).await;
            pool.turns.close();
            let idle = mem::take(&mut *pool.idle());
            unblock(move || drop(idle)).await;
        }
    }
}

impl Pool {
    async fn run<T: Send + 'static>(
        self: Arc<Self>,
        job: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.or(Err(Error::Closed))?;
        unblock(move || {
            let _turn = turn;
            let mut connection = self.begin()?;
            let outcome = connection.finish(job);
            // Any other is dropped, which ends whatever it had open.
            self.idle().extend(connection.is_usable().then_some(connection));
            outcome
        })
        .await
    }

    fn begin(&self) -> Result<Connection> {
        // A server that has restarted is noticed here, before the job has done anything.
        let idle = self.idle().pop();
        match idle {
            Some(connection) if connection.begin(self.access).is_ok() => return Ok(connection),
            // The others are as old, and each could take as long to fail.
            Some(_) => self.idle().clear(),
            None => {}
        }
        let connection = Connection::open_for(self.access, &self.location, &self.format)?;
        connection.begin(self.access).map(|()| connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
