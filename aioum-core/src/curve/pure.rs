//! k256, for targets without a C compiler.

use alloy_primitives::{Address, B256, Signature};
use k256::ecdsa::{SigningKey, VerifyingKey};

#[derive(Clone, Copy)]
pub(crate) struct Point(VerifyingKey);

impl Point {
    pub(crate) fn recover(signature: &Signature, digest: &B256) -> Option<Self> {
        signature.recover_from_prehash(digest).ok().map(Self)
    }

    pub(crate) fn address(&self) -> Address {
        Address::from_public_key(&self.0)
    }
}

#[derive(Clone)]
pub(crate) struct Scalar(SigningKey);

impl Scalar {
    pub(crate) fn new(bytes: [u8; 32]) -> Option<Self> {
        SigningKey::from_slice(&bytes).ok().map(Self)
    }

    pub(crate) fn bytes(&self) -> [u8; 32] {
        self.0.to_bytes().into()
    }

    pub(crate) fn point(&self) -> Point {
        Point(*self.0.verifying_key())
    }

    pub(crate) fn sign(&self, digest: &B256) -> Signature {
        let signed = self.0.sign_prehash_recoverable(digest.as_slice());
        signed.expect("a valid key signs any 32 bytes").into()
    }

    /// The x coordinate of the Diffie-Hellman point.
    pub(crate) fn shared_secret(&self, other: &Point) -> B256 {
        let shared = k256::ecdh::diffie_hellman(self.0.as_nonzero_scalar(), other.0.as_affine());
        B256::from_slice(shared.raw_secret_bytes())
    }
}
