//! The payer's store, which fails, loses what is not flushed, and is restored from a backup.

use std::collections::BTreeMap;

use aioum_core::{
    payer::{Phase, Progress, SessionRecord, Snapshot},
    *,
};
use fastrand::Rng;

#[derive(Clone)]
pub struct Row {
    pub record: SessionRecord,
    pub progress: Progress,
}

type Rows = BTreeMap<SessionId, Row>;

#[derive(Default)]
pub struct Store {
    /// What a read gives.
    pub rows: Rows,
    /// Whether writes fail.
    pub is_broken: bool,
    /// What each write since the last flush replaced, oldest first.
    unflushed: Vec<(SessionId, Progress)>,
    backup: Option<Rows>,
}

impl Store {
    /// A flushed write. False if it failed.
    pub fn put(&mut self, row: Row) -> bool {
        if !self.is_broken {
            self.rows.insert(row.record.id, row);
            self.unflushed.clear();
        }
        !self.is_broken
    }

    /// False if it failed.
    pub fn write(&mut self, id: SessionId, Snapshot { record, progress, .. }: Snapshot) -> bool {
        if let Some(record) = record {
            return self.put(Row { record, progress });
        }
        if let Some(row) = self.rows.get_mut(&id).filter(|_| !self.is_broken) {
            self.unflushed.push((id, std::mem::replace(&mut row.progress, progress)));
        }
        !self.is_broken
    }

    pub fn remove(&mut self, id: SessionId) {
        self.rows.remove(&id);
        self.unflushed.clear();
    }

    /// Whether any write was lost.
    pub fn cut_power(&mut self, rng: &mut Rng) -> bool {
        let lost = self.unflushed.split_off(rng.usize(..=self.unflushed.len()));
        for (id, before) in lost.iter().rev() {
            self.rows.get_mut(id).unwrap().progress = before.clone();
        }
        self.unflushed.clear();
        !lost.is_empty()
    }

    pub fn back_up(&mut self) {
        self.backup = Some(self.rows.clone());
    }

    /// False if there is no backup.
    pub fn restore(&mut self) -> bool {
        let Some(backup) = self.backup.take() else { return false };
        self.rows = backup;
        self.unflushed.clear();
        true
    }
}

impl Row {
    pub fn is_final(&self) -> bool {
        self.record.phase == Phase::Final
    }
}
