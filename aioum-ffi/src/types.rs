//! How the core's own types cross the boundary. `uniffi.toml` names each language's type for them.
//!
//! No error here repeats a value, since people pass keys in the wrong place.

use std::str::FromStr;

use aioum_core::{
    Address, Amount, Asset, B256, ServiceId, SessionId, SessionStatus, Split, Tally, Terms, U256,
    Units, decimal, funding::TokenDomain, wire::Challenge,
};

use crate::{AioumError, Result};

pub type Bytes32 = B256;
pub type Uint256 = U256;

uniffi::custom_type!(Address, String, {
    remote,
    lower: |address| address.to_string(),
    try_lift: |text| Ok(address(text.as_bytes())?),
});
uniffi::custom_type!(Asset, String, {
    remote,
    lower: |asset| asset.to_string(),
    try_lift: |text| Ok(text.parse::<Asset>().map_err(AioumError::from)?),
});
uniffi::custom_type!(Bytes32, Vec<u8>, {
    remote,
    lower: |bytes| bytes.to_vec(),
    try_lift: |bytes| Ok(fixed("a hash, nonce or salt", &bytes)?),
});
uniffi::custom_type!(SessionId, String, {
    remote,
    lower: |id| id.to_string(),
    try_lift: |text| Ok(SessionId(uint256(text.as_bytes())?)),
});
uniffi::custom_type!(Uint256, String, {
    remote,
    lower: |number| number.to_string(),
    try_lift: |text| Ok(uint256(text.as_bytes())?),
});
uniffi::custom_type!(Units, String, {
    remote,
    lower: |units| units.to_string(),
    try_lift: |text| Ok(units(text.as_bytes())?),
});

/// A sum of one asset.
#[uniffi::remote(Record)]
struct Amount {
    /// What is counted.
    asset: Asset,
    /// How much, in the asset's smallest unit.
    units: Units,
}

/// What a node says that a call costs. Check it against the chain before paying.
#[uniffi::remote(Record)]
struct Challenge {
    /// The chain's CAIP-2 name, such as `eip155:8453`.
    network: String,
    /// The token, or the zero address for ETH.
    asset: Address,
    /// The price of one call.
    amount: Units,
    /// The operator.
    pay_to: Address,
}

/// Where a session stands, numbered as in the contract.
#[uniffi::remote(Enum)]
#[repr(u8)]
enum SessionStatus {
    None = 0,
    Open = 1,
    Settled = 2,
    Reclaimed = 3,
    Disputed = 4,
    Refunded = 5,
}

/// The shares of what a session was billed.
#[uniffi::remote(Record)]
struct Split {
    treasury: Units,
    stakers: Units,
    operator: Units,
}

/// A session's running totals.
#[uniffi::remote(Record)]
struct Tally {
    /// Calls whose result was received and verified.
    paid: Units,
    /// Calls that were billed, but whose result the node no longer has.
    lost: Units,
    /// The highest voucher.
    signed: Units,
}

/// Everything that a payer agrees to when it opens a session.
#[uniffi::remote(Record)]
struct Terms {
    /// Who pays and is refunded.
    client: Address,
    service_id: ServiceId,
    operator: Address,
    /// The token, or the zero address for ETH.
    asset: Address,
    /// The first deposit.
    deposit: Units,
    /// The address of the key that signs vouchers.
    session_key: Address,
    /// The open fails if a call costs more.
    max_price: Units,
    /// Random bytes that tell equal terms apart.
    salt: Bytes32,
}

/// The name and version in a token's own EIP-712 domain: `USD Coin` and `2` for USDC on Base.
#[uniffi::remote(Record)]
struct TokenDomain {
    name: String,
    version: String,
}

/// One PaymentManager on one chain. Take it from your own configuration, never from a node.
#[derive(Clone, Copy, Debug, uniffi::Record)]
pub struct Domain {
    pub chain_id: u64,
    pub payment_manager: Address,
}

impl From<Domain> for aioum_core::Domain {
    fn from(domain: Domain) -> Self {
        Self::new(domain.chain_id, domain.payment_manager)
    }
}

impl From<aioum_core::Domain> for Domain {
    fn from(domain: aioum_core::Domain) -> Self {
        Self { chain_id: domain.chain_id(), payment_manager: domain.payment_manager() }
    }
}

pub fn address(text: &[u8]) -> Result<Address> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.trim().parse().ok());
    parsed.ok_or_else(|| AioumError::argument("an address is 0x and 40 hex digits"))
}

pub fn uint256(text: &[u8]) -> Result<U256> {
    whole_number(text, "an id or a voucher's amount is a whole number from 0 to 2^256 - 1")
}

pub fn units(text: &[u8]) -> Result<Units> {
    whole_number(text, "base units are a whole number from 0 to 2^128 - 1")
}

fn whole_number<T: FromStr>(text: &[u8], rule: &str) -> Result<T> {
    let parsed = str::from_utf8(text).ok().and_then(|text| decimal::parse(text.trim()).ok());
    parsed.ok_or_else(|| AioumError::argument(rule))
}

pub fn fixed<T: for<'a> TryFrom<&'a [u8]>>(what: &str, bytes: &[u8]) -> Result<T> {
    T::try_from(bytes).map_err(|_| {
        AioumError::argument(format!("{what} has {} bytes, not {}", size_of::<T>(), bytes.len()))
    })
}
