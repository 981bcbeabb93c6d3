//! One connection, shared by async tasks.

use std::{
    path::{self, Path},
    sync::Arc,
    time::Duration,
};

use rusqlite::{Transaction, TransactionBehavior};

use super::{
    BUSY_TIMEOUT, Format, StoreError,
    link::{Link, Open},
};
use crate::unblock;

/// A store for async code: its work runs off the async threads, one job at a time.
///
/// A job that has started finishes even if its future is dropped.
#[derive(Clone, Debug)]
pub struct Store {
    link: Arc<Link>,
}

#[derive(Clone, Copy, Debug)]
enum Access {
    Read,
    Write { synced: bool },
}

impl Store {
    /// See [`open`](super::open).
    pub async fn open(path: &Path, format: Format) -> Result<Self, StoreError> {
        // It may be opened again after the working folder has changed.
        let path = path::absolute(path).map_err(|error| StoreError::io(path, error))?;
        unblock(move || {
            let link = Arc::new(Link::new(path.into(), format));
            link.with(|_| Ok(())).map(|()| Self { link })
        })
        .await
    }

    /// Runs queries against one state of the store.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Access::Read, job).await
    }

    /// Runs `job` while no other process writes, and commits unless it fails.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Access::Write { synced: true }, job).await
    }

    /// As [`Store::write`], but the commit does not wait for the disk. It survives a killed process,
    /// and a power cut may undo it whole.
    ///
    /// Unless it would have to wait for a flush or another process, `job` runs on the caller's
    /// thread, so keep it short.
    pub async fn write_unsynced<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        const ACCESS: Access = Access::Write { synced: false };
        let mut job = Some(job);
        let inline = self
            .link
            .try_with(|open| Some(finish(open.begin(ACCESS, Duration::ZERO).ok()?, job.take()?)));
        match (inline, job) {
            (Some(outcome), _) => outcome.map_err(|error| StoreError::new(self.link.path(), error)),
            (None, job) => self.run(ACCESS, job.expect("a job is taken only to run it")).await,
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let link = self.link.clone();
        unblock(move || link.with(|open| finish(open.begin(access, BUSY_TIMEOUT)?, job))).await
    }
}

impl Open {
    fn begin(&mut self, access: Access, patience: Duration) -> rusqlite::Result<Transaction<'_>> {
        self.connection.busy_timeout(patience)?;
        let Access::Write { synced } = access else { return self.connection.transaction() };
        if synced != self.synced {
            let level = if synced { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.synced = synced;
        }
        self.connection.transaction_with_behavior(TransactionBehavior::Immediate)
    }
}

fn finish<T>(
    transaction: Transaction<'_>,
    job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let value = job(&transaction)?;
    transaction.commit().map(|()| value)
}
