//! What a ledger holds about itself and its node.

use aioum_core::{LocalSigner, Timestamp};
use aioum_sql::{Error as SqlError, Result, Transaction, params};

use super::{Commit, Store};
use crate::Error;

/// A payer may open a session this many seconds after it checked the node's key.
const KEY_OVERLAP: u64 = 3600;

/// Gives a new ledger to `owner`, and says whether it is theirs.
pub(super) fn adopt(db: &mut Transaction<'_>, owner: &str) -> Result<bool> {
    db.execute("UPDATE progress SET owner = $1 WHERE owner IS NULL", params![owner])?;
    Ok(self::owner(db)?.as_deref() == Some(owner))
}

pub(super) fn owner(db: &mut Transaction<'_>) -> Result<Option<String>> {
    Ok(db.query_one("SELECT owner FROM progress", &[], |row| row.get(0))?.flatten())
}

pub(super) fn set_alone(db: &mut Transaction<'_>, alone: bool) -> Result<()> {
    db.execute("UPDATE progress SET alone = $1", params![u64::from(alone)]).map(drop)
}

impl Store {
    /// Whether it has been the one ledger that serves for its operator.
    pub async fn is_known_alone(&self) -> Result<bool, Error> {
        let query = "SELECT alone FROM progress WHERE alone = 1";
        Ok(self.read(|db| db.query_one(query, &[], |_| Ok(()))).await?.is_some())
    }

    /// The last final block whose events have been taken in.
    pub async fn cursor(&self) -> Result<Option<u64>, Error> {
        let query = "SELECT final_block FROM progress";
        Ok(self.read(|db| db.query_one(query, &[], |row| row.get(0))).await?.flatten())
    }
}

impl Commit<'_, '_> {
    pub fn mark_alone(&mut self) -> Result<()> {
        set_alone(self.db, true)
    }

    pub(super) fn advance_cursor(&mut self, block: u64) -> Result<()> {
        let update = "UPDATE progress SET final_block = $1 WHERE coalesce(final_block, 0) < $1";
        self.db.execute(update, params![block]).map(drop)
    }

    /// Retires every node key but `current`, and gives the retired ones that a session may need.
    pub fn rotate_keys(
        &mut self,
        current: Option<&LocalSigner>,
        now: Timestamp,
    ) -> Result<Vec<LocalSigner>> {
        let db = &mut *self.db;
        db.execute("UPDATE node_keys SET retired_at = $1 WHERE retired_at IS NULL", params![now])?;
        if let Some(key) = current {
            let upsert = "INSERT INTO node_keys VALUES ($1, NULL)
                ON CONFLICT (secret) DO UPDATE SET retired_at = NULL";
            db.execute(upsert, params![&key.expose_secret()])?;
        }
        db.execute(
            "DELETE FROM node_keys WHERE retired_at + $1 < $2
            AND retired_at + $1 < (SELECT coalesce(min(first_seen), $2) FROM sessions)",
            params![KEY_OVERLAP, now],
        )?;
        db.query("SELECT secret FROM node_keys WHERE retired_at IS NOT NULL", &[], |row| {
            LocalSigner::from_slice(row.get(0)?).map_err(|e| SqlError::Damaged(e.to_string()))
        })
    }
}
