//! The AIOUM payment protocol, with no IO, clock, randomness or async of its own.

mod abi;
mod amount;
mod call;
mod curve;
pub mod decimal;
mod deployments;
mod domain;
mod eip712;
pub mod funding;
mod hello;
pub mod node;
mod payer;
mod rating;
mod receipt;
pub mod relay;
mod session;
mod signature;
mod signer;
mod split;
mod voucher;
pub mod wire;

pub use alloy_primitives::{Address, B256, Bytes, U256};

pub use crate::{
    abi::{ABIS, UnknownContract, abi_of},
    amount::{Amount, AmountError, Asset, Units, format_units, parse_amount, parse_units},
    call::{Call, CallId, Operation, Payment, request_hash, response_hash},
    deployments::{DEVNET_CHAIN_ID, Deployments, DeploymentsError, ETH, PERMIT2},
    domain::Domain,
    hello::{Hello, Impostor},
    payer::{Answer, Hold, Payer, PayerConfig, Tally},
    rating::Experience,
    receipt::{Outcome, Receipt, ReceiptError, SignedReceipt},
    session::{Redemption, ServiceId, Session, SessionId, SessionStatus, Terms, Timestamp, TopUp},
    signature::{PublicKey, Signature, SignatureError},
    signer::{KeyError, LocalSigner, Payload, Signer, SignerError, SigningRequest},
    split::{SharesTooLarge, Split, split},
    voucher::{Voucher, recover_voucher_signer, sign_voucher, voucher_digest},
    wire::parse_challenge,
};
