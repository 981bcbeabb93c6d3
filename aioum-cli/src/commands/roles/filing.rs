//! Evidence, an answer or a job, as it goes on chain.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use aioum_chain::{EvidenceError, EvidenceUri};

use crate::{Failure, Kind, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = true)]
pub struct FilingArgs {
    /// A short text, which goes on chain for all to read
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["uri", "file"])]
    statement: Option<String>,
    /// Where you have published the file
    #[arg(long)]
    uri: Option<String>,
    /// Your copy of it, whose hash goes on chain; not needed if the URI ends in #sha256=HASH
    #[arg(long, requires = "uri")]
    file: Option<PathBuf>,
}

impl FilingArgs {
    pub fn uri(&self) -> Result<EvidenceUri> {
        let filed = match (&self.uri, &self.file) {
            (Some(uri), Some(file)) => EvidenceUri::new(Some(uri), &read(file)?),
            (Some(uri), None) => uri.parse(),
            (None, _) => {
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
    let failed = |why| Failure::new(Kind::Failed, format!("cannot read {}: {why}", path.display()));
    let mut content = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content))
    {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(content),
        Ok(_) => Err(failed(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20))),
        Err(error) => Err(failed(error.to_string())),
    }
}
