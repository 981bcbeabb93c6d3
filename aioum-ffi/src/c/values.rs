//! Amounts, challenges, ABIs and deployments.

use std::{ffi::c_char, mem::MaybeUninit};

use super::{boundary::*, plain::*, status::aioum_status};
use crate::{protocol::*, types::units};

/// What a node says that a call costs. Check it against the chain before paying.
#[repr(C)]
pub struct aioum_challenge {
    /// The chain's CAIP-2 name, such as "eip155:8453".
    network: [c_char; 64],
    asset: aioum_address,
    amount: aioum_uint,
    pay_to: aioum_address,
}

/// The shares of what a session was billed.
#[repr(C)]
pub struct aioum_split {
    treasury: aioum_uint,
    stakers: aioum_uint,
    operator_share: aioum_uint,
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn aioum_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Secure random bytes, for a session key, a salt or a nonce.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_bytes32_random(
    out: Option<&mut MaybeUninit<aioum_bytes32>>,
) -> aioum_status {
    give(out, || Ok(aioum_bytes32 { bytes: random_bytes32()?.0 }))
}

/// Reads text such as "2.01 USDC" exactly.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_amount_parse(
    text: aioum_str,
    out: Option<&mut MaybeUninit<aioum_amount>>,
) -> aioum_status {
    give(out, || aioum_amount::new(parse_amount(text.text("text")?)?))
}

/// So many base units of "USDC", "USDT" or "ETH".
#[unsafe(no_mangle)]
pub extern "C" fn aioum_amount_from_units(
    asset: aioum_str,
    base_units: aioum_str,
    out: Option<&mut MaybeUninit<aioum_amount>>,
) -> aioum_status {
    give(out, || {
        let asset: aioum_core::Asset = asset.text("asset")?.parse()?;
        aioum_amount::new(asset.amount(units(base_units.bytes("base_units")?)?))
    })
}

/// Reads the AIOUMVoucher challenge of a WWW-Authenticate header.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_challenge_parse(
    header: aioum_str,
    out: Option<&mut MaybeUninit<aioum_challenge>>,
) -> aioum_status {
    give(out, || {
        let challenge = parse_challenge(header.text("header")?)?;
        Ok(aioum_challenge {
            network: to_chars(challenge.network)?,
            asset: aioum_address::new(challenge.asset)?,
            amount: aioum_uint::new(challenge.amount)?,
            pay_to: aioum_address::new(challenge.pay_to)?,
        })
    })
}

/// Splits a session's running total as the contract does.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_split_fees(
    gross: aioum_str,
    protocol_fee_bps: u16,
    delegator_share_bps: u16,
    out: Option<&mut MaybeUninit<aioum_split>>,
) -> aioum_status {
    give(out, || {
        let split =
            split_fees(units(gross.bytes("gross")?)?, protocol_fee_bps, delegator_share_bps)?;
        Ok(aioum_split {
            treasury: aioum_uint::new(split.treasury)?,
            stakers: aioum_uint::new(split.stakers)?,
            operator_share: aioum_uint::new(split.operator)?,
        })
    })
}

/// The ABI of a contract, such as "PaymentManager", as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_abi_of(
    contract: aioum_str,
    out: Option<&mut MaybeUninit<aioum_buffer>>,
) -> aioum_status {
    give(out, || abi_of(contract.text("contract")?).map(aioum_buffer::new))
}

/// Reads the text of a deployments file.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_deployments_parse(
    json: aioum_str,
    out: Option<&mut MaybeUninit<Box<Deployments>>>,
) -> aioum_status {
    give(out, || Deployments::new(json.text("json")?).map(Box::new))
}

/// The domain of this deployment's signatures.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_deployments_domain(
    deployments: Option<&Deployments>,
    out: Option<&mut MaybeUninit<aioum_domain>>,
) -> aioum_status {
    give(out, || aioum_domain::new(required("deployments", deployments)?.domain()))
}

/// The address or URL with that name in the file, such as "usdc" or "facilitatorUrl".
/// `out->data` is NULL if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn aioum_deployments_entry(
    deployments: Option<&Deployments>,
    name: aioum_str,
    out: Option<&mut MaybeUninit<aioum_buffer>>,
) -> aioum_status {
    give(out, || {
        Ok(aioum_buffer::optional(required("deployments", deployments)?.entry(name.text("name")?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn aioum_deployments_free(deployments: Option<Box<Deployments>>) {
    drop(deployments);
}
