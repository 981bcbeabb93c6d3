//! Transfers by x402's `exact` scheme, from their signing until they are used or have expired.

use aioum_core::{
    Address, Amount, Asset, Timestamp, U256, Units,
    exact::Transfer,
    payer::{Debt, Grant, Need},
};
use aioum_io::now;
use aioum_sql::{Result, Value, params, to_json};
use serde::{Deserialize, Serialize};

use super::{AgentStore, BudgetId, Db};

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

    /// Without a receipt, a lost reply and a theft look the same, so it is never certain.
    fn debt(&self, shortfall: Amount) -> Debt {
        let session = self.transfer.nonce.into();
        Debt { operator: self.transfer.to, session, shortfall, certain: false }
    }
}

impl AgentStore {
    /// Gives `None` if the seller holds `window` transfers already that it could use unserved.
    pub async fn reserve_transfer(
        &self,
        budget: &BudgetId,
        need: Need,
        record: TransferRecord,
        window: Units,
    ) -> Result<Option<Grant<()>>> {
        let budget = budget.clone();
        self.write(move |db| {
            if db.unserved_transfers(record.transfer.to)? >= window {
                return Ok(None);
            }
            let insert = |_| {
                let scope = db.scope;
                let nonce = record.transfer.nonce.to_string();
                db.sql
                    .execute(
                        "INSERT INTO transfers VALUES ($1, $2, $3, $4, $5)",
                        params![
                            &scope.chain,
                            &nonce,
                            &budget.name,
                            &scope.owner.name,
                            &to_json(&record)
                        ],
                    )
                    .map(drop)
            };
            db.grant(&budget, &need, insert).map(Some)
        })
        .await
    }

    /// Puts a transfer in the place of the one with its nonce. False if that is off the record.
    pub async fn renew_transfer(&self, record: TransferRecord) -> Result<bool> {
        self.write(move |db| db.replace_transfer(&record)).await
    }

    /// Gives `record` the nonce of the oldest transfer like it that its seller has declined, and puts
    /// it in that one's place. The token accepts one of the two, so nothing more is at stake.
    pub async fn reuse_declined(
        &self,
        budget: &BudgetId,
        mut record: TransferRecord,
    ) -> Result<Option<TransferRecord>> {
        let name = budget.name.clone();
        self.write(move |db| {
            let new = record.transfer;
            let is_alike = |old: &TransferRecord| {
                let Transfer { from, to, value, .. } = old.transfer;
                old.declined
                    && old.token == record.token
                    && (from, to, value) == (new.from, new.to, new.value)
            };
            let held =
                db.transfers("budget = $2", name.as_str().into())?.into_iter().filter(is_alike);
            let Some(old) = held.min_by_key(TransferRecord::expires) else { return Ok(None) };
            record.transfer.nonce = old.transfer.nonce;
            record.transfer.valid_before =
                new.valid_before.max(old.transfer.valid_before + U256::ONE);
            db.replace_transfer(&record).map(|_| Some(record))
        })
        .await
    }

    /// A transfer that was served turned out to buy no answer.
    pub async fn note_transfer_lost(&self, record: TransferRecord) -> Result<()> {
        self.write_unsynced(move |db| db.set_debt(&record.debt(record.amount()))).await
    }

    pub async fn own_transfers(&self) -> Result<Vec<TransferRecord>> {
        self.read(|db| db.transfers("owner = $2", db.scope.owner.name.as_str().into())).await
    }

    /// If a power cut loses this, the transfer stays reserved and is looked up on chain.
    pub async fn note_transfer(&self, record: TransferRecord, fate: Fate) -> Result<()> {
        self.write_unsynced(move |db| {
            if fate == Fate::Declined {
                return db.replace_transfer(&TransferRecord { declined: true, ..record }).map(drop);
            }
            let budget = db.take_transfer(&record)?;
            budget.as_ref().map_or(Ok(()), |budget| db.add_spent(budget, record.amount()))?;
            let shortfall =
                if fate == Fate::Served { record.asset.amount(0) } else { record.amount() };
            match (fate, budget) {
                (Fate::Cashed, None) => Ok(()),
                _ => db.set_debt(&record.debt(shortfall)),
            }
        })
        .await
    }

    /// Forgets a transfer that can never be used, unless a later one has taken over its nonce.
    pub async fn release_transfer(&self, record: TransferRecord) -> Result<()> {
        self.write_unsynced(move |db| {
            let nonce = record.transfer.nonce.to_string();
            let stored = db.transfers("nonce = $2", nonce.as_str().into())?;
            let is_renewed = stored.iter().any(|stored| stored.expires() > record.expires());
            if is_renewed { Ok(()) } else { db.take_transfer(&record).map(drop) }
        })
        .await
    }
}

impl Db<'_> {
    /// This chain's transfers for which `condition` holds, with `value` as its `$2`.
    pub(super) fn transfers(
        &self,
        condition: &str,
        value: Value<'_>,
    ) -> Result<Vec<TransferRecord>> {
        let query = format!("SELECT record FROM transfers WHERE chain = $1 AND {condition}");
        self.sql.query(&query, params![&self.scope.chain, value], |row| row.json(0))
    }

    /// How many transfers a seller could use without having served them.
    pub(super) fn unserved_transfers(&self, seller: Address) -> Result<Units> {
        let is_held = |held: &TransferRecord| held.transfer.to == seller && held.expires() > now();
        Ok(self.transfers("$2", true.into())?.into_iter().filter(is_held).count() as Units)
    }

    fn replace_transfer(&self, record: &TransferRecord) -> Result<bool> {
        let update = "UPDATE transfers SET record = $1 WHERE chain = $2 AND nonce = $3";
        Ok(self.sql.execute(
            update,
            params![&to_json(record), &self.scope.chain, &record.transfer.nonce.to_string()],
        )? == 1)
    }

    /// Removes a transfer, and gives its budget if it was still there.
    fn take_transfer(&self, record: &TransferRecord) -> Result<Option<String>> {
        let remove = "DELETE FROM transfers WHERE chain = $1 AND nonce = $2 RETURNING budget";
        self.sql.query_one(
            remove,
            params![&self.scope.chain, &record.transfer.nonce.to_string()],
            |row| row.get(0),
        )
    }
}
