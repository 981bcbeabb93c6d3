//! Headers whose value is JSON in base64.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Serialize, de::DeserializeOwned};

/// On a node's answer: the [`SignedReceipt`](crate::SignedReceipt).
pub const RECEIPT: &str = "aioum-receipt";
/// x402's offer, on a 402.
pub const PAYMENT_REQUIRED: &str = "payment-required";
/// x402's payment, on the retry.
pub const PAYMENT_SIGNATURE: &str = "payment-signature";
/// x402's account of the settlement, on the answer.
pub const PAYMENT_RESPONSE: &str = "payment-response";
/// The payment in version 1 of x402.
pub const X_PAYMENT: &str = "x-payment";
/// The account of the settlement in version 1 of x402.
pub const X_PAYMENT_RESPONSE: &str = "x-payment-response";

/// The longest value that is read.
pub const MAX_LEN: usize = 64 * 1024;

/// Why a header's value cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum HeaderError {
    #[error("the header has {0} bytes, and the limit is {MAX_LEN}")]
    TooLong(usize),
    #[error("the header is not padded standard base64: {0}")]
    Base64(#[from] base64::DecodeError),
    #[error("the header does not hold the expected JSON: {0}")]
    Json(#[from] serde_json::Error),
}

/// Writes a value.
pub fn encode(value: &impl Serialize) -> String {
    STANDARD.encode(super::request::to_json(value))
}

/// Reads a value.
pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T, HeaderError> {
    if value.len() > MAX_LEN {
        return Err(HeaderError::TooLong(value.len()));
    }
    Ok(serde_json::from_slice(&STANDARD.decode(value.trim_ascii())?)?)
}
