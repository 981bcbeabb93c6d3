//! What is checked before evidence goes on chain, by an agent and by the command alike.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use aioum_core::{
    Address, B256, SessionId,
    evidence::{self, Evidence, MAX_BYTES},
};
use aioum_io::{
    fetch::{FetchError, Fetcher, Limits},
    files, unblock,
};

use super::{EvidenceError, EvidenceUri, Exhibit};
use crate::{Chain, Error};

const LIMITS: Limits = Limits { bytes: MAX_BYTES, time: Duration::from_secs(60) };

/// What a party wants a jury to see. It converts from a path, an [`EvidenceUri`], or text that is
/// either.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvidenceSource {
    /// A short text, which goes on chain whole.
    Statement(String),
    /// An evidence file, or any other.
    File {
        /// The party's copy.
        path: PathBuf,
        /// Where it is published. Without that, a short file goes on chain whole.
        uri: Option<String>,
    },
    /// A URI that ends in `#sha256=` and the hash of its content.
    Uri(String),
}

/// Content that has passed its checks, and the URI under which it is about to go on chain.
#[derive(Clone, Debug)]
pub struct CheckedFiling {
    /// Where it is, and its hash.
    pub uri: EvidenceUri,
    /// The content, if it is an evidence file.
    pub exhibit: Option<Exhibit>,
}

/// Why jurors could not use something as evidence.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum FilingError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Uri(#[from] EvidenceError),
    #[error(transparent)]
    Content(#[from] evidence::EvidenceError),
    #[error("the file is for PaymentManager {manager} on chain {chain_id}, not for {network}")]
    OtherNetwork { chain_id: u64, manager: Address, network: String },
    #[error("the receipt's session {session} is not on {network}")]
    UnknownSession { session: SessionId, network: String },
    #[error("the file is about session {named}, and the dispute about session {disputed}")]
    OtherSession { named: SessionId, disputed: SessionId },
    #[error("cannot fetch the file: {0}")]
    Fetch(#[from] FetchError),
    #[error("the file at the URI does not have the hash {0:x}")]
    OtherContent(B256),
    #[error(transparent)]
    Chain(#[from] Error),
}

/// Reads a file that is to be filed or checked.
pub fn read_evidence(path: &Path) -> Result<Vec<u8>, FilingError> {
    files::read(path, MAX_BYTES)
        .map_err(|cause| FilingError::Unreadable { path: path.into(), cause })
}

impl Chain {
    /// Checks content as a juror will, fetching it from the web if that is where it is.
    pub async fn check_filing(&self, source: EvidenceSource) -> Result<CheckedFiling, FilingError> {
        let has_copy = matches!(source, EvidenceSource::File { .. });
        let filing = self.preview_filing(source).await?;
        let is_on_the_web = matches!(filing.uri.location().scheme(), "http" | "https");
        // A juror's program fetches evidence files. Other content may be meant for a browser.
        if !is_on_the_web || (has_copy && filing.exhibit.is_none()) {
            return Ok(filing);
        }
        let published = self.fetch_evidence(&filing.uri).await?;
        if has_copy { Ok(filing) } else { self.filing_of(filing.uri, &published).await }
    }

    /// The checks that need nothing fetched, for a file that is not published yet.
    pub async fn preview_filing(
        &self,
        source: EvidenceSource,
    ) -> Result<CheckedFiling, FilingError> {
        let uri = match source {
            EvidenceSource::Statement(text) => EvidenceUri::new(None, text.trim().as_bytes())?,
            EvidenceSource::Uri(uri) => uri.parse()?,
            EvidenceSource::File { path, uri } => {
                let content = unblock(move || read_evidence(&path)).await?;
                // The file is judged first, so that nobody publishes one only to see it refused.
                let exhibit = self.exhibit_in(&content).await?;
                return Ok(CheckedFiling {
                    uri: EvidenceUri::new(uri.as_deref(), &content)?,
                    exhibit,
                });
            }
        };
        if uri.location().scheme() != "data" {
            return Ok(CheckedFiling { uri, exhibit: None });
        }
        let content = self.fetch_evidence(&uri).await?;
        self.filing_of(uri, &content).await
    }

    /// The content that a URI names, held against its hash.
    pub async fn fetch_evidence(&self, uri: &EvidenceUri) -> Result<Vec<u8>, FilingError> {
        let content =
            Fetcher::new(self.network().reach()).get(uri.location().as_str(), LIMITS).await?;
        uri.names(&content).then_some(content).ok_or(FilingError::OtherContent(uri.hash()))
    }

    async fn filing_of(
        &self,
        uri: EvidenceUri,
        content: &[u8],
    ) -> Result<CheckedFiling, FilingError> {
        Ok(CheckedFiling { uri, exhibit: self.exhibit_in(content).await? })
    }

    async fn exhibit_in(&self, content: &[u8]) -> Result<Option<Exhibit>, FilingError> {
        if !Evidence::is_claimed_by(content) {
            return Ok(None);
        }
        self.exhibit(Evidence::read(content)?).await.map(Some)
    }
}

impl CheckedFiling {
    /// Requires that an evidence file is about the disputed session.
    pub fn check_session(&self, disputed: SessionId) -> Result<(), FilingError> {
        let mut files = self.exhibit.iter().map(|exhibit| &exhibit.evidence);
        files.try_for_each(|evidence| check_session(evidence, disputed))
    }
}

/// Requires that a call was paid by the disputed session.
pub fn check_session(evidence: &Evidence, disputed: SessionId) -> Result<(), FilingError> {
    let named = evidence.receipt().session_id;
    if named == disputed { Ok(()) } else { Err(FilingError::OtherSession { named, disputed }) }
}

impl From<&EvidenceUri> for EvidenceSource {
    fn from(uri: &EvidenceUri) -> Self {
        Self::Uri(uri.to_string())
    }
}

impl From<&Path> for EvidenceSource {
    fn from(path: &Path) -> Self {
        Self::File { path: path.into(), uri: None }
    }
}

impl From<&PathBuf> for EvidenceSource {
    fn from(path: &PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<&str> for EvidenceSource {
    fn from(text: &str) -> Self {
        // A file's name may have a colon too.
        let is_uri = text.parse::<EvidenceUri>().is_ok() || text.contains("://");
        if is_uri { Self::Uri(text.into()) } else { Path::new(text).into() }
    }
}
