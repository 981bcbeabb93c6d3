//! Looking after sessions until their money is final. None of it needs a budget or spends one.

mod cancel;
mod closing;
mod exchange;
mod missed;
mod operator;
mod relay;
mod reply;
mod seen;
mod session;
mod stream;
mod transfers;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, OnceLock, atomic::AtomicBool},
    time::Duration,
};

use aioum_chain::{Block, Chain, Network, Sender, fetch::Fetcher, http, keys};
use aioum_core::{Address, SessionId, Signer};
use tokio::{sync::OnceCell, time::Instant};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    exchange::{Ending, Exchange, Outgoing, Watch},
    missed::{Fallback, Late, Missed, Pending, REPEAT_TIME},
    operator::Operator,
    session::{Session, Ticket, UNANSWERED_CALLS, Wait},
    stream::Stream,
};
use crate::{
    error::Result,
    lock,
    store::{Answers, Phase, Records, Stored},
    target::Target,
    tasks::Tasks,
};

/// Where sessions are kept under `AIOUM_HOME`.
pub(crate) const HOME_FOLDER: &str = "agent";
/// Past this many, operators with no session are forgotten. The store has what they owe.
const REMEMBERED_OPERATORS: usize = 4096;

/// The sessions that one owner has, and its ways to the chain and to nodes.
pub(crate) struct Keeper {
    pub chain: Chain,
    pub records: Records,
    /// For URLs that the user gave. A node is reached by [`Self::http_for`].
    pub http: reqwest::Client,
    fetcher: OnceLock<Fetcher>,
    pub tasks: Tasks,
    /// No call is accepted any more.
    pub closing: CancellationToken,
    pub missed: Missed,
    pub max_response_bytes: usize,
    pub slow_after: Duration,
    /// Pays for gas when no facilitator does.
    signer: Option<Arc<dyn Signer>>,
    sender: OnceCell<Sender>,
    answers: OnceCell<Answers>,
    sessions: Mutex<BTreeMap<SessionId, Arc<Session>>>,
    operators: Mutex<BTreeMap<Address, Arc<Operator>>>,
    follows_transfers: AtomicBool,
    final_block: tokio::sync::Mutex<Option<(Instant, Block)>>,
}

impl Keeper {
    pub async fn open(
        network: Network,
        folder: &Path,
        signer: Option<Arc<dyn Signer>>,
        max_response_bytes: usize,
        slow_after: Duration,
        fetcher: Option<Fetcher>,
    ) -> Result<Arc<Self>> {
        if let Some(signer) = &signer {
            let checked = keys::check_for_chain(signer.address(), network.chain_id());
            checked.map_err(crate::Error::invalid)?;
        }
        // Taken literally, it would give each working folder a budget and deposits of its own.
        if folder.starts_with("~") {
            return Err(crate::Error::invalid(format!(
                "the state folder is {}, and only a shell expands ~; write the whole path",
                folder.display()
            )));
        }
        let chain = Chain::connect(network).await?;
        Ok(Arc::new(Self {
            records: Records::open(folder, &chain).await?,
            chain,
            http: http::client(),
            fetcher: fetcher.map(OnceLock::from).unwrap_or_default(),
            tasks: Tasks::new(),
            closing: CancellationToken::new(),
            missed: Missed::new(),
            max_response_bytes,
            slow_after,
            signer,
            sender: OnceCell::new(),
            answers: OnceCell::new(),
            sessions: Mutex::default(),
            operators: Mutex::default(),
            follows_transfers: AtomicBool::new(false),
            final_block: Default::default(),
        }))
    }

    /// A node that the market led to is reached through the guard, for as long as it is on record.
    pub fn http_for(&self, target: &Target) -> Result<&reqwest::Client> {
        let Some(seller) = target.seller() else { return Ok(&self.http) };
        let fetcher = self.fetcher.get_or_init(|| Fetcher::new(self.chain.network()));
        fetcher.client_for(target.url()).map_err(|error| {
            crate::Error::untrusted(format!("for the endpoint of {}, {error}", seller.operator))
        })
    }

    /// Takes over what dead owners left. A session that is not `adopted` for calls is closed.
    pub async fn inherit(
        self: &Arc<Self>,
        adopted: impl Fn(&Stored) -> bool + Send + 'static,
    ) -> Result<()> {
        let this = self.clone();
        let inherit = async move {
            for mut stored in this.records.inherit().await? {
                let ended = !matches!(
                    stored.record.phase,
                    Phase::Opening | Phase::Unconfirmed | Phase::Open
                );
                stored.record.inherited |= !ended;
                let retired = ended || !adopted(&stored);
                this.keep(stored, retired)?;
            }
            Ok(())
        };
        self.tasks.see_through(inherit).await
    }

    /// From now on the session is tended, and its open calls are brought to an end.
    pub fn keep(self: &Arc<Self>, stored: Stored, retired: bool) -> Result<Arc<Session>> {
        let open = stored.progress.open.clone();
        let operator = self.operator(stored.record.terms.operator);
        let session = Session::new(self.chain.domain(), stored, operator, retired);
        let session = Arc::new(session.map_err(|error| self.records.damaged(error))?);
        if retired {
            session.retire();
        }
        lock(&self.sessions).insert(session.id, session.clone());
        for call in open {
            let keyed = Answers::exist(&self.records);
            self.tasks.spawn(Exchange::new(self, &session, call, keyed).conclude(None));
        }
        self.tasks.spawn(self.clone().tend(session.clone()));
        Ok(session)
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.sessions).values().cloned().collect()
    }

    pub fn session(&self, id: SessionId) -> Option<Arc<Session>> {
        lock(&self.sessions).get(&id).cloned()
    }

    pub fn operator(&self, address: Address) -> Arc<Operator> {
        let mut operators = lock(&self.operators);
        if operators.len() >= REMEMBERED_OPERATORS {
            operators.retain(|_, operator| Arc::strong_count(operator) > 1);
        }
        operators.entry(address).or_default().clone()
    }

    pub async fn answers(&self) -> Result<&Answers> {
        Ok(self.answers.get_or_try_init(|| Answers::open(&self.records)).await?)
    }

    /// Stops all work, and leaves what is unfinished to the next owner.
    pub fn resign(&self) {
        self.tasks.stop.cancel();
        self.records.owner().resign();
    }

    /// One request serves all the sessions that wait for a final block.
    pub async fn final_block(&self) -> Result<Block> {
        let mut cached = self.final_block.lock().await;
        match *cached {
            Some((read, block)) if read.elapsed() < self.chain.poll_interval() => Ok(block),
            _ => Ok(cached.insert((Instant::now(), self.chain.final_block().await?)).1),
        }
    }
}
