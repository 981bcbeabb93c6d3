//! Spending a budget: from a target and a request to an issued call.

mod attend;
mod delivery;
mod deposit;
mod exact;
mod funding;
mod keys;
mod lane;
mod listing;
mod order;
mod quote;
mod repeat;
mod trust;
mod unserved;
mod x402;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use aioum_core::{Address, Signer, funding::TokenDomain};
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::sync::CancellationToken;

pub(crate) use self::order::{Bought, Order};
use crate::{
    AgentOptions, CallOptions,
    error::{Error, Result},
    keeping::{HOME_FOLDER, Keeper},
    store::{Budget, FOLDER_BUDGET, Stored},
    target::Target,
};

/// How often an agent looks whether another process has asked for its unused deposits.
const SIBLING_POLL: Duration = Duration::from_millis(100);

pub(crate) struct Buyer {
    pub keeper: Arc<Keeper>,
    pub options: AgentOptions,
    pub budget: Budget,
    pub client: Address,
    pub closed: CancellationToken,
    signer: Arc<dyn Signer>,
    /// The address of the budget's asset.
    pub token: Address,
    token_domain: OnceCell<Option<TokenDomain>>,
    lanes: Mutex<HashMap<Target, lane::Lanes>>,
}

/// When a call's time runs out.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    /// After this nothing is sent, and the node is asked to cancel.
    pub give_up: Instant,
    pub end: Instant,
    /// The timeout, which each wait for a part of a streamed body has anew.
    whole: Duration,
}

impl Buyer {
    pub async fn open(options: AgentOptions) -> Result<Arc<Self>> {
        options.check()?;
        let (network, asset) = (&options.network, options.budget.asset);
        let token = network.deployments().address_of(asset);
        let token = token.ok_or_else(|| Error::invalid(format!("{network} has no {asset}")))?;
        let signer = match &options.signer {
            Some(signer) => signer.clone(),
            None if network.is_devnet() => {
                let key = aioum_chain::keys::devnet(aioum_chain::keys::CLIENT);
                Arc::new(key.map_err(Error::invalid)?)
            }
            None => return Err(Error::invalid(format!("an agent on {network} needs a signer"))),
        };
        let folder = match (&options.state_dir, &options.home) {
            (Some(folder), _) => folder.clone(),
            (None, Some(home)) => home.join(HOME_FOLDER),
            (None, None) => aioum_chain::home().map_err(Error::invalid)?.join(HOME_FOLDER),
        };
        let (limit, fetcher) = (options.max_response_bytes, options.fetcher.clone());
        let (payer, slow_after) = (Some(signer.clone()), options.slow_after);
        let keeper =
            Keeper::open(network.clone(), &folder, payer, limit, slow_after, fetcher).await?;
        let name = match options.state_dir {
            Some(_) => FOLDER_BUDGET.to_owned(),
            None => keeper.records.owner().name.clone(),
        };
        Ok(Arc::new(Self {
            closed: keeper.closing.clone(),
            keeper,
            options,
            budget: Budget { name, asset },
            client: signer.address(),
            signer,
            token,
            token_domain: OnceCell::new(),
            lanes: Mutex::default(),
        }))
    }

    /// Takes over what dead agents left, and starts to listen to live ones.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        self.inherit().await?;
        if self.options.state_dir.is_some() {
            self.keeper.tasks.spawn(self.clone().serve_siblings());
        }
        Ok(())
    }

    /// Only a session under this very budget, and from this account, is used for calls again.
    async fn inherit(&self) -> Result<()> {
        let (budget, client) = (self.budget.clone(), self.client);
        let adopted = move |stored: &Stored| {
            let record = &stored.record;
            (&stored.budget, record.asset, record.terms.client)
                == (&budget.name, budget.asset, client)
        };
        self.keeper.inherit(adopted).await
    }

    async fn serve_siblings(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SIBLING_POLL).await;
            if self.keeper.sessions().iter().any(|session| !session.retired.is_cancelled()) {
                // A store that fails is reported by the next call.
                _ = self.yield_wanted().await;
            }
        }
    }

    async fn yield_wanted(&self) -> Result<()> {
        let wanted = self.keeper.records.wanted().await?;
        wanted.into_iter().filter_map(|id| self.keeper.session(id)).for_each(|s| s.yield_budget());
        Ok(())
    }

    /// Starts a call's time.
    pub fn deadline(&self, options: &CallOptions) -> Result<Deadline> {
        options.check()?;
        self.check_open()?;
        Ok(Deadline::after(options.timeout.unwrap_or(self.options.timeout)))
    }

    fn check_open(&self) -> Result<()> {
        if self.closed.is_cancelled() { Err(Error::Closed) } else { Ok(()) }
    }
}

impl Deadline {
    /// The last tenth, and at most five seconds, is kept for the cancel.
    fn after(timeout: Duration) -> Self {
        let end = Instant::now() + timeout;
        Self { give_up: end - (timeout / 10).min(Duration::from_secs(5)), end, whole: timeout }
    }

    /// For a call that is paid now. Whatever it has waited for, it is not paid and then dropped.
    fn renewed(self) -> Self {
        Self::after(self.whole)
    }
}
