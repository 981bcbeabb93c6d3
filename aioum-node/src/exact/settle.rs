//! Getting the money for a call that has succeeded.

use std::time::Duration;

use aioum_core::wire::{Reason, Refused, x402::SettleResponse};
use tokio::time::sleep;

use super::{Cashier, Purchase, Unsold, facilitator::Settling, sales::Sale};

/// The wait before each try. A facilitator that has broadcast holds each request for a while too.
const PAUSES_MS: [u64; 4] = [0, 100, 400, 1500];

impl Cashier {
    /// Without an output to give for it, a payment is only looked for on chain, and never taken.
    pub(super) async fn settle(
        &self,
        purchase: &Purchase,
        sale: &Sale,
        has_output: bool,
    ) -> Result<Option<SettleResponse>, Unsold> {
        let paid = match has_output {
            true => self.collect(purchase, sale).await.map(Some),
            false => self.find_on_chain(purchase, sale).await,
        };
        let Ok(Some(transaction)) = paid else {
            self.sales.leave(&purchase.signed.authorization).await?;
            return paid.map(|_| None);
        };
        let listing = (purchase.service_id, purchase.offer.asset);
        let recorded = self.sales.mark_paid(&purchase.signed.authorization, listing, &transaction);
        // The buyer has paid, so they get the output whatever the store says.
        if let Err(error) = recorded.await {
            tracing::error!(%error, transaction, "an x402 payment is missing from the earnings");
        }
        Ok(Some(purchase.settlement(Ok(&transaction))))
    }

    async fn collect(&self, purchase: &Purchase, sale: &Sale) -> Result<String, Unsold> {
        let mut in_doubt = false;
        for pause in PAUSES_MS {
            sleep(Duration::from_millis(pause)).await;
            let rejection = match self.facilitator.settle(&purchase.for_facilitator).await {
                Settling::Done(transaction) => return Ok(transaction),
                Settling::Rejected(reason) => Some(reason),
                Settling::Unknown => None,
            };
            // The facilitator's answer may have been lost, and anybody can send the transfer.
            match (self.find_on_chain(purchase, sale).await, rejection) {
                (Ok(Some(transaction)), _) => return Ok(transaction),
                (Ok(None), Some(reason)) if !in_doubt => {
                    tracing::warn!(reason, payer = %purchase.signed.authorization.from, "a call was not paid");
                    let words =
                        format!("{reason}: the payment did not settle, so the output is withheld");
                    let settlement = Some(Box::new(purchase.settlement(Err(&reason))));
                    return Err(Unsold {
                        refused: Refused::new(Reason::BadPayment, words),
                        settlement,
                    });
                }
                _ => in_doubt = true,
            }
        }
        let words = "the payment may or may not have settled; repeat the request with the same \
            payment, and do not sign another";
        Err(Refused::new(Reason::Internal, words).into())
    }

    async fn find_on_chain(
        &self,
        purchase: &Purchase,
        sale: &Sale,
    ) -> Result<Option<String>, Unsold> {
        let blocks = sale.since_block..=self.chain.head().await?.number;
        let found =
            self.chain.find_transfer(purchase.offer.asset, &purchase.signed.authorization, blocks);
        Ok(found.await?.map(|transaction| transaction.to_string()))
    }
}
