//! Following x402 transfers that bought no answer, until they are used or have expired.

use std::sync::{Arc, atomic::Ordering};

use super::Keeper;
use crate::{
    error::Result,
    store::{Fate, TransferRecord},
};

impl Keeper {
    /// Starts the one task that looks at them now and then.
    pub fn follow_transfers(self: &Arc<Self>) {
        if self.follows_transfers.swap(true, Ordering::Relaxed) {
            return;
        }
        let this = self.clone();
        self.tasks.spawn(async move {
            while !this.tasks.stop.is_cancelled() {
                tokio::time::sleep(this.chain.poll_interval() * 20).await;
                if let Err(error) = this.review_transfers().await {
                    tracing::debug!(%error, "x402 payments were not looked up");
                }
            }
        });
    }

    /// Gives whether any has expired unused, and so given its price back to the budget.
    pub async fn review_transfers(&self) -> Result<bool> {
        let mut released = false;
        for record in self.records.own_transfers().await? {
            // Any other counts as spent already, and its answer may be on its way.
            let expired = self.has_expired(&record).await?;
            if (expired || record.declined) && self.is_cashed(&record).await? {
                self.records.note_transfer(record, Fate::Cashed).await?;
            } else if expired {
                self.records.release_transfer(record).await?;
                released = true;
            }
        }
        Ok(released)
    }

    pub async fn is_cashed(&self, record: &TransferRecord) -> Result<bool> {
        Ok(self.chain.is_nonce_used(record.token, &record.transfer).await?)
    }

    /// Whether it has expired unused, beyond the reach of a reorg.
    pub async fn is_void(&self, record: &TransferRecord) -> Result<bool> {
        Ok(self.has_expired(record).await? && !self.is_cashed(record).await?)
    }

    async fn has_expired(&self, record: &TransferRecord) -> Result<bool> {
        Ok(self.final_block().await?.timestamp >= record.expires())
    }
}
