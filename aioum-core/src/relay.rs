//! The calls that anyone may send on a payer's behalf, as a facilitator's routes and bodies.

use alloy_primitives::{Address, B256, Bytes, U256};
use serde::{Deserialize, Serialize};

use crate::{
    Domain, Payer, PayerConfig, ServiceId, Session, SessionId, Signature, Terms, TopUp, Units,
    decimal,
};

/// A call whose sender only pays the gas. It serialises as its route's body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "each body is documented")]
pub enum Relayed {
    OpenEip3009(Eip3009Open),
    OpenPermit2(Permit2Open),
    TopUpEip3009(Eip3009TopUp),
    TopUpPermit2(Permit2TopUp),
    RequestClose(RequestClose),
    Reclaim(Reclaim),
    Rate(Rate),
}

impl Relayed {
    /// The facilitator's path for this call.
    pub fn path(&self) -> &'static str {
        match self {
            Self::OpenEip3009(_) => "/open/eip3009",
            Self::OpenPermit2(_) => "/open/permit2",
            Self::TopUpEip3009(_) => "/topup/eip3009",
            Self::TopUpPermit2(_) => "/topup/permit2",
            Self::RequestClose(_) => "/close",
            Self::Reclaim(_) => "/reclaim",
            Self::Rate(_) => "/rate",
        }
    }

    /// What the payer has agreed to pay for this call.
    pub fn relay_fee(&self) -> Option<RelayFee> {
        match self {
            Self::OpenEip3009(open) => open.relay_fee,
            Self::OpenPermit2(open) => open.relay_fee,
            Self::TopUpEip3009(top_up) => top_up.relay_fee,
            Self::TopUpPermit2(top_up) => top_up.relay_fee,
            Self::RequestClose(_) | Self::Reclaim(_) | Self::Rate(_) => None,
        }
    }

    /// Reads a body that was posted to `path`. `None` means that there is no such route.
    pub fn parse(path: &str, body: &[u8]) -> Option<serde_json::Result<Self>> {
        use serde_json::from_slice;
        Some(match path {
            "/open/eip3009" => from_slice(body).map(Self::OpenEip3009),
            "/open/permit2" => from_slice(body).map(Self::OpenPermit2),
            "/topup/eip3009" => from_slice(body).map(Self::TopUpEip3009),
            "/topup/permit2" => from_slice(body).map(Self::TopUpPermit2),
            "/close" => from_slice(body).map(Self::RequestClose),
            "/reclaim" => from_slice(body).map(Self::Reclaim),
            "/rate" => from_slice(body).map(Self::Rate),
            _ => return None,
        })
    }
}

/// What a payer pays a relay for sending one deposit. It leaves the payer's account with the
/// deposit and in its token, and never enters escrow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelayFee {
    /// Who is paid, whoever sends the deposit. Only a payer that sends it itself keeps the fee.
    pub relay: Address,
    /// How much.
    #[serde(with = "decimal")]
    pub amount: Units,
}

/// A facilitator's answer to `GET /health`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct RelayHealth {
    /// The account that pays the gas.
    pub relayer: Address,
    /// What it charges for a deposit, if anything.
    #[serde(default, with = "decimal::option")]
    pub fee: Option<Units>,
}

/// The most that a payer pays a relay for one deposit: ten cents, in USDC or USDT.
pub const MAX_RELAY_FEE: Units = 100_000;

/// A facilitator asks for more than [`MAX_RELAY_FEE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the facilitator charges {0} units for a deposit, above the limit of {MAX_RELAY_FEE}; nothing \
     was signed, so use another facilitator or none"
)]
pub struct FeeTooHigh(pub Units);

impl RelayHealth {
    /// What a deposit has to pay.
    pub fn relay_fee(&self) -> Result<Option<RelayFee>, FeeTooHigh> {
        match self.fee.unwrap_or(0) {
            0 => Ok(None),
            amount @ ..=MAX_RELAY_FEE => Ok(Some(RelayFee { relay: self.relayer, amount })),
            amount => Err(FeeTooHigh(amount)),
        }
    }
}

/// A facilitator's answer once the call is mined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RelayedReply {
    /// The session that the call opened or changed.
    pub session_id: SessionId,
    /// The transaction.
    pub tx_hash: B256,
}

/// Opens a session with an EIP-3009 authorisation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eip3009Open {
    /// What is bought.
    #[serde(with = "decimal")]
    pub service_id: ServiceId,
    /// The token.
    pub asset: Address,
    /// The deposit.
    #[serde(with = "decimal")]
    pub amount: Units,
    /// The client.
    pub from: Address,
    /// The start of the authorisation's life.
    #[serde(with = "decimal")]
    pub valid_after: U256,
    /// Its end.
    #[serde(with = "decimal")]
    pub valid_before: U256,
    /// The salt of the terms. The token's own nonce is the session's id.
    pub nonce: B256,
    /// The signature in parts, unless `signature` is given.
    #[serde(default, with = "decimal::option", skip_serializing_if = "Option::is_none")]
    pub v: Option<u8>,
    /// See `v`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r: Option<U256>,
    /// See `v`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s: Option<U256>,
    /// The signature whole. A smart account's may have any length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Bytes>,
    /// Defaults to the service's operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<Address>,
    /// Defaults to zero, for a plain session.
    #[serde(default)]
    pub session_key: Address,
    /// Defaults to the deposit.
    #[serde(default, with = "decimal::option", skip_serializing_if = "Option::is_none")]
    pub max_price: Option<Units>,
    /// Defaults to none. The authorisation is for the deposit and the fee together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay_fee: Option<RelayFee>,
}

