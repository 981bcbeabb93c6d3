//! What can stop the indexer from starting, or hold it up.

/// Why the indexer cannot start, or cannot go on for now.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error(transparent)]
    Bind(#[from] aioum_serve::BindError),
    #[error(transparent)]
    Store(#[from] aioum_sql::Error),
    #[error(transparent)]
    Chain(#[from] aioum_chain::Error),
    #[error("the store holds the index of {found}, not of {wanted}; choose another store")]
    OtherDeployment { found: String, wanted: String },
    #[error("the RPC endpoint does not have block {0}")]
    MissingBlock(u64),
}
