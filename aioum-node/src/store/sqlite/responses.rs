//! The answers that are kept for retries, bounded in time and in bytes.

use aioum_chain::{
    now,
    rusqlite::{Connection, Result, params},
};
use aioum_core::node::Record;

use crate::Limits;

/// About what a row takes beside its body.
const ROW_BYTES: u64 = 32;

#[derive(Debug)]
pub(super) struct Responses {
    bytes: u64,
    max_bytes: u64,
    ttl: u64,
}

impl Responses {
    pub fn count(db: &Connection, limits: &Limits) -> Result<Self> {
        let query = "SELECT coalesce(sum(length(body) + ?), 0) FROM responses";
        Ok(Self {
            bytes: db.query_row(query, [ROW_BYTES], |row| row.get(0))?,
            max_bytes: limits.max_stored_bytes,
            ttl: limits.response_ttl.as_secs(),
        })
    }

    /// Stores a record's response, and gives `key` back if it has one.
    pub fn keep(&mut self, db: &Connection, key: u64, record: &Record) -> Result<Option<u64>> {
        let body = match record {
            Record::Finished { response, .. } if !response.is_empty() => &response[..],
            _ => return Ok(None),
        };
        let mut insert = db.prepare_cached("INSERT INTO responses VALUES (?, ?, ?)")?;
        insert.execute(params![key, now(), body])?;
        self.bytes += body.len() as u64 + ROW_BYTES;
        if self.bytes > self.max_bytes {
            // A little more than is needed, so that most commits delete nothing.
            self.shrink(db, self.max_bytes - self.max_bytes / 1024)?;
        }
        Ok(Some(key))
    }

    pub fn expire(&mut self, db: &Connection) -> Result<()> {
        self.shrink(db, self.max_bytes)
    }

    /// Deletes the oldest until the rest are in time and take at most `room` bytes.
    fn shrink(&mut self, db: &Connection, room: u64) -> Result<()> {
        let oldest = now().saturating_sub(self.ttl);
        let mut query =
            db.prepare_cached("SELECT key, stored_at, length(body) FROM responses ORDER BY key")?;
        let (mut rows, mut last) = (query.query([])?, None::<u64>);
        while let Some(row) = rows.next()?
            && (self.bytes > room || row.get::<_, u64>(1)? < oldest)
        {
            self.bytes = self.bytes.saturating_sub(row.get::<_, u64>(2)? + ROW_BYTES);
            last = Some(row.get(0)?);
        }
        drop(rows);
        if let Some(last) = last {
            db.prepare_cached("DELETE FROM responses WHERE key <= ?")?.execute([last])?;
        }
        Ok(())
    }
}
