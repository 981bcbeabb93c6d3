//! One connection, whose methods block.

use crate::{Dialect, Error, Format, Location, Result, Transaction, postgres, sqlite};

/// A connection of one's own, for a writer that cannot afford a pool's thread switches or that
/// holds PostgreSQL's session locks. A lost one is not made again.
///
/// On PostgreSQL it must be used within a runtime, and off that runtime's async threads.
#[derive(Debug)]
pub struct Connection {
    pub(crate) driver: Driver,
    access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Debug)]
pub(crate) enum Driver {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

impl Connection {
    /// Opens a store as [`Database::open`](crate::Database::open) does.
    pub fn open(location: &Location, format: &Format) -> Result<Self> {
        Self::open_for(Access::Write, location, format)
    }

    /// Runs `job` as [`Database::write`](crate::Database::write) does. Drop the connection after
    /// [`Error::Unreachable`].
    pub fn write<T>(&mut self, job: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        self.begin()?;
        self.finish(job).0
    }

    pub(crate) fn open_for(access: Access, location: &Location, format: &Format) -> Result<Self> {
        let driver = match location {
            Location::Sqlite(path) => {
                Driver::Sqlite(sqlite::Connection::open(path, format, access)?)
            }
            Location::Postgres(server) => {
                Driver::Postgres(postgres::Connection::open(server, format)?)
            }
        };
        Ok(Self { driver, access })
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.driver {
            Driver::Sqlite(_) => Dialect::Sqlite,
            Driver::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(crate) fn begin(&self) -> Result<()> {
        self.command(match (self.dialect(), self.access) {
            (Dialect::Sqlite, Access::Read) => "BEGIN",
            (Dialect::Sqlite, Access::Write) => "BEGIN IMMEDIATE",
            (Dialect::Postgres, Access::Read) => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            (Dialect::Postgres, Access::Write) => "BEGIN ISOLATION LEVEL READ COMMITTED",
        })
    }

    /// Runs `job` in the transaction that has begun, and says whether the connection is still good.
    pub(crate) fn finish<T>(
        &mut self,
        job: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> (Result<T>, bool) {
        let outcome = job(&mut Transaction { connection: self });
        match outcome.and_then(|value| self.command("COMMIT").map(|()| value)) {
            Ok(value) => (Ok(value), true),
            // A rollback would only wait as long again.
            Err(error @ Error::Unreachable(_)) => (Err(error), false),
            Err(error) => (Err(error), self.command("ROLLBACK").is_ok()),
        }
    }

    fn command(&self, sql: &str) -> Result<()> {
        match &self.driver {
            Driver::Sqlite(connection) => connection.execute(sql, &[]).map(drop),
            Driver::Postgres(connection) => connection.script(sql),
        }
    }
}
