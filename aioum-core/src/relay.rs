//! The calls that anyone may send on a payer's behalf, as a facilitator's routes and bodies.

use alloy_primitives::{Address, B256, Bytes, U256};
use serde::{Deserialize, Serialize};

use crate::{ServiceId, SessionId, Signature, Terms, TopUp, Units, decimal};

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
}

impl Eip3009Open {
    pub(crate) fn new(terms: &Terms, valid_before: U256, signature: Bytes) -> Self {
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
#[allow(missing_docs, reason = "the fields are the contract's arguments")]
pub struct Permit2Open {
    pub terms: Terms,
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

/// Rates the operator of a closed session.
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
