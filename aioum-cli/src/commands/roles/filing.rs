//! Evidence, an answer or a job, as it goes on chain.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use aioum_chain::{EvidenceError, EvidenceUri};
use aioum_core::evidence::{Evidence, MAX_BYTES};
use aioum_trust::Publication;

use super::Role;
use crate::{Failure, Kind, Result};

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
    /// An evidence file is checked first, as a juror will check it. A dry run fetches nothing, so
    /// that its warning can be read before the file is uploaded.
    pub(super) async fn publication(&self, role: &Role<'_>) -> Result<Publication> {
        let (content, mut exhibit) = (self.file.as_deref().map(read).transpose()?, None);
        if let Some(content) = content.as_ref().filter(|content| Evidence::is_claimed_by(content)) {
            exhibit = Some(role.trust.exhibit(content).await?);
        }
        let publication = Publication { uri: self.uri(content.as_deref())?, exhibit };
        if !role.args.dry_run {
            role.trust.check_published(&publication).await?;
        }
        Ok(publication)
    }

    fn uri(&self, content: Option<&[u8]>) -> Result<EvidenceUri> {
        let filed = match (self.uri.as_deref(), content) {
            (uri, Some(content)) => EvidenceUri::new(uri, content),
            (Some(uri), None) => uri.parse(),
            (None, None) => {
                EvidenceUri::new(None, self.statement.as_deref().unwrap_or("").trim().as_bytes())
            }
        };
        filed.map_err(|error| match error {
            EvidenceError::NoHash => Failure::usage(format!("{error}; give your copy with --file")),
            error => Failure::usage(error),
        })
    }
}

/// A file that is to be hashed.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (limit, name) = (MAX_BYTES as u64, path.display());
    let within_limit = || {
        let (file, mut content) = (File::open(path)?, Vec::new());
        // A pipe has no length to look at.
        let fits = file.metadata()?.len() <= limit
            && file.take(limit + 1).read_to_end(&mut content)? <= MAX_BYTES;
        io::Result::Ok(fits.then_some(content))
    };
    match within_limit() {
        Ok(Some(content)) => Ok(content),
        Ok(None) => {
            Err(Failure::new(Kind::Refused, format!("{name} is larger than {} MiB", limit >> 20)))
        }
        Err(error) => Err(Failure::new(Kind::Failed, format!("cannot read {name}: {error}"))),
    }
}
