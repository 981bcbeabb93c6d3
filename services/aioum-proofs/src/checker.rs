//! Checks a result's proof against what its reader trusts.

use std::{path::PathBuf, time::Duration};

use aioum_core::{
    Address,
    evidence::{Evidence, Finding},
};

use crate::{Error, ml};

/// A stranger chose the circuit.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Whom and what a reader trusts. By default that is nothing, and no proof holds.
#[derive(Clone, Debug, Default)]
pub struct Checker {
    /// The zkTLS attestors whose word is taken.
    pub attestors: Vec<Address>,
    /// The KZG reference string for zkML. Whoever knows its secret can prove anything.
    pub srs: Option<PathBuf>,
}

impl Checker {
    /// What the proof shows, or `None` if the listing's `category` promises none and there is none.
    pub async fn check(
        &self,
        evidence: &Evidence,
        category: &str,
    ) -> Result<Option<String>, Error> {
        let (shown, snark) = match evidence.check_proof(category, &self.attestors)? {
            None => return Ok(None),
            Some(Finding::Shown(shown)) => return Ok(Some(shown)),
            Some(Finding::IfAccepted(shown, snark)) => (shown, snark),
        };
        let command =
            ["verify".into(), "--srs".into(), self.srs.clone().ok_or(Error::NoSrs)?.into()];
        match tokio::time::timeout(TIME_LIMIT, ml::program().ask(&command, &snark)).await {
            Ok(accepted) => {
                if accepted? {
                    Ok(Some(shown))
                } else {
                    Err(Error::Rejected)
                }
            }
            Err(_) => Err(Error::Setup(format!("ezkl gave no verdict within {TIME_LIMIT:?}"))),
        }
    }
}
