//! The AIOUM payment protocol, with no IO, clock, randomness or async of its own.

mod amount;
mod curve;
pub mod decimal;
mod deployments;
mod domain;
mod eip712;
pub mod funding;
pub mod relay;
mod session;
mod signature;
mod signer;
mod split;
mod voucher;

pub use alloy_primitives::{Address, B256, Bytes, U256};

pub use crate::{
    amount::{Amount, AmountError, Asset, Units, format_units, parse_amount, parse_units},
    deployments::{DEVNET_CHAIN_ID, Deployments, DeploymentsError, ETH, PERMIT2},
    domain::Domain,
    session::{Redemption, ServiceId, Session, SessionId, SessionStatus, Terms, Timestamp, TopUp},
    signature::{PublicKey, Signature, SignatureError},
    signer::{KeyError, LocalSigner, Payload, Signer, SignerError, SigningRequest},
    split::{SharesTooLarge, Split, split},
    voucher::{Voucher, recover_voucher_signer, sign_voucher, voucher_digest},
};
