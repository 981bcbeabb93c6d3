//! A link that names its content, so that evidence cannot be swapped after it is filed.

use std::{fmt, str::FromStr};

use aioum_core::{B256, response_hash as sha256};
use base64::{Engine, prelude::BASE64_STANDARD};
use url::Url;

/// The contracts' limit.
const MAX_URI_BYTES: usize = 2048;
const HASH_MARK: &str = "#sha256=";
const INLINE_MARK: &str = "data:;base64,";
const MAX_LOCATION_BYTES: usize = MAX_URI_BYTES - HASH_MARK.len() - 64;
const MAX_INLINE_BYTES: usize = (MAX_LOCATION_BYTES - INLINE_MARK.len()) / 4 * 3;

/// Where evidence is, and its hash. It prints and parses as `<location>#sha256=<64 hex digits>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvidenceUri {
    location: Url,
    hash: B256,
}

/// Why there is no evidence URI.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum EvidenceError {
    #[error("the evidence is empty")]
    Empty,
    #[error(
        "the evidence has {0} bytes and {MAX_INLINE_BYTES} fit on chain; publish it and give its URI"
    )]
    TooLongToInline(usize),
    #[error("the evidence's URI has {0} bytes, and the limit is {MAX_LOCATION_BYTES}")]
    TooLong(usize),
    #[error(
        "jurors need a public URI such as https://... or ipfs://..., with no password or #part"
    )]
    Location,
    #[error("the URI does not end in {HASH_MARK} and the hash of its content; give your copy too")]
    NoHash,
}

impl EvidenceUri {
    /// Names `content`, which is published at `location`.
    ///
    /// With no location the content itself goes into the URI, and so on chain for all to read.
    pub fn new(location: Option<&str>, content: &[u8]) -> Result<Self, EvidenceError> {
        let hash = sha256(content);
        match location {
            _ if content.is_empty() => Err(EvidenceError::Empty),
            Some(location) => Self::with_hash(location, hash),
            None if content.len() > MAX_INLINE_BYTES => {
                Err(EvidenceError::TooLongToInline(content.len()))
            }
            None => {
                Self::with_hash(&format!("{INLINE_MARK}{}", BASE64_STANDARD.encode(content)), hash)
            }
        }
    }

    /// Names the content at `location` by its SHA-256 hash.
    pub fn with_hash(location: &str, hash: B256) -> Result<Self, EvidenceError> {
        let location = Url::parse(location.trim()).map_err(|_| EvidenceError::Location)?;
        // A scheme of one letter is a Windows drive.
        let is_local = location.scheme() == "file" || location.scheme().len() == 1;
        if is_local || location.password().is_some() || location.fragment().is_some() {
            return Err(EvidenceError::Location);
        }
        match location.as_str().len() {
            length if length > MAX_LOCATION_BYTES => Err(EvidenceError::TooLong(length)),
            _ => Ok(Self { location, hash }),
        }
    }

    /// Where the content is. A stranger may have chosen it.
    pub fn location(&self) -> &Url {
        &self.location
    }

    /// The content's SHA-256 hash.
    pub fn hash(&self) -> B256 {
        self.hash
    }

    /// Whether this is the content that was filed.
    pub fn names(&self, content: &[u8]) -> bool {
        sha256(content) == self.hash
    }

    /// The content, if the URI holds it and it has the right hash.
    pub fn inline_content(&self) -> Option<Vec<u8>> {
        let encoded = self.location.as_str().strip_prefix(INLINE_MARK)?;
        BASE64_STANDARD.decode(encoded).ok().filter(|content| self.names(content))
    }
}

impl fmt::Display for EvidenceUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{HASH_MARK}{:x}", self.location, self.hash)
    }
}

impl FromStr for EvidenceUri {
    type Err = EvidenceError;

    fn from_str(text: &str) -> Result<Self, EvidenceError> {
        let (location, hash) = text.trim().rsplit_once(HASH_MARK).ok_or(EvidenceError::NoHash)?;
        Self::with_hash(location, hash.parse().map_err(|_| EvidenceError::NoHash)?)
    }
}
