//! Signing and recovering a voucher, with its hash.

use aioum_core::{Address, Domain, LocalSigner, SessionId, U256, Voucher};
use bench_timing::time;

const SESSION: SessionId = SessionId(U256::MAX);

/// One key that signs vouchers and checks them.
#[derive(Clone)]
pub struct Key {
    signer: LocalSigner,
    domain: Domain,
}

impl Key {
    pub fn new() -> Self {
        let signer = LocalSigner::from_slice(&[7; 32]).unwrap();
        Self { signer, domain: Domain::new(31337, Address::repeat_byte(1)) }
    }

    pub fn sign(&self, amount: u64) -> [u8; 65] {
        Voucher::sign(&self.signer, &self.domain, SESSION, amount.into()).signature.to_bytes()
    }

    pub fn check(&self, amount: u64, signature: &[u8]) {
        let digest = self.domain.voucher_digest(SESSION, U256::from(amount));
        let key = aioum_core::Signature::from_slice(signature).unwrap().recover(&digest).unwrap();
        assert_eq!(key.address(), self.signer.address());
    }
}

pub fn measure() {
    let key = Key::new();
    time("sign", |amount| key.sign(amount));
    let signatures: Vec<_> = (0..256).map(|amount| key.sign(amount)).collect();
    time("recover", |count| key.check(count % 256, &signatures[count as usize % 256]));
}
