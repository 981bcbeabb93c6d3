//! One way to run SQL on SQLite or PostgreSQL, for every store.
//!
//! A server uses a [`Database`] or a [`Connection`], and a library a [`LocalDatabase`]. All open a
//! [`Format`], and run jobs on a [`Transaction`]. PostgreSQL needs the feature `postgres`.
//!
//! Statements number their parameters `$1`, `$2` and so on, and hold no other `$`. Columns are
//! 64-bit integers, text or bytes.
//!
//! ```
//! use aioum_sql::{Database, Format, Location, Step, params};
//!
//! const NOTES: Format = Format {
//!     name: "notes",
//!     id: *b"NOTE",
//!     first_version: 1,
//!     steps: &[
//!         Step::new("CREATE TABLE notes (id BIGINT PRIMARY KEY)"),
//!         Step::new("ALTER TABLE notes ADD body TEXT"),
//!     ],
//! };
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("notes.sqlite");
//! let notes = Database::open(&Location::Sqlite(path), NOTES).await?;
//! notes.write(|tx| tx.execute("INSERT INTO notes VALUES ($1, $2)", params![1u64, "one"])).await?;
//! let bodies = notes.read(|tx| tx.query("SELECT body FROM notes", &[], |row| row.get::<String>(0)));
//! assert_eq!(bodies.await?, ["one"]);
//! # Ok(())
//! # }
//! ```

mod connection;
mod database;
mod error;
mod format;
mod local;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod transaction;
mod value;

#[cfg(feature = "postgres")]
pub use crate::postgres::Server;
pub use crate::{
    connection::{Connection, Dialect},
    database::Database,
    error::{Error, Result},
    format::{Format, Step},
    local::{LocalDatabase, Suspended, suspend},
    location::Location,
    transaction::Transaction,
    value::{Column, Row, Value, to_json},
};
