//! What can go wrong with a database.

use aioum_chain::store::StoreError;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a database cannot be used. No message holds its URL, which may have a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("the store is not a file's path or a postgres:// URL: {0}")]
    Location(String),
    #[error(transparent)]
    Sqlite(#[from] StoreError),
    /// If this came from a commit, the transaction may have taken effect.
    #[error("PostgreSQL cannot be reached: {0}")]
    Unreachable(String),
    #[error("PostgreSQL refused: {message} (SQLSTATE {code})")]
    Refused { code: String, message: String },
    #[error("the schema {0} was not made by AIOUM; choose another database")]
    Foreign(String),
    #[error("the schema {schema} has format {found}, and this release reads format {supported}")]
    Version { schema: String, found: i64, supported: u32 },
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("{0} is too large for a database's integer")]
    TooLarge(u64),
    #[error("the store has been closed")]
    Closed,
}
