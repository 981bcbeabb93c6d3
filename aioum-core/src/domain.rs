//! The chain and contract that a signature is good for.

use alloy_primitives::{Address, B256, U256};
use alloy_sol_types::{Eip712Domain, SolStruct, eip712_domain};

use crate::{SessionId, Units, eip712};

/// One PaymentManager on one chain, with its EIP-712 separator worked out once.
///
/// Build it from your own configuration, never from what a node sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain {
    chain_id: u64,
    payment_manager: Address,
    separator: B256,
}

impl Domain {
    /// The domain of the PaymentManager at that address.
    pub fn new(chain_id: u64, payment_manager: Address) -> Self {
        let unhashed = Self { chain_id, payment_manager, separator: B256::ZERO };
        Self { separator: unhashed.eip712().separator(), ..unhashed }
    }

    /// The chain's EIP-155 id.
    pub fn chain_id(&self) -> u64 {
        self.chain_id
    }

    /// The contract that holds the escrow.
    pub fn payment_manager(&self) -> Address {
        self.payment_manager
    }

    /// The chain's CAIP-2 name, such as `eip155:8453`.
    pub fn network(&self) -> String {
        format!("eip155:{}", self.chain_id)
    }

    /// What is signed to ask the node, or the contract, to close a session.
    pub fn close_digest(&self, session: SessionId) -> B256 {
        self.digest(&eip712::CloseSession { sessionId: session.0 })
    }

    /// What a session's signer signs to rate its operator from 0 to 100.
    pub fn rating_digest(&self, session: SessionId, score: u8) -> B256 {
        self.digest(&eip712::RateSession { sessionId: session.0, score })
    }

    /// The same for a rating that holds only if the session settles for no more than `amount`.
    pub fn settlement_rating_digest(&self, session: SessionId, score: u8, amount: Units) -> B256 {
        let amount = U256::from(amount);
        self.digest(&eip712::RateSettlement { sessionId: session.0, score, amount })
    }

    /// What a voucher's signer signs.
    pub fn voucher_digest(&self, session: SessionId, cumulative_amount: U256) -> B256 {
        self.digest(&eip712::PaymentVoucher {
            sessionId: session.0,
            cumulativeAmount: cumulative_amount,
        })
    }

    pub(crate) fn digest(&self, message: &impl SolStruct) -> B256 {
        eip712::digest(&self.separator, message)
    }

    pub(crate) fn eip712(&self) -> Eip712Domain {
        eip712_domain! {
            name: "AIOUM",
            version: "2",
            chain_id: self.chain_id,
            verifying_contract: self.payment_manager,
        }
    }
}
