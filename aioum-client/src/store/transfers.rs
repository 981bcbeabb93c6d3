//! Transfers by x402's `exact` scheme, from their signing until they are used or have expired.

use aioum_chain::{now, rusqlite, store::StoreError};
use aioum_core::{Address, Amount, Asset, Timestamp, Units, exact::Transfer};
use serde::{Deserialize, Serialize};

use super::{Db, Grant, Records, Wish, from_json, to_json};
use crate::report::Debt;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TransferRecord {
    pub transfer: Transfer,
    pub token: Address,
    pub asset: Asset,
    /// The seller says that it took nothing. It still could, until the transfer expires.
    pub declined: bool,
}

/// A transfer, and the x402 message that carries it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ExactPayment {
    pub record: TransferRecord,
    pub message: serde_json::Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It bought an answer.
    Served,
    Declined,
    /// The chain shows it used, and no answer came for it.
    Cashed,
}

impl TransferRecord {
    pub fn amount(&self) -> Amount {
        self.asset.amount(self.transfer.value)
    }

    pub fn expires(&self) -> Timestamp {
        self.transfer.valid_before.saturating_to()
    }
}

impl Records {
    /// Gives `None` if the seller holds `window` transfers already that it could use unserved.
    pub async fn reserve_transfer(
        &self,
        wish: Wish,
        record: TransferRecord,
        window: Units,
    ) -> Result<Option<Grant<()>>, StoreError> {
        self.write(move |db| {
            let mut held = db.transfers("?2", true)?;
            held.retain(|other| other.transfer.to == record.transfer.to && other.expires() > now());
            if held.len() as Units >= window {
                return Ok(None);
            }
            let insert = |_| {
                let (scope, nonce) = (db.scope, record.transfer.nonce.to_string());
                let row =
                    [&scope.chain, &nonce, &wish.budget.name, &scope.owner.name, &to_json(&record)];
                db.sql.execute("INSERT INTO transfers VALUES (?, ?, ?, ?, ?)", row).map(drop)
            };
            db.grant(&wish, db.account(&wish.budget)?, insert).map(Some)
        })
        .await
    }

    pub async fn own_transfers(&self) -> Result<Vec<TransferRecord>, StoreError> {
        self.read(|db| db.transfers("owner = ?2", &db.scope.owner.name)).await
    }

    /// If a power cut loses this, the transfer stays reserved and is looked up on chain.
    pub async fn note_transfer(
        &self,
        record: TransferRecord,
        fate: Fate,
    ) -> Result<(), StoreError> {
        self.write_unsynced(move |db| {
            let (chain, nonce) = (&db.scope.chain, record.transfer.nonce.to_string());
            if fate == Fate::Declined {
                let declined = to_json(&TransferRecord { declined: true, ..record });
                let update = "UPDATE transfers SET record = ? WHERE chain = ? AND nonce = ?";
                return db.sql.execute(update, [&declined, chain, &nonce]).map(drop);
            }
            let budget = db.take_transfer(&record)?;
            budget.as_ref().map_or(Ok(()), |budget| db.add_spent(budget, record.amount()))?;
            let shortfall =
                if fate == Fate::Served { record.asset.amount(0) } else { record.amount() };
            // Without a receipt, a lost reply and a theft look the same.
            let (operator, session) = (record.transfer.to, record.transfer.nonce.into());
            match (fate, budget) {
                (Fate::Cashed, None) => Ok(()),
                _ => db.set_debt(&Debt { operator, session, shortfall, certain: false }),
            }
        })
        .await
    }

    /// Forgets a transfer that can never be used.
    pub async fn release_transfer(&self, record: TransferRecord) -> Result<(), StoreError> {
        self.write_unsynced(move |db| db.take_transfer(&record).map(drop)).await
    }
}

impl Db<'_> {
    /// This chain's transfers for which `condition` holds, with `value` as its `?2`.
    pub(super) fn transfers(
        &self,
        condition: &str,
        value: impl rusqlite::ToSql,
    ) -> rusqlite::Result<Vec<TransferRecord>> {
        let query = format!("SELECT record FROM transfers WHERE chain = ?1 AND {condition}");
        self.rows(&query, rusqlite::params![self.scope.chain, value], |row| from_json(row, 0))
    }

    /// Removes a transfer, and gives its budget if it was still there.
    fn take_transfer(&self, record: &TransferRecord) -> rusqlite::Result<Option<String>> {
        let remove = "DELETE FROM transfers WHERE chain = ? AND nonce = ? RETURNING budget";
        let names = [&self.scope.chain, &record.transfer.nonce.to_string()];
        Ok(self.rows(remove, names, |row| row.get(0))?.pop())
    }
}
