//! A dispute as its client follows it.

use std::collections::BTreeMap;

use aioum_core::{Address, Amount, SessionId, U256, Units, decimal};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::DisputeStatus;
use crate::{At, Chain, Error, contracts::DisputeManager};

/// Few enough for a public RPC endpoint.
const READS_AT_ONCE: usize = 4;

/// Where a dispute stands, and what its verdict has moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DisputeReport {
    /// Its number.
    pub id: u64,
    /// The disputed session.
    pub session: SessionId,
    /// Whom it is against.
    pub operator: Address,
    /// The verdict, unless it is open.
    pub status: DisputeStatus,
    /// The escrow that the verdict gave back. `None` for a token that the network does not name.
    pub refund: Option<Amount>,
    /// What was cut from the node's stake, in ZAI's smallest unit.
    #[serde(with = "decimal")]
    pub slashed: Units,
    /// The client's part of that.
    #[serde(with = "decimal")]
    pub reward: Units,
}

impl Chain {
    /// How many disputes have been raised. Their numbers run from 1 to this.
    pub async fn dispute_count(&self) -> Result<u64, Error> {
        let count = self.call(self.deployments().dispute_manager, DisputeManager::disputeCountCall);
        Ok(count.await?.try_into().unwrap_or(u64::MAX))
    }

    /// The disputes that a client has raised, by number, each with the operator that it is against.
    pub async fn disputes_of(&self, client: Address) -> Result<BTreeMap<u64, Address>, Error> {
        let manager = self.deployments().dispute_manager;
        let ids = self.call(manager, DisputeManager::disputesOfCall { client }).await?;
        let read = |id: U256| async move {
            let found =
                self.call(manager, DisputeManager::getDisputeCall { disputeId: id }).await?;
            Ok((id.saturating_to(), found.operator))
        };
        stream::iter(ids).map(read).buffered(READS_AT_ONCE).try_collect().await
    }

    /// The dispute of that number, if there is one.
    pub async fn dispute_report(&self, id: u64) -> Result<Option<DisputeReport>, Error> {
        let call = DisputeManager::getDisputeCall { disputeId: U256::from(id) };
        let found = self.call(self.deployments().dispute_manager, call).await?;
        let Some(status) = DisputeStatus::from_code(found.status) else { return Ok(None) };
        let session = SessionId(found.sessionId);
        let token = self.session(session, At::Latest).await?.map(|session| session.asset);
        let asset = token.and_then(|token| self.deployments().asset_at(token));
        Ok(Some(DisputeReport {
            id,
            session,
            operator: found.operator,
            status,
            refund: asset.map(|asset| asset.amount(found.refund)),
            slashed: found.slashed,
            reward: found.reward,
        }))
    }
}
