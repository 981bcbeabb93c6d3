//! What a node has earned.

use aioum_core::{Address, ServiceId, Session, SessionStatus, Units, decimal, split};
use serde::{Deserialize, Serialize};

/// The totals of one service in one asset, in that asset's smallest unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Earnings {
    /// The listing.
    pub service_id: ServiceId,
    /// The token, or [`ETH`](aioum_core::ETH).
    pub asset: Address,
    /// All sessions so far.
    pub sessions: u64,
    /// Those that still hold a deposit.
    pub open_sessions: u64,
    /// The calls that were billed.
    pub calls: u64,
    /// What has been paid out on chain, before the protocol's fee and the stakers' share.
    #[serde(with = "decimal")]
    pub collected: Units,
    /// The operator's part of that.
    #[serde(with = "decimal")]
    pub net: Units,
    /// What is billed and can still be collected.
    #[serde(with = "decimal")]
    pub uncollected: Units,
    /// What was billed on sessions that a dispute, a deadline or a reorg ended first.
    #[serde(with = "decimal")]
    pub lost: Units,
}

impl Earnings {
    pub(super) fn none_for(session: &Session) -> Self {
        Self { service_id: session.service_id, asset: session.asset, ..Self::default() }
    }

    /// Counts a session on which `calls` were billed.
    pub(super) fn add(&mut self, session: &Session, calls: u64) {
        let Session { status, price, spent, protocol_fee_bps, delegator_share_bps, .. } = *session;
        let unpaid = price.saturating_mul(calls.into()).saturating_sub(spent);
        self.sessions += 1;
        self.calls += calls;
        self.collected += spent;
        self.net += split(spent, protocol_fee_bps, delegator_share_bps).map_or(0, |s| s.operator);
        if matches!(status, SessionStatus::Open | SessionStatus::Disputed) {
            self.open_sessions += 1;
            self.uncollected += unpaid;
        } else {
            self.lost += unpaid;
        }
    }
}
