//! What the node keeps on disk. All SQL stands behind [`Store`].

mod earnings;
mod sqlite;

use std::fmt;

use aioum_chain::store::StoreError;
use aioum_core::{B256, Bytes, LocalSigner, Session, SessionId, Timestamp, node::Record};
use serde::{Deserialize, Serialize};

pub use self::earnings::Earnings;
pub(crate) use self::sqlite::Sqlite;

/// The wake time of a session that only an event on chain can make due.
pub(crate) const NEVER: Timestamp = i64::MAX.cast_unsigned();

/// A database for one operator's sessions on one chain. Every method blocks.
pub(crate) trait Store: fmt::Debug + Send + Sync {
    /// Makes all of `writes` durable, or none of them.
    fn commit(&self, writes: &[Write]) -> Result<(), StoreError>;

    fn load(&self, session: SessionId) -> Result<Option<Stored>, StoreError>;

    /// The response that was stored under `key`, unless it has expired or made room for others.
    fn response(&self, key: u64) -> Result<Option<Bytes>, StoreError>;

    fn select(&self, selection: &Selection) -> Result<Vec<SessionId>, StoreError>;

    fn resume(&self) -> Result<Resume, StoreError>;

    /// Retires every node key but `current`, and gives the retired ones that a session may need.
    fn rotate_keys(
        &self,
        current: Option<&LocalSigner>,
        now: Timestamp,
    ) -> Result<Vec<LocalSigner>, StoreError>;

    /// Waits for the work under way, and lets another process have the store.
    fn close(&self);
}

/// One change to the store.
#[derive(Debug)]
pub(crate) enum Write {
    /// Adds a session, or replaces what is known of it.
    Session(Box<Sighting>, Schedule),
    Schedule(SessionId, Schedule),
    /// The `index`th record of a session's ledger. Its response, if any, goes under `key`.
    Record {
        session: SessionId,
        index: u64,
        key: u64,
        record: Record,
    },
    /// Adds a session to the earnings, and deletes it with its records.
    Forget(SessionId),
    /// Every event up to this final block has been taken in.
    Cursor(u64),
    /// Deletes the responses whose time is up.
    Expire,
}

/// What the chain has shown of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sighting {
    pub session: Session,
    pub first_seen: Timestamp,
    /// The block at which `session` was read.
    pub block: u64,
    /// The transaction that closed it.
    pub closed_by: Option<B256>,
    /// Set once that transaction is final.
    pub forget_at: Option<Timestamp>,
}

/// When a session next needs the collector. The stored time may be early, but never late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    pub wake_at: Timestamp,
    /// Whether it is open and has charges that are not claimed.
    pub owed: bool,
}

#[derive(Debug)]
pub(crate) struct Stored {
    pub sighting: Sighting,
    pub schedule: Schedule,
    /// In order, without their responses, but with the key of each that was stored.
    pub records: Vec<(Record, Option<u64>)>,
}

#[derive(Debug)]
pub(crate) enum Selection {
    /// The most overdue first.
    Due {
        now: Timestamp,
        limit: usize,
    },
    Owed,
    /// Those that were last read after this block.
    ReadAfter(u64),
    /// Those of these that the store has.
    Among(Vec<SessionId>),
}

/// Where the last run stopped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resume {
    pub cursor: Option<u64>,
    pub last_response_key: u64,
}
