//! A dispute as the node keeps and reports it.

use std::fmt;

use aioum_chain::{
    At, Chain, DisputeStatus, Error,
    contracts::{CommitRevealArbitrator as Arbitrator, DisputeManager},
};
use aioum_core::{Address, SessionId, Timestamp, U256, decimal, node::Trial};
use serde::{Deserialize, Serialize};

/// A dispute against the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dispute {
    /// Its number.
    #[serde(with = "decimal")]
    pub id: u64,
    /// How far it has got.
    pub stage: Stage,
    /// Who raised it.
    pub client: Address,
    /// The disputed session.
    pub session_id: SessionId,
    /// When it can be closed, unless it goes to governance first.
    pub stale_at: Timestamp,
}

/// How far a dispute has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The operator has not answered.
    Raised,
    /// It waits for the jury, or for the time to appeal to pass.
    Answered,
    /// The jury is for the client, and the operator can still appeal.
    Losing,
    /// Governance may overturn the jury's verdict.
    Appealed,
    /// The jury had no verdict, and governance may rule.
    Escalated,
    /// The client won.
    Upheld,
    /// The operator won.
    Rejected,
    /// No verdict came in time.
    TimedOut,
}

/// A dispute with what is needed to act on it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub dispute: Dispute,
    pub arbitrator: Address,
    /// `None` once it is closed.
    pub trial: Option<Trial>,
}

impl Stage {
    /// Whether the dispute has not ended.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Upheld | Self::Rejected | Self::TimedOut)
    }

    /// Whether the client froze the node's money and won nothing.
    pub(super) fn bars_client(self) -> bool {
        matches!(self, Self::Rejected | Self::TimedOut)
    }

    fn of(status: DisputeStatus, trial: &Trial) -> Self {
        match (status, trial.is_escalated, trial.is_upheld) {
            (DisputeStatus::Upheld, ..) => Self::Upheld,
            (DisputeStatus::Rejected, ..) => Self::Rejected,
            (DisputeStatus::TimedOut, ..) => Self::TimedOut,
            (DisputeStatus::Open, true, Some(_)) => Self::Appealed,
            (DisputeStatus::Open, true, None) => Self::Escalated,
            (DisputeStatus::Open, false, Some(true)) => Self::Losing,
            (DisputeStatus::Open, false, _) if trial.is_answered => Self::Answered,
            (DisputeStatus::Open, false, _) => Self::Raised,
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

impl Case {
    /// `None` unless the chain has such a dispute against `operator`.
    pub async fn read(
        chain: &Chain,
        operator: Address,
        id: u64,
        at: At,
    ) -> Result<Option<Self>, Error> {
        let call = DisputeManager::getDisputeCall { disputeId: U256::from(id) };
        let found = chain.call_at(chain.deployments().dispute_manager, call, at).await?;
        let status = DisputeStatus::from_code(found.status).filter(|_| found.operator == operator);
        let Some(status) = status else { return Ok(None) };
        let is_open = status == DisputeStatus::Open;
        let trial = Trial {
            is_answered: !found.answerURI.is_empty(),
            is_escalated: found.escalated,
            is_upheld: if is_open { verdict(chain, found.arbitrator, id, at).await? } else { None },
            stale_at: found.staleAt.to(),
        };
        let dispute = Dispute {
            id,
            stage: Stage::of(status, &trial),
            client: found.client,
            session_id: SessionId(found.sessionId),
            stale_at: trial.stale_at,
        };
        Ok(Some(Self { dispute, arbitrator: found.arbitrator, trial: is_open.then_some(trial) }))
    }
}

/// Whether the jury upholds it. An arbitrator that is no staked jury carries out its own verdicts.
async fn verdict(chain: &Chain, jury: Address, id: u64, at: At) -> Result<Option<bool>, Error> {
    let id = U256::from(id);
    let read = async {
        if !chain.call_at(jury, Arbitrator::hasVerdictCall { disputeId: id }, at).await? {
            return Ok(None);
        }
        let case = chain.call_at(jury, Arbitrator::getCaseCall { disputeId: id }, at).await?;
        Ok(Some(case.upholdWeight > case.rejectWeight))
    };
    match read.await {
        Err(Error::Reverted(_)) => Ok(None),
        outcome => outcome,
    }
}
