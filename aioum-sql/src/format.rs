//! What a store holds, and how an older one is brought up to date.

use std::fmt::Display;

use crate::{Error, Result};

/// A kind of store, and every version of it that has been released.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// Lower-case words. On PostgreSQL, `node ledger` lives in the schema `aioum_node_ledger`.
    pub name: &'static str,
    /// Four ASCII letters that no other kind of store has.
    pub id: [u8; 4],
    /// The version that the first step creates. Each further step makes the next version.
    pub first_version: u32,
    /// A new store takes every step, and an older one those that it lacks. Never edit a released
    /// step: add another.
    pub steps: &'static [Step],
}

/// The statements that make one version of a store. They run in a transaction, and on SQLite with
/// foreign keys off, so that a table can be rebuilt.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// For SQLite.
    pub sqlite: &'static str,
    /// For PostgreSQL.
    pub postgres: &'static str,
}

impl Step {
    /// A step that is the same wherever its store is kept.
    pub const fn new(sql: &'static str) -> Self {
        Self { sqlite: sql, postgres: sql }
    }
}

impl Format {
    /// The version that this release writes.
    pub fn version(&self) -> i64 {
        self.steps.iter().skip(1).fold(self.first_version.into(), |version, _| version + 1)
    }

    /// The id as SQLite's `application_id`, and as the key of PostgreSQL's lock.
    pub(crate) fn number(&self) -> i32 {
        i32::from_be_bytes(self.id)
    }

    /// The steps that `store` lacks if it has the version `found`.
    pub(crate) fn steps_after(&self, found: i64, store: &dyn Display) -> Result<&'static [Step]> {
        let migrated = usize::try_from(found.saturating_sub(self.first_version.into())).ok();
        let lacking = migrated.and_then(|migrated| self.steps.get(migrated + 1..));
        lacking.ok_or_else(|| Error::Version {
            store: store.to_string(),
            found,
            supported: self.version(),
        })
    }
}
