//! Following x402 transfers that bought no answer, until they are used or have expired.

use std::sync::{Arc, Once};

use crate::{
    error::Result,
    host::Host,
    store::{Fate, TransferRecord},
};

pub(crate) struct Transfers {
    host: Arc<Host>,
    following: Once,
}

impl Transfers {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host, following: Once::new() })
    }

    /// Starts the one task that looks at them now and then.
    pub fn follow(self: &Arc<Self>) {
        let this = self.clone();
        let follow = async move {
            while !this.host.tasks.stop.is_cancelled() {
                tokio::time::sleep(this.host.limits.longest_pause).await;
                if let Err(error) = this.review().await {
                    tracing::debug!(%error, "x402 payments were not looked up");
                }
            }
        };
        self.following.call_once(|| self.host.tasks.spawn(follow));
    }

    /// Gives whether any has expired unused, and so given its price back to the budget.
    pub async fn review(&self) -> Result<bool> {
        let store = &self.host.store;
        let mut released = false;
        for record in store.own_transfers().await? {
            // Any other counts as spent already, and its answer may be on its way.
            let expired = self.has_expired(&record).await?;
            if (expired || record.declined) && self.is_cashed(&record).await? {
                store.note_transfer(record, Fate::Cashed).await?;
            } else if expired {
                store.release_transfer(record).await?;
                released = true;
            }
        }
        Ok(released)
    }

    pub async fn is_cashed(&self, record: &TransferRecord) -> Result<bool> {
        Ok(self.host.chain.is_nonce_used(record.token, &record.transfer).await?)
    }

    /// Whether it has expired beyond the reach of a reorg.
    pub async fn has_expired(&self, record: &TransferRecord) -> Result<bool> {
        Ok(self.host.final_block().await?.timestamp >= record.expires())
    }
}
