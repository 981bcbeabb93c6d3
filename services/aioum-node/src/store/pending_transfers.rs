//! The x402 transfers that the node counts on and has not seen mined.
//!
//! A transfer reserves nothing on chain. These rows reserve its price, for every replica and
//! across restarts, and hold all that is needed to send it.

use aioum_core::{Address, Units};
use aioum_sql::{Error, Result, Transaction, params};

use super::{NEVER, replicas};

/// A mined transfer's row outlives the final block by this many, for balances that were read early.
const KEEP_BLOCKS: u64 = 64;

/// What a payer's balance at some block has yet to pay.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reserved {
    pub amount: Units,
    /// Whether a transfer among them may have left the balance already, and so count twice.
    pub is_moving: bool,
}

/// Keeps other replicas from reserving for this payer until the commit.
pub(crate) fn reserved(db: &mut Transaction<'_>, payer: Address, block: u64) -> Result<Reserved> {
    replicas::lock_payer(db, payer)?;
    let query = "SELECT price, state FROM pending_transfers JOIN sales USING (id)
        WHERE mined_by > $1 AND substr(id, 1, 20) = $2";
    let mut reserved = Reserved::default();
    db.query(query, params![block, payer.as_slice()], |row| {
        let price = row.get::<&str>(0)?.parse();
        let price: Units = price.map_err(|_| Error::Damaged("a price is no number".into()))?;
        reserved.amount = reserved.amount.saturating_add(price);
        reserved.is_moving |= row.get::<&str>(1)? != "running";
        Ok(())
    })?;
    Ok(reserved)
}

pub(crate) fn add(db: &mut Transaction<'_>, id: &[u8], price: Units, purchase: &str) -> Result<()> {
    let insert = "INSERT INTO pending_transfers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    db.execute(insert, params![id, &price.to_string(), NEVER, purchase]).map(drop)
}

pub(crate) fn mark_mined(db: &mut Transaction<'_>, id: &[u8], by_block: u64) -> Result<()> {
    let update = "UPDATE pending_transfers SET mined_by = $2 WHERE id = $1";
    db.execute(update, params![id, by_block]).map(drop)
}

pub(crate) fn remove(db: &mut Transaction<'_>, id: &[u8]) -> Result<()> {
    db.execute("DELETE FROM pending_transfers WHERE id = $1", params![id]).map(drop)
}

pub(crate) fn is_unmined(db: &mut Transaction<'_>, id: &[u8]) -> Result<bool> {
    let query = "SELECT id FROM pending_transfers WHERE id = $1 AND mined_by = $2";
    Ok(db.query_one(query, params![id, NEVER], |_| Ok(()))?.is_some())
}

/// Each purchase whose transfer is not mined, with the run that has its sale.
pub(crate) fn unmined(db: &mut Transaction<'_>) -> Result<Vec<(String, u64)>> {
    let query =
        "SELECT purchase, run FROM pending_transfers JOIN sales USING (id) WHERE mined_by = $1";
    db.query(query, params![NEVER], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub(super) fn expire(db: &mut Transaction<'_>) -> Result<()> {
    let delete =
        "DELETE FROM pending_transfers WHERE mined_by < (SELECT final_block - $1 FROM progress)";
    db.execute(delete, params![KEEP_BLOCKS]).map(drop)
}
