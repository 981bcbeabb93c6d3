//! libsecp256k1.

use alloy_primitives::{Address, B256, Signature};
use secp256k1::{Message, PublicKey, SECP256K1, SecretKey, ecdh};

#[derive(Clone, Copy)]
pub(crate) struct Point(PublicKey);

impl Point {
    pub(crate) fn recover(signature: &Signature, digest: &B256) -> Option<Self> {
        signature.recover_from_prehash_secp256k1(digest).ok().map(Self)
    }

    pub(crate) fn address(&self) -> Address {
        Address::from_raw_public_key(&self.0.serialize_uncompressed()[1..])
    }
}

#[derive(Clone)]
pub(crate) struct Scalar(SecretKey);

impl Scalar {
    pub(crate) fn new(bytes: [u8; 32]) -> Option<Self> {
        SecretKey::from_byte_array(bytes).ok().map(Self)
    }

    pub(crate) fn bytes(&self) -> [u8; 32] {
        self.0.secret_bytes()
    }

    pub(crate) fn point(&self) -> Point {
        Point(self.0.public_key(SECP256K1))
    }

    pub(crate) fn sign(&self, digest: &B256) -> Signature {
        SECP256K1.sign_ecdsa_recoverable(Message::from_digest(digest.0), &self.0).into()
    }

    /// The x coordinate of the Diffie-Hellman point.
    pub(crate) fn shared_secret(&self, other: &Point) -> B256 {
        B256::from_slice(&ecdh::shared_secret_point(&other.0, &self.0)[..32])
    }
}

impl Drop for Scalar {
    fn drop(&mut self) {
        self.0.non_secure_erase();
    }
}
