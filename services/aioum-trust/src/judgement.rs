//! The disputes that a machine can decide.
//!
//! A vote that governance overturns costs the juror stake, so whatever could have an innocent
//! cause is left to a person.

use aioum_chain::{FilingError, check_session};
use aioum_core::{
    Outcome,
    evidence::{Evidence, EvidenceError, ProofError, commitment_in},
};
use aioum_proofs::{Checker, Error as CheckError};

use crate::{Dispute, Error, Result, Trust, Verdict};

/// What a dispute's evidence shows by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// The vote, and why.
    Decided(Verdict, String),
    /// Why a person has to decide.
    Undecided(String),
    /// Why the evidence cannot be examined now. A later try may succeed.
    Unavailable(String),
}

impl Trust {
    /// Rejects a dispute whose evidence file does not verify, and upholds one whose file shows a
    /// billed result without the proof that its listing promises.
    pub async fn judge(&self, dispute: &Dispute, checker: &Checker) -> Result<Judgement> {
        let undecided = |why: &str| Ok(Judgement::Undecided(why.into()));
        let reject = |why: &dyn std::fmt::Display| {
            Ok(Judgement::Decided(Verdict::Reject, format!("the evidence does not verify: {why}")))
        };
        if !dispute.evidence.has_hash {
            return undecided("the URI that was filed names no hash");
        }
        let content = match self.fetch(&dispute.evidence).await {
            Ok(content) => content,
            Err(Error::Refused(why)) => return Ok(Judgement::Unavailable(why)),
            Err(error) => return Err(error),
        };
        if !Evidence::is_claimed_by(&content) {
            return undecided("what was filed is a statement, and no evidence file");
        }
        let evidence = match Evidence::read(&content) {
            Ok(evidence) => evidence,
            Err(error @ (EvidenceError::Version(_) | EvidenceError::TooLarge { .. })) => {
                return undecided(&error.to_string());
            }
            Err(error) => return reject(&error),
        };
        if let Err(error) = check_session(&evidence, dispute.session_id) {
            return reject(&error);
        }
        let category = match self.chain.exhibit(evidence.clone()).await {
            Ok(exhibit) => exhibit.service.category,
            Err(error @ (FilingError::Content(_) | FilingError::OtherNetwork { .. })) => {
                return reject(&error);
            }
            Err(error) => return Err(error.into()),
        };
        if evidence.receipt().outcome != Outcome::Ok || commitment_in(&category).is_none() {
            return undecided("the operator signed this result, and no proof says if it is right");
        }
        Ok(match checker.check(&evidence, &category).await {
            Ok(_) => Judgement::Undecided("the result's proof holds".into()),
            Err(
                error @ (CheckError::Rejected
                | CheckError::Proof(
                    ProofError::Missing
                    | ProofError::Malformed(_)
                    | ProofError::NotListed
                    | ProofError::Output(_)
                    | ProofError::NotAttested(_),
                )),
            ) => Judgement::Decided(Verdict::Uphold, format!("the result is not proved: {error}")),
            Err(error) => Judgement::Undecided(format!("its proof cannot be checked: {error}")),
        })
    }
}
