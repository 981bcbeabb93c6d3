//! One connection, whose methods block.

#[cfg(feature = "postgres")]
use crate::postgres;
use crate::{Error, Format, Location, Result, Transaction, sqlite};

/// Up to 32 MB of pages for each of a server's connections, in place of 2.
const SERVER_CACHE: &str = "PRAGMA cache_size = -32000";

/// A connection of one's own, for a writer that cannot afford a pool's thread switches or that
/// holds PostgreSQL's session locks. A lost one is not made again.
///
/// On PostgreSQL it must be used within a runtime, and off that runtime's async threads.
#[derive(Debug)]
pub struct Connection {
    driver: Driver,
    is_usable: bool,
}

/// Which kind of database it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Debug)]
pub(crate) enum Driver {
    Sqlite(sqlite::Connection),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Connection),
}

impl Connection {
    /// Opens a store. It creates a missing one and migrates an older one, each whole or not at all,
    /// and several processes may do so at once.
    ///
    /// One that is damaged, another program's or of a later format is refused and left as it was.
    pub fn open(location: &Location, format: &Format) -> Result<Self> {
        Self::open_for(Access::Write, location, format)
    }

    /// Connects to whatever is there, and checks and changes nothing. For tools and tests.
    pub fn unchecked(location: &Location) -> Result<Self> {
        Ok(Self::new(match location {
            Location::Sqlite(path) => {
                Driver::Sqlite(sqlite::Connection::connect(path, Access::Write)?)
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(server) => Driver::Postgres(postgres::Connection::connect(server)?),
        }))
    }

    /// Runs `job` as [`Database::write`](crate::Database::write) does. Drop the connection after
    /// [`Error::Unreachable`].
    pub fn write<T>(&mut self, job: impl FnOnce(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        self.begin(Access::Write)?;
        self.finish(job)
    }

    /// Runs any number of statements, with no parameters and no transaction around them.
    pub fn script(&self, sql: &str) -> Result<()> {
        match &self.driver {
            Driver::Sqlite(connection) => connection.script(sql),
            #[cfg(feature = "postgres")]
            Driver::Postgres(connection) => connection.script(sql),
        }
    }

    pub(crate) fn new(driver: Driver) -> Self {
        Self { driver, is_usable: true }
    }

    pub(crate) fn open_for(access: Access, location: &Location, format: &Format) -> Result<Self> {
        Ok(Self::new(match location {
            Location::Sqlite(path) => {
                let connection = match access {
                    Access::Write => sqlite::open(path, format)?,
                    // The writer is opened first and checks the file, so readers need not.
                    Access::Read => sqlite::Connection::connect(path, access)?,
                };
                connection.script(SERVER_CACHE)?;
                Driver::Sqlite(connection)
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(server) => {
                let connection = postgres::Connection::connect(server)?;
                connection.enter_schema(format)?;
                Driver::Postgres(connection)
            }
        }))
    }

    pub(crate) fn begin(&self, access: Access) -> Result<()> {
        self.command(match (self.driver.dialect(), access) {
            (Dialect::Sqlite, Access::Read) => "BEGIN",
            (Dialect::Sqlite, Access::Write) => "BEGIN IMMEDIATE",
            (Dialect::Postgres, Access::Read) => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            (Dialect::Postgres, Access::Write) => "BEGIN ISOLATION LEVEL READ COMMITTED",
        })
    }

    /// Runs `job` in the transaction that has begun, and commits unless it fails.
    pub(crate) fn finish<T>(
        &mut self,
        job: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let outcome = job(&mut Transaction { driver: &self.driver })
            .and_then(|value| self.command("COMMIT").map(|()| value));
        self.is_usable = match outcome {
            Ok(_) => true,
            // A rollback would only wait as long again.
            Err(Error::Unreachable(_)) => false,
            Err(_) => self.roll_back().is_ok(),
        };
        outcome.map_err(|error| match (error, &self.driver) {
            (Error::Damaged(reason), Driver::Sqlite(file)) => {
                Error::damaged_file(file.path(), reason)
            }
            (error, _) => error,
        })
    }

    /// False if its last transaction could not be ended.
    pub(crate) fn is_usable(&self) -> bool {
        self.is_usable
    }

    fn roll_back(&self) -> Result<()> {
        match &self.driver {
            // It has done so itself after some errors, such as a full disk.
            Driver::Sqlite(file) if !file.is_in_transaction() => Ok(()),
            _ => self.command("ROLLBACK"),
        }
    }

    fn command(&self, sql: &str) -> Result<()> {
        match &self.driver {
            Driver::Sqlite(connection) => connection.execute(sql, &[]).map(drop),
            #[cfg(feature = "postgres")]
            Driver::Postgres(connection) => connection.script(sql),
        }
    }
}

impl Driver {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }
}
