//! Where a juror's sealed votes wait to be revealed.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use aioum_chain::{
    random,
    rusqlite::{OptionalExtension, params},
    store::{Format, Store},
};
use aioum_core::{Address, B256, U256};
use alloy_primitives::keccak256;
use alloy_sol_types::SolValue;

use super::Verdict;
use crate::{Id, Result};

/// A commitment names its chain, jury, dispute and juror, so it is key enough. No row is ever
/// replaced: whichever of two attempts reaches the chain can be revealed.
const FORMAT: Format = Format {
    name: "juror's store",
    id: *b"AJUR",
    version: 1,
    schema: "CREATE TABLE ballots (
        commitment BLOB PRIMARY KEY, uphold INTEGER NOT NULL, salt BLOB NOT NULL
    ) STRICT",
};

/// A file of votes and their salts, which only its owner can read.
#[derive(Clone, Debug)]
pub struct Ballots {
    path: PathBuf,
}

/// A vote with the salt that hides it.
pub(crate) struct Sealed {
    ballots: Ballots,
    pub commitment: B256,
    verdict: Verdict,
    salt: B256,
}

impl Ballots {
    /// The store at that path. It is created when the first vote is committed.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Hashes here, since an RPC provider that was asked for the hash would see the vote.
    pub(crate) fn seal(
        &self,
        case: (u64, Address, Id),
        juror: Address,
        verdict: Verdict,
    ) -> Sealed {
        let ((chain_id, jury, dispute), salt) = (case, B256::from(random()));
        let fields = (U256::from(chain_id), jury, dispute.0, juror, verdict.upholds(), salt);
        Sealed { ballots: self.clone(), commitment: keccak256(fields.abi_encode()), verdict, salt }
    }

    /// The vote and the salt behind a commitment.
    pub(crate) async fn unseal(&self, commitment: B256) -> Result<Option<(Verdict, B256)>> {
        if commitment.is_zero() || !self.path.exists() {
            return Ok(None);
        }
        let store = Store::open(&self.path, FORMAT).await?;
        let found = store.read(move |store| {
            let query = "SELECT uphold, salt FROM ballots WHERE commitment = ?";
            store.query_row(query, [commitment.0], |row| Ok((row.get(0)?, row.get(1)?))).optional()
        });
        Ok(found.await?.map(|(uphold, salt)| (Verdict::of(uphold), B256::new(salt))))
    }
}

impl Sealed {
    /// Returns once it is on disk.
    pub async fn save(&self) -> Result<()> {
        let (commitment, uphold, salt) = (self.commitment.0, self.verdict.upholds(), self.salt.0);
        let store = Store::open(&self.ballots.path, FORMAT).await?;
        let saved = store.write(move |store| {
            let insert = "INSERT INTO ballots VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
            store.execute(insert, params![commitment, uphold, salt]).map(drop)
        });
        Ok(saved.await?)
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sealed").field("commitment", &self.commitment).finish_non_exhaustive()
    }
}
