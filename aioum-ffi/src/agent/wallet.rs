//! Signers that keep their key on the host's side.

use std::{
    fmt,
    path::Path,
    sync::{Arc, mpsc},
};

use aioum_core::{Address, Bytes, Signer, SignerError};

use super::process::{Foreign, Process};
use crate::{
    AioumError, Result,
    protocol::{LocalSigner, SigningRequest},
};

/// Starts signing, on a thread of the library's. It may answer later, from any thread.
#[uniffi::export(with_foreign)]
pub trait RawWallet: Send + Sync {
    fn sign(&self, request: SigningRequest, reply: Arc<SigningReply>);
}

/// Where a wallet's answer goes. Dropping it unanswered declines.
#[derive(Debug, uniffi::Object)]
pub struct SigningReply(mpsc::SyncSender<Result<Bytes, SignerError>>);

// A second answer, or one that nobody waits for any more, is dropped.
#[uniffi::export]
impl SigningReply {
    pub fn accept(&self, signature: Vec<u8>) {
        let _ = self.0.try_send(Ok(signature.into()));
    }

    pub fn decline(&self, reason: String) {
        let _ = self.0.try_send(Err(SignerError(reason)));
    }
}

/// Who pays.
#[derive(Debug, uniffi::Object)]
pub struct RawSigner(pub(super) Arc<dyn Signer>);

#[uniffi::export]
impl RawSigner {
    #[uniffi::constructor]
    pub fn with_key(key: &LocalSigner) -> Self {
        Self(Arc::new(key.0.clone()))
    }

    #[uniffi::constructor]
    pub fn with_wallet(address: Address, wallet: Arc<dyn RawWallet>) -> Result<Self> {
        Ok(Self(Arc::new(HostWallet { address, wallet: Foreign::new(wallet, Process::get()?) })))
    }
}

/// Decrypts a JSON keystore, such as `cast wallet import` or geth writes. It takes up to a second.
#[uniffi::export]
pub fn open_keystore(path: &str, password: &str) -> Result<LocalSigner> {
    let key = aioum_chain::keys::from_keystore(Path::new(path), password);
    key.map(LocalSigner).map_err(|error| AioumError::InvalidKey { message: error.to_string() })
}

struct HostWallet {
    address: Address,
    wallet: Foreign<dyn RawWallet>,
}

impl Signer for HostWallet {
    fn address(&self) -> Address {
        self.address
    }

    fn sign(&self, request: &aioum_core::SigningRequest) -> Result<Bytes, SignerError> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.wallet.call(|wallet| wallet.sign(request.clone().into(), SigningReply(reply).into()));
        answer.recv().unwrap_or_else(|_| Err(SignerError("the wallet gave no answer".into())))
    }
}

impl fmt::Debug for HostWallet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Wallet").field(&self.address).finish()
    }
}
