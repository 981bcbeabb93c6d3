//! Putting an evidence file before a jury, and getting it back by its hash.

use aioum_chain::CheckedFiling;
use aioum_core::evidence::Request;

use crate::{Filing, Plan, Result, Trust, error::refuse};

impl Trust {
    /// The content that was filed, from its URI and checked against its hash.
    pub async fn fetch(&self, filing: &Filing) -> Result<Vec<u8>> {
        match filing.uri.parse() {
            Ok(uri) => Ok(self.chain.fetch_evidence(&uri).await?),
            Err(_) => {
                refuse!("the URI that was filed names no hash, so its content proves nothing")
            }
        }
    }
}

/// Adds to a plan what its sender must know before an evidence file is published.
pub fn warn_of_publishing(filing: &CheckedFiling, plan: Plan) -> Plan {
    let request = match filing.exhibit.as_ref().map(|exhibit| exhibit.evidence.request()) {
        Some(Request::Tool { .. }) => "its arguments",
        Some(Request::Http { .. }) => "its path, query and body",
        None => return plan,
    };
    plan.noting(format!(
        "WARNING: this publishes the request, with {request}, and the whole response. \
         Anyone can read and keep them, so stop if they are private."
    ))
}
