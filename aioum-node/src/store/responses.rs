//! The answers that are kept for retries, bounded in time and in bytes.
//!
//! Each replica writes a queue of its own. A key is the queue's number, and then where the response
//! would start if the queue were one file. So no count is kept, and none is shared.

use aioum_chain::now;
use aioum_core::{B256, Bytes, response_hash};
use aioum_sql::{Result, Transaction, params};

use crate::Limits;

/// With the 52 bits of a place in a queue, a key fits a signed 64-bit integer.
pub(super) const QUEUES: u64 = 1024;
const QUEUE_BYTES: u64 = 1 << 52;
/// About what a row takes beside its body.
const ROW_BYTES: u64 = 32;

#[derive(Debug)]
pub(crate) struct Responses {
    /// No key of this queue is lower.
    start: u64,
    end: u64,
    limits: Limits,
}

/// A response and the key that it will have.
#[derive(Debug)]
pub(crate) struct Placed<'a> {
    pub key: u64,
    body: &'a [u8],
}

impl Responses {
    pub(super) fn resume(db: &mut Transaction<'_>, queue: u64, limits: &Limits) -> Result<Self> {
        let first = queue * QUEUE_BYTES;
        let last = "SELECT key, length(body) FROM responses WHERE key >= $1 AND key < $2
            ORDER BY key DESC LIMIT 1";
        let end = db.query_one(last, params![first, first + QUEUE_BYTES], |row| {
            Ok(row.get::<u64>(0)? + row.get::<u64>(1)? + ROW_BYTES)
        })?;
        Ok(Self { start: first, end: end.unwrap_or(first), limits: *limits })
    }

    pub fn place<'a>(&mut self, body: &'a [u8]) -> Placed<'a> {
        let key = self.end;
        self.end += body.len() as u64 + ROW_BYTES;
        Placed { key, body }
    }

    /// Stores them, and deletes the oldest until the queue fits.
    pub fn keep(&mut self, db: &mut Transaction<'_>, new: &[Placed<'_>]) -> Result<()> {
        let (now, room) = (now(), self.limits.max_stored_bytes);
        let rows: Vec<_> =
            new.iter().map(|one| [one.key.into(), now.into(), one.body.into()]).collect();
        db.execute_rows("INSERT INTO responses VALUES $rows", &[], &rows)?;
        if self.end - self.start > room {
            // A little more than is needed, so that most commits delete nothing.
            let start = self.end - (room - room / 1024);
            delete(db, self.start, start)?;
            self.start = start;
        }
        Ok(())
    }

    /// Deletes what is too old from every queue, since some have no replica any more.
    pub(super) fn expire(&self, db: &mut Transaction<'_>) -> Result<()> {
        let next = "SELECT key FROM responses WHERE key >= $1 ORDER BY key LIMIT 1";
        let fresh = "SELECT key FROM responses WHERE key >= $1 AND key < $2 AND stored_at >= $3
            ORDER BY key LIMIT 1";
        let (mut end, oldest) = (0, oldest(&self.limits));
        while let Some(first) = db.query_one(next, params![end], |row| row.get::<u64>(0))? {
            end = (first / QUEUE_BYTES + 1) * QUEUE_BYTES;
            let kept = db.query_one(fresh, params![first, end, oldest], |row| row.get(0))?;
            delete(db, first, kept.unwrap_or(end))?;
        }
        Ok(())
    }
}

/// The response with that key and hash, unless it has expired or made room for others.
pub(crate) fn find(
    db: &mut Transaction<'_>,
    (key, hash): (u64, B256),
    limits: &Limits,
) -> Result<Option<Bytes>> {
    let query = "SELECT body FROM responses WHERE key = $1 AND stored_at >= $2";
    let body = |row: aioum_sql::Row<'_>| row.get(0).map(Bytes::copy_from_slice);
    // Keys start again once a whole queue has expired, so the hash has the last word.
    Ok(db
        .query_one(query, params![key, oldest(limits)], body)?
        .filter(|b| response_hash(b) == hash))
}

fn delete(db: &mut Transaction<'_>, from: u64, before: u64) -> Result<u64> {
    db.execute("DELETE FROM responses WHERE key >= $1 AND key < $2", params![from, before])
}

fn oldest(limits: &Limits) -> u64 {
    now().saturating_sub(limits.response_ttl.as_secs())
}
