//! The disputes against the operator, as the node last saw them.

use aioum_sql::{Result, Transaction, params, to_json};

use crate::Dispute;

/// Oldest first, each with whether it is over.
pub(crate) fn all(db: &mut Transaction<'_>) -> Result<Vec<(Dispute, bool)>> {
    let query = "SELECT dispute, is_over FROM disputes ORDER BY id";
    db.query(query, &[], |row| Ok((row.json(0)?, row.get(1)?)))
}

/// `None` deletes one that a reorg has undone.
pub(crate) fn put(db: &mut Transaction<'_>, id: u64, dispute: Option<&Dispute>) -> Result<()> {
    let upsert = "INSERT INTO disputes VALUES ($1, $2, '', 0)
        ON CONFLICT (id) DO UPDATE SET dispute = $2 WHERE disputes.is_over = 0";
    match dispute {
        Some(dispute) => db.execute(upsert, params![id, &to_json(dispute)]),
        None => db.execute("DELETE FROM disputes WHERE id = $1 AND is_over = 0", params![id]),
    }
    .map(drop)
}

pub(crate) fn mark_over(db: &mut Transaction<'_>, id: u64) -> Result<()> {
    db.execute("UPDATE disputes SET is_over = 1 WHERE id = $1", params![id]).map(drop)
}

pub(crate) fn unreported(db: &mut Transaction<'_>) -> Result<Vec<Dispute>> {
    db.query("SELECT dispute FROM disputes WHERE reported <> dispute ORDER BY id", &[], |row| {
        row.json(0)
    })
}

pub(crate) fn mark_reported(db: &mut Transaction<'_>, dispute: &Dispute) -> Result<()> {
    let update = "UPDATE disputes SET reported = $2 WHERE id = $1";
    db.execute(update, params![dispute.id, &to_json(dispute)]).map(drop)
}
