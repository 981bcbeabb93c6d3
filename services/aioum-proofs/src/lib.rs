//! Runs the optional programs that make and check proofs. None of them is linked in.
//!
//! A node sells a [`Prover`]'s results, and a juror's [`Checker`] examines them. What a proof must
//! say is decided in [`aioum_core::evidence`].
//!
//! ```no_run
//! use aioum_core::{Address, evidence::Evidence};
//!
//! # async fn example(attestor: Address, category: &str) -> Result<(), Box<dyn std::error::Error>> {
//! let evidence = Evidence::read(&std::fs::read("call.json")?)?;
//! let checker = aioum_proofs::Checker { attestors: vec![attestor], srs: None };
//! // `category` is the listing's, read from the chain.
//! if let Some(shown) = checker.check(&evidence, category).await? {
//!     println!("{shown}");
//! }
//! # Ok(())
//! # }
//! ```

mod checker;
mod ml;
mod program;
mod tls;

use aioum_core::{
    B256,
    evidence::{Proof, ProofError},
};
use serde_json::Value;

pub use crate::{checker::Checker, ml::MlProver, tls::TlsProver};

/// Answers a tool's calls, each with a proof.
pub trait Prover: Send + Sync + 'static {
    /// The hash of the upstream or model, for the listing.
    fn commitment(&self) -> B256;

    /// The JSON Schema of the tool's arguments.
    fn input_schema(&self) -> Value;

    /// The result's text and its proof. Dropping the future stops the program.
    fn prove(&self, arguments: &str)
    -> impl Future<Output = Result<(String, Proof), Error>> + Send;
}

/// Why a proof was not made, or does not hold.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error(transparent)]
    Proof(#[from] ProofError),
    #[error("{0}")]
    Setup(String),
    #[error("{program}, which is installed separately, cannot be run: {reason}")]
    NotRun { program: String, reason: String },
    #[error("{program} failed: {reason}")]
    Failed { program: String, reason: String },
    #[error("the proof is a SNARK, and you have named no reference string (SRS) that you trust")]
    NoSrs,
    #[error("ezkl does not accept the proof for this model, input, output and SRS")]
    Rejected,
}
