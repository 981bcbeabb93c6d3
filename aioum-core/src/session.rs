//! A session as the chain knows it.

use std::{fmt, str::FromStr};

use alloy_primitives::{Address, B256, U256};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Domain, Units, Voucher, decimal, eip712};

/// Seconds since 1970. The core has no clock: callers pass the time in.
pub type Timestamp = u64;

/// A listing's number in the ServiceRegistry.
pub type ServiceId = u64;

/// The hash of a session's [`Terms`]. It prints and parses in decimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId(#[serde(with = "decimal")] pub U256);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for SessionId {
    type Err = decimal::NotDecimal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        decimal::parse(text.trim()).map(Self)
    }
}

impl From<B256> for SessionId {
    fn from(hash: B256) -> Self {
        Self(hash.into())
    }
}

impl From<SessionId> for B256 {
    fn from(id: SessionId) -> Self {
        id.0.into()
    }
}

/// Everything that a payer agrees to when it opens a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Who pays and is refunded.
    pub client: Address,
    /// What is bought.
    #[serde(with = "decimal")]
    pub service_id: ServiceId,
    /// Who sells it.
    pub operator: Address,
    /// The token, or [`ETH`](crate::ETH).
    pub asset: Address,
    /// The first deposit.
    #[serde(with = "decimal")]
    pub deposit: Units,
    /// The key that signs vouchers on a bound session, or zero for a plain one.
    pub session_key: Address,
    /// The open fails if a call costs more.
    #[serde(with = "decimal")]
    pub max_price: Units,
    /// Random bytes that tell equal terms apart.
    pub salt: B256,
}

impl Terms {
    /// The id that the contract will give this session.
    pub fn session_id(&self, domain: &Domain) -> SessionId {
        domain.digest(&self.eip712()).into()
    }

    pub(crate) fn eip712(&self) -> eip712::SessionTerms {
        eip712::SessionTerms {
            client: self.client,
            serviceId: U256::from(self.service_id),
            operator: self.operator,
            asset: self.asset,
            deposit: U256::from(self.deposit),
            sessionKey: self.session_key,
            maxPrice: U256::from(self.max_price),
            salt: self.salt,
        }
    }

    pub(crate) fn shown(&self) -> Value {
        json!(self)
    }
}

/// More escrow for an open session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopUp {
    /// The session.
    pub session_id: SessionId,
    /// Its total deposit before this one, so that a repeat deposits once.
    #[serde(with = "decimal")]
    pub deposited: Units,
    /// What is added.
    #[serde(with = "decimal")]
    pub amount: Units,
}

impl TopUp {
    pub(crate) fn eip712(&self) -> eip712::TopUp {
        eip712::TopUp {
            sessionId: self.session_id.0,
            deposited: U256::from(self.deposited),
            amount: U256::from(self.amount),
        }
    }
}

/// Where a session stands, numbered as in the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SessionStatus {
    /// Never opened.
    None = 0,
    /// Calls can be paid.
    Open = 1,
    /// Closed by the operator.
    Settled = 2,
    /// Closed after its deadline, with the rest refunded.
    Reclaimed = 3,
    /// Frozen until a dispute ends.
    Disputed = 4,
    /// Closed by a dispute, with the rest refunded.
    Refunded = 5,
}

impl SessionStatus {
    /// The status with that number in the contract.
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::None, Self::Open, Self::Settled, Self::Reclaimed, Self::Disputed, Self::Refunded]
            .into_iter()
            .find(|status| *status as u8 == code)
    }

    /// Whether the escrow has been paid out for good.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Settled | Self::Reclaimed | Self::Refunded)
    }
}

/// A session's record in the PaymentManager.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// Its id.
    pub id: SessionId,
    /// Where it stands.
    pub status: SessionStatus,
    /// Who pays and is refunded.
    pub client: Address,
    /// Who sells.
    pub operator: Address,
    /// What is bought.
    #[serde(with = "decimal")]
    pub service_id: ServiceId,
    /// The token, or [`ETH`](crate::ETH).
    pub asset: Address,
    /// Who signs vouchers.
    pub signer: Address,
    /// Whether `signer` is a session key, so that every request needs a MAC.
    pub bound: bool,
    /// The price of a call, fixed at open.
    #[serde(with = "decimal")]
    pub price: Units,
    /// All that was put in.
    #[serde(with = "decimal")]
    pub deposited: Units,
    /// All that the operator has taken.
    #[serde(with = "decimal")]
    pub spent: Units,
    /// The treasury's share, in basis points.
    pub protocol_fee_bps: u16,
    /// The stakers' share, in basis points.
    pub delegator_share_bps: u16,
    /// Seconds from an open or a claim to the deadline.
    pub timeout: u64,
    /// After this anyone may return the rest to the client.
    pub deadline: Timestamp,
    /// Whether the client has asked to leave, which stops the deadline from being renewed.
    pub close_requested: bool,
}

/// What a node asks the PaymentManager to pay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redemption {
    /// The session.
    pub session_id: SessionId,
    /// The running total to take: the bill, which may be less than the voucher.
    pub amount: Units,
    /// The voucher that covers it. A session that was never used has none.
    pub voucher: Option<Voucher>,
    /// Whether to settle and refund the rest, or to claim and stay open.
    pub close: bool,
}
