//! Putting an evidence file before a jury, and getting it back by its hash.

use std::time::Duration;

use aioum_chain::{
    EvidenceUri,
    fetch::{Fetcher, Limits},
};
use aioum_core::{
    SessionId,
    evidence::{Evidence, MAX_BYTES, Request},
};

use super::Signed;
use crate::{Error, Filing, Plan, Result, Trust, error::refuse};

const LIMITS: Limits = Limits { bytes: MAX_BYTES, time: Duration::from_secs(60) };

/// An evidence file whose receipt has been held against the chain.
#[derive(Clone, Debug)]
pub struct Exhibit {
    /// The file.
    pub evidence: Evidence,
    /// What its operator answers for.
    pub signed: Signed,
}

/// Content, and the URI under which it is about to go on chain.
#[derive(Clone, Debug)]
pub struct Publication {
    /// Where it is, and its hash.
    pub uri: EvidenceUri,
    /// The content, if it is an evidence file.
    pub exhibit: Option<Exhibit>,
}

impl Trust {
    /// Reads an evidence file and checks its receipt.
    pub async fn exhibit(&self, content: &[u8]) -> Result<Exhibit> {
        let evidence = Evidence::read(content)?;
        Ok(Exhibit { signed: self.signed(&evidence).await?, evidence })
    }

    /// The content that was filed, from its URI and checked against its hash.
    pub async fn fetch(&self, filing: &Filing) -> Result<Vec<u8>> {
        match filing.uri.parse() {
            Ok(uri) => self.fetch_uri(&uri).await,
            Err(_) => {
                refuse!("the URI that was filed names no hash, so its content proves nothing")
            }
        }
    }

    /// Requires that an evidence file on the web is what jurors will get from its URI.
    pub async fn check_published(&self, publication: &Publication) -> Result<()> {
        let is_on_the_web = matches!(publication.uri.location().scheme(), "http" | "https");
        if is_on_the_web && publication.exhibit.is_some() {
            self.fetch_uri(&publication.uri).await?;
        }
        Ok(())
    }

    async fn fetch_uri(&self, uri: &EvidenceUri) -> Result<Vec<u8>> {
        let fetcher = Fetcher::new(self.chain.network());
        let content = fetcher.get(uri.location().as_str(), LIMITS).await;
        let content = content.map_err(|e| Error::Refused(format!("cannot fetch the file: {e}")))?;
        if !uri.names(&content) {
            refuse!("the file at the URI does not have the hash {:x}", uri.hash());
        }
        Ok(content)
    }
}

impl Signed {
    /// Requires that the call was paid by the disputed session.
    pub fn check_session(&self, disputed: SessionId) -> Result<()> {
        if self.session_id != disputed {
            let named = self.session_id;
            refuse!("the file is about session {named}, and the dispute about session {disputed}");
        }
        Ok(())
    }
}

impl Publication {
    /// Adds to a plan what its sender must know before an evidence file is published.
    pub fn warn(&self, plan: Plan) -> Plan {
        let request = match self.exhibit.as_ref().map(|exhibit| exhibit.evidence.request()) {
            Some(Request::Tool { .. }) => "its arguments",
            Some(Request::Http { .. }) => "its path, query and body",
            None => return plan,
        };
        plan.noting(format!(
            "WARNING: this publishes the request, with {request}, and the whole response. \
             Anyone can read and keep them, so stop if they are private."
        ))
    }
}
