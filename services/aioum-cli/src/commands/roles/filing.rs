//! Evidence, an answer or a job, as it goes on chain.

use std::path::PathBuf;

use aioum_chain::{CheckedFiling, EvidenceError, EvidenceSource, FilingError};

use super::Role;
use crate::{Failure, Result};

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
pub struct FilingArgs {
    /// A short text, which goes on chain for all to read
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["uri", "file"])]
    statement: Option<String>,
    /// An evidence file or any other; without --uri a small one goes on chain whole
    #[arg(long)]
    file: Option<PathBuf>,
    /// Where you have published the file; one that ends in #sha256=HASH needs no --file
    #[arg(long)]
    uri: Option<String>,
}

impl FilingArgs {
    /// A dry run fetches nothing, so that its warning can be read before the file is uploaded.
    pub(super) async fn check(self, role: &Role<'_>) -> Result<CheckedFiling> {
        let source = match (self.file, self.uri) {
            (Some(path), uri) => EvidenceSource::File { path, uri },
            (None, Some(uri)) => EvidenceSource::Uri(uri),
            (None, None) => EvidenceSource::Statement(self.statement.unwrap_or_default()),
        };
        let checked = match role.args.dry_run {
            true => role.chain.preview_filing(source).await,
            false => role.chain.check_filing(source).await,
        };
        checked.map_err(|error| match error {
            FilingError::Uri(EvidenceError::NoHash) => {
                Failure::usage(format!("{error}, with --file"))
            }
            error => error.into(),
        })
    }
}
