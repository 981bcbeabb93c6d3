//! One way to run SQL on SQLite or PostgreSQL, so that a server's logic is written once.
//!
//! Statements number their parameters `$1`, `$2` and so on, and hold no other `$`. Columns are
//! 64-bit integers, text or bytes.
//!
//! ```
//! use aioum_sql::{Database, Format, params};
//!
//! const SCHEMA: &str = "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT NOT NULL)";
//! const NOTES: Format =
//!     Format { name: "notes", id: *b"NOTE", version: 1, sqlite: SCHEMA, postgres: SCHEMA };
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path_or_url = folder.path().join("notes.sqlite").display().to_string();
//! let notes = Database::open(&path_or_url.parse()?, NOTES).await?;
//! notes.write(|tx| tx.execute("INSERT INTO notes VALUES ($1, $2)", params![1u64, "one"])).await?;
//! let bodies = notes.read(|tx| tx.query("SELECT body FROM notes", &[], |row| row.get::<String>(0)));
//! assert_eq!(bodies.await?, ["one"]);
//! # Ok(())
//! # }
//! ```

mod connection;
mod database;
mod error;
mod location;
mod postgres;
mod sqlite;
mod transaction;
mod value;

pub use crate::{
    connection::Connection,
    database::{Database, Dialect, Format},
    error::{Error, Result},
    location::Location,
    postgres::Server,
    transaction::Transaction,
    value::{Column, Row, Value},
};
