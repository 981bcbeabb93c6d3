//! Keys, and the interface behind which a wallet keeps its own.

use std::{fmt, str::FromStr};

use alloy_primitives::{Address, B256, Bytes, hex};

use crate::{PublicKey, Signature, curve::Scalar};

/// One thing that a wallet is asked to sign.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SigningRequest {
    /// The hash to sign, as it is, with no prefix.
    pub digest: B256,
    /// One sentence for the user.
    pub summary: String,
    /// What `digest` is the hash of, so that a wallet need not trust it.
    pub payload: Payload,
}

/// The content behind a [`SigningRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// EIP-712 data, in the JSON form that `eth_signTypedData_v4` takes.
    TypedData(serde_json::Value),
    /// An unsigned EIP-1559 transaction, encoded for signing.
    Transaction(Bytes),
}

/// A signer declined or failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the signer did not sign: {0}")]
pub struct SignerError(pub String);

/// An account that can sign. A wallet implements this and keeps its key.
pub trait Signer: Send + Sync + fmt::Debug {
    /// The account that pays and is refunded.
    fn address(&self) -> Address;

    /// Signs `request.digest`: 65 bytes from a key, or what a smart account's ERC-1271 check takes.
    /// It may block while a person decides.
    fn sign(&self, request: &SigningRequest) -> Result<Bytes, SignerError>;
}

/// A private key in this process. It is never printed.
#[derive(Clone)]
pub struct LocalSigner {
    scalar: Scalar,
    public: PublicKey,
}

/// Why a value is not a private key. It never repeats the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum KeyError {
    #[error("a private key is 32 bytes, written as 64 hex digits")]
    Format,
    #[error("a private key is above zero and below the curve order")]
    OutOfRange,
}

impl LocalSigner {
    /// Takes a key's 32 bytes. For a fresh key, pass secure random bytes.
    pub fn from_slice(key: &[u8]) -> Result<Self, KeyError> {
        let bytes = key.try_into().map_err(|_| KeyError::Format)?;
        let scalar = Scalar::new(bytes).ok_or(KeyError::OutOfRange)?;
        Ok(Self { public: PublicKey::new(scalar.point()), scalar })
    }

    /// The account that this key controls.
    pub fn address(&self) -> Address {
        self.public.address()
    }

    /// The public half.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The secret, for storing it.
    pub fn expose_secret(&self) -> [u8; 32] {
        self.scalar.bytes()
    }

    /// Signs a hash as it is. The same hash always gives the same signature (RFC 6979).
    pub fn sign_digest(&self, digest: &B256) -> Signature {
        Signature::normalized(self.scalar.sign(digest))
    }

    pub(crate) fn shared_secret(&self, other: &PublicKey) -> B256 {
        self.scalar.shared_secret(&other.point)
    }
}

impl FromStr for LocalSigner {
    type Err = KeyError;

    /// Reads 64 hex digits in either case, with or without `0x` and surrounding space.
    fn from_str(text: &str) -> Result<Self, KeyError> {
        let bytes: [u8; 32] = hex::decode_to_array(text.trim()).map_err(|_| KeyError::Format)?;
        Self::from_slice(&bytes)
    }
}

impl Signer for LocalSigner {
    fn address(&self) -> Address {
        self.public.address()
    }

    fn sign(&self, request: &SigningRequest) -> Result<Bytes, SignerError> {
        Ok(self.sign_digest(&request.digest).into())
    }
}

impl fmt::Debug for LocalSigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalSigner").field(&self.address()).finish()
    }
}
