//! What became of a plan.

use aioum_chain::{
    Receipt, Sender,
    contracts::{DisputeManager::DisputeRaised, ServiceRegistry::ServiceRegistered},
};
use aioum_core::{B256, Deployments};
use serde::Serialize;

use crate::{
    Id, Result,
    contracts::{
        AIOUMGovernor::ProposalCreated, StakingManager::UnbondingStarted,
        ValidationRegistry::ValidationRequested,
    },
};

/// A plan that was carried out.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// The hash of each transaction.
    pub transactions: Vec<B256>,
    /// The number of the unbonding, listing, dispute, validation or proposal that it created.
    pub id: Option<Id>,
}

impl Sent {
    /// The last transaction of the plan that [`Plan::send`](crate::Plan::send) sent under this key,
    /// unless it failed or the sender has [forgotten](Sender::forget) the key.
    ///
    /// Ask before planning again: the step itself may have made a second one impossible.
    pub async fn earlier(sender: &Sender, key: &str) -> Result<Option<Self>> {
        let Some(pending) = sender.find(key).await? else { return Ok(None) };
        Ok(Some(Self::of(sender.chain().deployments(), &[pending.mined().await?])))
    }

    pub(crate) fn of(at: &Deployments, receipts: &[Receipt]) -> Self {
        let transactions = receipts.iter().map(|receipt| receipt.tx_hash).collect();
        Self { transactions, id: receipts.last().and_then(|receipt| created_by(at, receipt)) }
    }
}

fn created_by(at: &Deployments, receipt: &Receipt) -> Option<Id> {
    (receipt.events::<UnbondingStarted>(at.staking_manager).map(|event| event.id))
        .chain(receipt.events::<ServiceRegistered>(at.service_registry).map(|e| e.serviceId))
        .chain(receipt.events::<DisputeRaised>(at.dispute_manager).map(|e| e.disputeId))
        .chain(receipt.events::<ValidationRequested>(at.validation_registry).map(|e| e.id))
        .chain(receipt.events::<ProposalCreated>(at.governor).map(|e| e.proposalId))
        .next()
        .map(Id)
}
