//! Getting a signed request on chain: by the facilitator, or else by the payer's own transaction.

use std::time::Duration;

use aioum_chain::{At, Call, Sender, SenderOptions, Url};
use aioum_core::{
    Session, SessionId,
    relay::{RelayHealth, Relayed},
};
use backon::Retryable;

use super::Keeper;
use crate::{
    error::{Error, Result},
    tasks::FEW_TRIES,
    transport::{self, SMALL_REPLY},
};

/// A request that waits for a block is given this many poll intervals: 30 s on a real chain.
const BLOCK_POLLS: u32 = 30;
/// The devnet polls ten times as often, and a busy machine still needs its time.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
const HEALTH_WAIT: Duration = Duration::from_secs(5);
/// The contract's error for a node that has no slot.
const NODE_FULL: &str = "NodeAtCapacity";

/// A request that a node or a facilitator did not carry out.
struct Declined {
    error: Error,
    passing: bool,
}

impl Keeper {
    /// Has `relayed` mined, and gives the session once the chain shows that it is `done`.
    ///
    /// Only the chain's word counts for that, so a lost reply is no failure.
    pub async fn relay(
        &self,
        id: SessionId,
        relayed: &Relayed,
        done: impl Fn(&Session) -> bool + Sync,
    ) -> Result<Session> {
        let facilitator = match self.chain.network().facilitator_url() {
            Some(url) => match self.watch(id, &done, self.ask_facilitator(url, relayed)).await {
                Ok(session) => return Ok(session),
                Err(error) if error.is_node_full() => return Err(error),
                Err(error) => Some(error),
            },
            None => None,
        };
        let own = self.watch(id, &done, self.send_relayed(relayed)).await;
        own.map_err(|own| match facilitator {
            // Then the contract is the cause of both failures.
            Some(first) if !own.refuses_terms() => Error::not_relayed(&first, &own),
            _ => own,
        })
    }

    /// The same for a request whose effect nothing depends on.
    pub(super) async fn relay_unwatched(&self, relayed: &Relayed) -> Result<()> {
        match self.chain.network().facilitator_url() {
            Some(url) if self.ask_facilitator(url, relayed).await.is_ok() => Ok(()),
            _ => self.send_relayed(relayed).await,
        }
    }

    /// Runs `action` until the chain shows that the session is `done`.
    pub async fn watch(
        &self,
        id: SessionId,
        done: &(impl Fn(&Session) -> bool + Sync),
        action: impl Future<Output = Result<()>>,
    ) -> Result<Session> {
        let look = async || self.chain.session(id, At::Latest).await.ok()?.filter(done);
        let poll = || async {
            loop {
                tokio::time::sleep(self.chain.poll_interval()).await;
                if let Some(session) = look().await {
                    return session;
                }
            }
        };
        let outcome = tokio::select! {
            session = poll() => return Ok(session),
            outcome = action => outcome,
        };
        if let Some(session) = look().await {
            return Ok(session);
        }
        outcome?;
        tokio::time::timeout(SHORTEST_WAIT, poll()).await.map_err(|_| Error::Refused {
            reason: "it was reported as done, and the chain does not show it".into(),
        })
    }

    /// The payer's own transactions. Most agents never need them.
    pub async fn sender(&self) -> Result<&Sender> {
        let signer = self.signer.clone();
        let signer = signer.ok_or_else(|| Error::invalid("no key was given to pay for gas"))?;
        let path = self.records.folder().join("transactions.sqlite");
        let open = || Sender::open(self.chain.clone(), signer, &path, SenderOptions::default());
        Ok(self.sender.get_or_try_init(open).await?)
    }

    async fn send_relayed(&self, relayed: &Relayed) -> Result<()> {
        let (_, call) = self.chain.relayed_call(relayed).await?;
        Ok(self.sender().await?.send_once(&key_of(&call), call).await.map(drop)?)
    }

    /// Whether it was the payer's own transaction that carried `relayed`, for certain.
    pub async fn has_sent(&self, relayed: &Relayed) -> bool {
        let mined = async {
            let sender = self.sender.get()?;
            let (_, call) = self.chain.relayed_call(relayed).await.ok()?;
            sender.find(&key_of(&call)).await.ok()??.mined().await.ok()
        };
        mined.await.is_some()
    }

    /// `None` if there is no facilitator, or no answer from it.
    pub async fn facilitator_health(&self) -> Option<RelayHealth> {
        let url = route(self.chain.network().facilitator_url()?, "/health");
        let request = self.http.get(url).timeout(HEALTH_WAIT);
        serde_json::from_slice(transport::receive(request, SMALL_REPLY).await.ok()?.bytes()).ok()
    }

    async fn ask_facilitator(&self, base: &Url, relayed: &Relayed) -> Result<()> {
        let url = route(base, relayed.path());
        Self::ask(&self.http, url, transport::to_json(relayed), self.block_wait()).await
    }

    pub(super) fn block_wait(&self) -> Duration {
        (self.chain.poll_interval() * BLOCK_POLLS).max(SHORTEST_WAIT)
    }

    /// Posts a request that is safe to repeat, a few times if its failure may pass.
    pub(super) async fn ask(
        client: &reqwest::Client,
        url: Url,
        body: bytes::Bytes,
        timeout: Duration,
    ) -> Result<()> {
        let once = || async {
            let request = transport::post(client, url.clone(), body.clone()).timeout(timeout);
            let received =
                transport::receive(request, SMALL_REPLY).await.map_err(|error| Declined {
                    passing: !error.is_timeout(),
                    error: transport::unreachable(&url, error),
                })?;
            match received.status {
                200 => Ok(()),
                400 if transport::tree(received.bytes())["revert"] == NODE_FULL => Err(Declined {
                    error: Error::not_served("the node has no slot for another session"),
                    passing: false,
                }),
                status => Err(Declined {
                    error: received.complaint_of(&url),
                    passing: status == 429 || status >= 500,
                }),
            }
        };
        let asked = once.retry(FEW_TRIES).when(|declined: &Declined| declined.passing).await;
        asked.map_err(|declined| declined.error)
    }
}

/// Names the payer's own transaction, so that one that is stuck is not sent a second time.
fn key_of(call: &Call) -> String {
    format!("relay {}", aioum_core::response_hash(&call.data))
}

fn route(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

impl Error {
    /// Whether a deposit failed for want of a slot, as the facilitator or the contract says.
    pub(crate) fn is_node_full(&self) -> bool {
        match self {
            Self::NotServed { .. } => true,
            Self::ChainFailed(error) => error.revert().is_some_and(|r| r.name() == Some(NODE_FULL)),
            _ => false,
        }
    }

    fn not_relayed(facilitator: &Self, own: &Self) -> Self {
        let said = match facilitator {
            Self::Refused { reason } => reason.clone(),
            other => other.what_happened(),
        };
        let own = own.what_happened();
        let reason = format!("the facilitator failed ({said}), and so did a transaction: {own}");
        Self::DepositFailed { reason }
    }
}
