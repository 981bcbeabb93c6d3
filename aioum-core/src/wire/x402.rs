//! The messages of x402, which travel in the [`header`](super::header)s named after them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The offers of a 402.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequired {
    /// 1 or 2.
    pub x402_version: u8,
    /// Why payment is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What is sold. Version 1 has it in each offer instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// The ways to pay.
    pub accepts: Vec<Requirements>,
}

/// What an offer is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resource {
    /// Its URL, or `mcp://tool/<name>`.
    pub url: String,
    /// Words for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// One way to pay. Its fields are text, because other schemes and chains fill them their own way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    /// Such as `exact` or `aioum-voucher`.
    pub scheme: String,
    /// The chain.
    pub network: String,
    /// The price in base units.
    #[serde(alias = "maxAmountRequired")]
    pub amount: String,
    /// The token.
    pub asset: String,
    /// The payee.
    pub pay_to: String,
    /// How long the seller may take.
    pub max_timeout_seconds: u64,
    /// What the scheme needs besides.
    #[serde(default, deserialize_with = "object_or_null")]
    pub extra: Map<String, Value>,
}

/// A payment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentPayload {
    /// 2.
    pub x402_version: u8,
    /// What is bought.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// The offer that was taken.
    pub accepted: Requirements,
    /// The scheme's proof of payment.
    pub payload: Value,
}

/// What became of a payment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SettleResponse {
    /// Whether the money moved.
    pub success: bool,
    /// The transaction's hash, or empty.
    pub transaction: String,
    /// The chain.
    pub network: String,
    /// Who paid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer: Option<String>,
    /// Why it did not move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
}

fn object_or_null<'de, D: serde::Deserializer<'de>>(d: D) -> Result<Map<String, Value>, D::Error> {
    Ok(Option::deserialize(d)?.unwrap_or_default())
}
