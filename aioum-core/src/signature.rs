//! ECDSA signatures, in the one form that the contracts accept.

use std::fmt;

use alloy_primitives::{Address, B256, Bytes, FixedBytes};
use serde::{Deserialize, Serialize};

use crate::curve::Point;

/// 65 bytes: `r`, a low `s`, and a `v` of 27 or 28.
///
/// Nothing else can be built, so a node never holds a voucher that the contract would refuse for
/// its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "FixedBytes<65>")]
pub struct Signature(alloy_primitives::Signature);

/// Why bytes are not a usable signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum SignatureError {
    #[error("a signature has 65 bytes, not {0}")]
    Length(usize),
    #[error("a signature's last byte is 27 or 28, not {0}")]
    RecoveryByte(u8),
    #[error("the signature's s is in the upper half of the curve order")]
    HighS,
    #[error("no key could have made this signature")]
    Unrecoverable,
}

impl Signature {
    /// Checks the form of a signature. Whose it is takes [`Signature::recover`].
    pub fn from_slice(bytes: &[u8]) -> Result<Self, SignatureError> {
        let [scalars @ .., v] =
            <&[u8; 65]>::try_from(bytes).map_err(|_| SignatureError::Length(bytes.len()))?;
        if !matches!(v, 27 | 28) {
            return Err(SignatureError::RecoveryByte(*v));
        }
        let signature = alloy_primitives::Signature::from_bytes_and_parity(scalars, *v == 28);
        match signature.normalize_s() {
            Some(_) => Err(SignatureError::HighS),
            None => Ok(Self(signature)),
        }
    }

    pub(crate) fn normalized(signature: alloy_primitives::Signature) -> Self {
        Self(signature.normalized_s())
    }

    /// The 65 bytes.
    pub fn to_bytes(self) -> [u8; 65] {
        self.0.as_bytes()
    }

    /// The key that signed `digest`. Any well-formed signature gives some key: compare it.
    pub fn recover(&self, digest: &B256) -> Result<PublicKey, SignatureError> {
        Point::recover(&self.0, digest).map(PublicKey::new).ok_or(SignatureError::Unrecoverable)
    }
}

impl TryFrom<Bytes> for Signature {
    type Error = SignatureError;

    fn try_from(bytes: Bytes) -> Result<Self, SignatureError> {
        Self::from_slice(&bytes)
    }
}

impl From<Signature> for FixedBytes<65> {
    fn from(signature: Signature) -> Self {
        signature.to_bytes().into()
    }
}

impl From<Signature> for Bytes {
    fn from(signature: Signature) -> Self {
        signature.to_bytes().into()
    }
}

impl From<Signature> for alloy_primitives::Signature {
    fn from(signature: Signature) -> Self {
        signature.0
    }
}

/// A secp256k1 public key.
#[derive(Clone, Copy)]
pub struct PublicKey {
    pub(crate) point: Point,
    address: Address,
}

impl PublicKey {
    pub(crate) fn new(point: Point) -> Self {
        Self { point, address: point.address() }
    }

    /// The account that this key controls.
    pub fn address(&self) -> Address {
        self.address
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PublicKey").field(&self.address).finish()
    }
}
