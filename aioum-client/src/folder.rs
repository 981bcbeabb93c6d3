//! A state folder, seen without an agent.

use std::{fmt, path::PathBuf, sync::Arc};

use aioum_chain::{At, Network};
use aioum_core::{Address, Signer};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::DropGuard;

use crate::{
    DEFAULT_MAX_RESPONSE_BYTES, DEFAULT_SLOW_AFTER, Debt, Error, SessionReport, disputes,
    keeping::{HOME_FOLDER, Keeper},
    store::{Phase, Stored},
};

/// Reads from the chain that run at once.
const READS: usize = 8;

/// The sessions that agents have stored in one folder, on one network.
pub struct StateFolder {
    keeper: Arc<Keeper>,
    _stop: DropGuard,
}

impl StateFolder {
    /// `folder` is an agent's `state_dir`, or `None` for the sessions under `AIOUM_HOME`.
    /// `signer` is needed only to pay for gas where no facilitator does.
    pub async fn open(
        network: Network,
        folder: Option<PathBuf>,
        signer: Option<Arc<dyn Signer>>,
    ) -> Result<Self, Error> {
        let folder = match folder {
            Some(folder) if folder.is_dir() => folder,
            Some(folder) => {
                return Err(Error::invalid(format!("{} is no folder", folder.display())));
            }
            None => aioum_chain::home().map_err(Error::invalid)?.join(HOME_FOLDER),
        };
        let (limit, slow_after) = (DEFAULT_MAX_RESPONSE_BYTES, DEFAULT_SLOW_AFTER);
        let keeper = Keeper::open(network, &folder, signer, limit, slow_after, None).await?;
        Ok(Self { _stop: keeper.tasks.stop.clone().drop_guard(), keeper })
    }

    /// Every session on record, oldest first, as the chain shows it now.
    pub async fn sessions(&self) -> Result<Vec<SessionReport>, Error> {
        let (chain, me) = (&self.keeper.chain, self.keeper.records.owner());
        let report = |Stored { mut record, progress, owner, .. }| async move {
            let unfinished = record.phase != Phase::Final;
            if unfinished && let Some(seen) = chain.session(record.id, At::Latest).await? {
                record.observe(&seen);
            }
            let in_use = unfinished && owner != me.name && me.is_alive(&owner);
            Ok(SessionReport::new(&record, &progress, in_use))
        };
        stream::iter(self.keeper.records.sessions().await?)
            .map(report)
            .buffered(READS)
            .try_collect()
            .await
    }

    /// Closes every session that no running agent has, as far as that can be done now, and
    /// reports on each.
    pub async fn recover(&self) -> Result<Vec<SessionReport>, Error> {
        self.keeper.inherit(|_| false).await?;
        self.keeper.close_all(|_| true).await
    }

    /// What operators took beyond what they delivered.
    pub async fn debts(&self) -> Result<Vec<Debt>, Error> {
        Ok(self.keeper.records.debts().await?)
    }

    /// Lets an operator be paid again, whatever its debts and disputes so far, and gives the debts that were cleared.
    pub async fn forgive(&self, operator: Address) -> Result<Vec<Debt>, Error> {
        disputes::forgive(&self.keeper, operator).await?;
        Ok(self.keeper.records.forgive(operator).await?)
    }
}

impl fmt::Debug for StateFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StateFolder").field(&self.keeper.records.folder()).finish()
    }
}
