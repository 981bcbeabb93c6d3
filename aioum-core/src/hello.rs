//! A node's proof that it holds its registered key, asked for before any deposit.

use alloy_primitives::{Address, B256};
use serde::{Deserialize, Serialize};

use crate::{Domain, LocalSigner, PublicKey, Signature, eip712};

/// The answer to `GET /hello?nonce=0x…`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// The operator that the node serves for.
    pub operator: Address,
    /// The payer's random challenge.
    pub nonce: B256,
    /// The node key's signature of both.
    pub signature: Signature,
}

/// A node could not show that it is the operator's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node did not prove that it holds {node_key}, the key of operator {operator}")]
pub struct Impostor {
    /// The listing's operator.
    pub operator: Address,
    /// The key that the operator has registered.
    pub node_key: Address,
}

impl Hello {
    /// Where a node is asked, below its URL.
    pub const PATH: &str = "/hello";

    /// The query that goes with [`Hello::PATH`]. Draw a new random `nonce` each time.
    pub fn query(nonce: B256) -> String {
        format!("nonce={nonce}")
    }

    /// Answers a challenge.
    pub fn sign(key: &LocalSigner, domain: &Domain, operator: Address, nonce: B256) -> Self {
        let signature = key.sign_digest(&domain.digest(&eip712::NodeHello { operator, nonce }));
        Self { operator, nonce, signature }
    }

    /// Reads a node's answer and [verifies](Self::verify) it.
    pub fn read(
        answer: &[u8],
        domain: &Domain,
        operator: Address,
        node_key: Address,
        nonce: B256,
    ) -> Result<(Self, PublicKey), Impostor> {
        let Self { signature, .. } =
            serde_json::from_slice(answer).map_err(|_| Impostor { operator, node_key })?;
        let hello = Self { operator, nonce, signature };
        Ok((hello, hello.verify(domain, operator, node_key, nonce)?))
    }

    /// Gives the node's public key if it answered `nonce` with `node_key`.
    ///
    /// Take `operator` and `node_key` from the chain. Store the hello with the session: it is how
    /// the public key is found again.
    pub fn verify(
        &self,
        domain: &Domain,
        operator: Address,
        node_key: Address,
        nonce: B256,
    ) -> Result<PublicKey, Impostor> {
        let signer = self.signature.recover(&domain.digest(&eip712::NodeHello { operator, nonce }));
        signer.ok().filter(|key| key.address() == node_key).ok_or(Impostor { operator, node_key })
    }
}