impl Eip3009Open {
    pub(crate) fn new(
        terms: &Terms,
        relay_fee: Option<RelayFee>,
        valid_before: U256,
        signature: Bytes,
    ) -> Self {
        Self {
            service_id: terms.service_id,
            asset: terms.asset,
            amount: terms.deposit,
            from: terms.client,
            valid_after: U256::ZERO,
            valid_before,
            nonce: terms.salt,
            v: None,
            r: None,
            s: None,
            signature: Some(signature),
            operator: Some(terms.operator),
            session_key: terms.session_key,
            max_price: Some(terms.max_price),
            relay_fee,
        }
    }

    /// The terms, with defaults for what the body leaves out.
    pub fn terms(&self, service_operator: Address) -> Terms {
        Terms {
            client: self.from,
            service_id: self.service_id,
            operator: self.operator.unwrap_or(service_operator),
            asset: self.asset,
            deposit: self.amount,
            session_key: self.session_key,
            max_price: self.max_price.unwrap_or(self.amount),
            salt: self.nonce,
        }
    }

    /// The signature, if the body has exactly one: `signature`, or all of `v`, `r` and `s`.
    pub fn signature_bytes(&self) -> Option<Bytes> {
        match (&self.signature, self.r, self.s, self.v) {
            (Some(whole), None, None, None) => Some(whole.clone()),
            (None, Some(r), Some(s), Some(v)) => {
                Some([B256::from(r).as_slice(), B256::from(s).as_slice(), &[v]].concat().into())
            }
            _ => None,
        }
    }
}

/// Opens a session with a Permit2 signature whose witness is the terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are the contract's arguments")]
pub struct Permit2Open {
    pub terms: Terms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay_fee: Option<RelayFee>,
    #[serde(with = "decimal")]
    pub deadline: U256,
    pub signature: Bytes,
}

/// Tops a session up with an EIP-3009 authorisation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are the contract's arguments")]
pub struct Eip3009TopUp {
    pub top_up: TopUp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay_fee: Option<RelayFee>,
    #[serde(with = "decimal")]
    pub valid_after: U256,
    #[serde(with = "decimal")]
    pub valid_before: U256,
    pub signature: Bytes,
}

/// Tops a session up with a Permit2 signature whose witness is the top-up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are the contract's arguments")]
pub struct Permit2TopUp {
    pub top_up: TopUp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay_fee: Option<RelayFee>,
    #[serde(with = "decimal")]
    pub deadline: U256,
    pub signature: Bytes,
}

/// Stops a session's deadline from being renewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestClose {
    /// The session.
    pub session_id: SessionId,
    /// Its signer's signature of [`Domain::close_digest`](crate::Domain::close_digest).
    pub signature: Signature,
}

/// Returns what is left of a session to its client, after the deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reclaim {
    /// The session.
    pub session_id: SessionId,
}

/// Rates the operator of a session that is closed, or that its client has asked to close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rate {
    /// The session.
    pub session_id: SessionId,
    /// From 0 to 100.
    pub score: u8,
    /// Its signer's signature of [`Domain::rating_digest`](crate::Domain::rating_digest).
    pub signature: Signature,
}

/// A rating that the node sends with its settlement, which saves a transaction.
///
/// The node can leave it out, and the payer then sends a [`Rate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettlementRating {
    /// From 0 to 100.
    pub score: u8,
    /// The rating is void if the node takes more than this in all.
    #[serde(with = "decimal")]
    pub amount: Units,
    /// The session's signer's signature of
    /// [`Domain::settlement_rating_digest`](crate::Domain::settlement_rating_digest).
    pub signature: Signature,
}

impl SettlementRating {
    /// Holds only for what the payer knows to be billed, so it cannot praise an overcharge.
    pub fn new(payer: &Payer, score: u8) -> Self {
        let PayerConfig { domain, session_id, session_key, .. } = payer.config();
        let amount = payer.tally().paid + payer.tally().lost;
        let digest = domain.settlement_rating_digest(*session_id, score, amount);
        Self { score, amount, signature: session_key.sign_digest(&digest) }
    }

    /// Whether the session's signer made it.
    pub fn is_signed_for(&self, domain: &Domain, session: &Session) -> bool {
        let digest = domain.settlement_rating_digest(session.id, self.score, self.amount);
        self.signature.recover(&digest).is_ok_and(|key| key.address() == session.signer)
    }
}
