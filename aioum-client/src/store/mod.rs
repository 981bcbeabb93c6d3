//! What an agent keeps on disk. Any number of processes may share the folder.

mod answers;
mod budget;
mod debts;
mod owner;
mod sessions;
mod transfers;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use aioum_chain::{
    Chain,
    rusqlite::{self, Row, types::Type},
    store::{Format, Store, StoreError},
};
use aioum_core::{Asset, Units};
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{
    answers::{Answers, KEPT_BYTES, KeyClaim, Known, Sent},
    owner::{Owner, lock_file},
    sessions::StoredSession,
    transfers::{ExactPayment, Fate, TransferRecord},
};

const FORMAT: Format = Format {
    name: "agent store",
    id: *b"AIag",
    version: 1,
    schema: "
        CREATE TABLE sessions (
            number INTEGER PRIMARY KEY, chain TEXT NOT NULL, id TEXT NOT NULL,
            budget TEXT NOT NULL, owner TEXT NOT NULL, wanted INTEGER NOT NULL DEFAULT 0,
            finished INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL, record TEXT NOT NULL,
            UNIQUE (chain, id)
        ) STRICT;
        CREATE INDEX unfinished ON sessions (chain, finished, budget);
        CREATE TABLE progress (
            session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
            totals TEXT NOT NULL, open_calls BLOB NOT NULL
        ) STRICT;
        CREATE TABLE transfers (
            chain TEXT NOT NULL, nonce TEXT NOT NULL, budget TEXT NOT NULL, owner TEXT NOT NULL,
            record TEXT NOT NULL, PRIMARY KEY (chain, nonce)
        ) STRICT;
        CREATE TABLE budgets (
            chain TEXT NOT NULL, name TEXT NOT NULL, asset TEXT NOT NULL,
            spent TEXT NOT NULL DEFAULT '0', contended INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (chain, name, asset)
        ) STRICT;
        CREATE TABLE debts (
            chain TEXT NOT NULL, session TEXT NOT NULL, operator TEXT NOT NULL,
            shortfall TEXT NOT NULL, certain INTEGER NOT NULL, PRIMARY KEY (chain, session)
        ) STRICT",
};

/// The name of the budget that covers a whole folder. An agent's own is named after its owner.
pub(crate) const FOLDER_BUDGET: &str = "folder";

/// One chain's sessions, budgets and debts, as one owner sees them.
#[derive(Clone)]
pub(crate) struct AgentStore {
    store: Store,
    scope: Arc<Scope>,
}

struct Scope {
    /// Every run of the devnet has the same chain id and addresses, so this names the run too.
    chain: String,
    owner: Owner,
    folder: PathBuf,
}

/// The sessions and payments that one limit covers.
#[derive(Clone)]
pub(crate) struct BudgetId {
    pub name: String,
    pub asset: Asset,
    pub limit: Units,
}

impl AgentStore {
    pub async fn open(folder: &Path, chain: &Chain) -> Result<Self, StoreError> {
        // The process may change its working folder later.
        let folder = std::path::absolute(folder).map_err(|error| owner::failed(folder, &error))?;
        let store = Store::open(&folder.join("agent.sqlite"), FORMAT).await?;
        let domain = chain.domain();
        let chain =
            format!("{}:{:x}:{:x}", domain.chain_id(), domain.payment_manager(), chain.instance());
        let owner = Owner::new(&folder.join("owners"))?;
        Ok(Self { store, scope: Arc::new(Scope { chain, owner, folder }) })
    }

    pub fn owner(&self) -> &Owner {
        &self.scope.owner
    }

    pub fn folder(&self) -> &Path {
        &self.scope.folder
    }

    /// For a row that parses and still makes no sense.
    pub fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Damaged { path: self.folder().join("agent.sqlite"), reason: reason.to_string() }
    }

    async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Db<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let scope = self.scope.clone();
        self.store.read(move |sql| job(&Db { sql, scope: &scope })).await
    }

    /// The change survives a killed process, and a power cut may lose it.
    async fn write_unsynced<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Db<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let scope = self.scope.clone();
        self.store.write_unsynced(move |sql| job(&Db { sql, scope: &scope })).await
    }

    /// The change is on disk when this returns.
    async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Db<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let scope = self.scope.clone();
        self.store.write(move |sql| job(&Db { sql, scope: &scope })).await
    }
}

/// A transaction, and whose it is.
struct Db<'a> {
    sql: &'a rusqlite::Connection,
    scope: &'a Scope,
}

impl Db<'_> {
    fn rows<T>(
        &self,
        query: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.sql.prepare_cached(query)?.query_map(params, read)?.collect()
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only string keys")
}

fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| unreadable(column, error))
}

fn parsed<T>(row: &Row<'_>, column: usize) -> rusqlite::Result<T>
where
    T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>,
{
    row.get_ref(column)?.as_str()?.parse().map_err(|error| unreadable(column, error))
}

fn unreadable(
    column: usize,
    error: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}
