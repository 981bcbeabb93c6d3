//! Vouchers: the only thing that lets a node take money.

use alloy_primitives::{Address, B256, U256};
use serde_json::json;

use crate::{
    Domain, LocalSigner, SessionId, Signature, SignatureError, SigningRequest, Units, eip712,
};

/// A signed ceiling on what a session's operator may take, in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voucher {
    /// The ceiling.
    pub cumulative_amount: Units,
    /// The signature of the session's signer.
    pub signature: Signature,
}

impl Voucher {
    /// Signs a voucher.
    pub fn sign(signer: &LocalSigner, domain: &Domain, session: SessionId, amount: Units) -> Self {
        let digest = domain.voucher_digest(session, U256::from(amount));
        Self { cumulative_amount: amount, signature: signer.sign_digest(&digest) }
    }

    /// Asks a wallet for a voucher, on a plain session.
    pub fn request(domain: &Domain, session: SessionId, amount: U256) -> SigningRequest {
        eip712::request(
            &domain.eip712(),
            &eip712::PaymentVoucher { sessionId: session.0, cumulativeAmount: amount },
            json!({"sessionId": session, "cumulativeAmount": amount.to_string()}),
            format!("Let the operator take up to {amount} base units from session {session}"),
        )
    }
}

/// The EIP-712 hash of a voucher. To hash many, keep a [`Domain`].
pub fn voucher_digest(
    chain_id: u64,
    payment_manager: Address,
    session_id: SessionId,
    cumulative_amount: U256,
) -> B256 {
    Domain::new(chain_id, payment_manager).voucher_digest(session_id, cumulative_amount)
}

/// Signs a voucher.
pub fn sign_voucher(
    signer: &LocalSigner,
    chain_id: u64,
    payment_manager: Address,
    session_id: SessionId,
    cumulative_amount: U256,
) -> Signature {
    signer.sign_digest(&voucher_digest(chain_id, payment_manager, session_id, cumulative_amount))
}

/// Who signed a voucher. It refuses exactly the signatures that the contract refuses.
pub fn recover_voucher_signer(
    chain_id: u64,
    payment_manager: Address,
    session_id: SessionId,
    cumulative_amount: U256,
    signature: &[u8],
) -> Result<Address, SignatureError> {
    let digest = voucher_digest(chain_id, payment_manager, session_id, cumulative_amount);
    Ok(Signature::from_slice(signature)?.recover(&digest)?.address())
}
