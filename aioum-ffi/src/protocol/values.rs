//! Amounts, headers and other values that need no session.

use aioum_core::{Amount, Split, Units, wire::Challenge};

use crate::{AioumError, Result, types::Bytes32};

/// Reads text such as `2.01 USDC` exactly.
#[uniffi::export]
pub fn parse_amount(text: &str) -> Result<Amount> {
    Ok(aioum_core::parse_amount(text)?)
}

/// Writes an amount as `2.01 USDC`.
#[uniffi::export]
pub fn format_amount(amount: Amount) -> Result<String> {
    Ok(amount.to_string())
}

/// Reads the `AIOUMVoucher` challenge of a `WWW-Authenticate` header.
#[uniffi::export]
pub fn parse_challenge(header: &str) -> Result<Challenge> {
    Ok(aioum_core::parse_challenge(header)?)
}

/// Splits a session's running total as the contract does.
#[uniffi::export]
pub fn split_fees(gross: Units, protocol_fee_bps: u16, delegator_share_bps: u16) -> Result<Split> {
    aioum_core::split(gross, protocol_fee_bps, delegator_share_bps).map_err(AioumError::argument)
}

/// A contract's ABI as JSON.
#[uniffi::export]
pub fn abi_of(contract: &str) -> Result<String> {
    Ok(aioum_core::abi_of(contract).map_err(AioumError::argument)?.to_owned())
}

/// Secure random bytes, for a session key, a salt or a nonce.
#[uniffi::export]
pub fn random_bytes32() -> Result<Bytes32> {
    let mut bytes = Bytes32::ZERO;
    getrandom::fill(bytes.as_mut_slice()).map_err(AioumError::internal)?;
    Ok(bytes)
}
