//! One issued call, from its first request to a signed answer.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use aioum_core::{
    B256, Call, Operation,
    wire::{Reason, Refused, http},
};
use bytes::Bytes;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Keeper, Session,
    reply::{Trouble, Unverified},
    stream::Stream,
};
use crate::{
    error::{Error, Result},
    lock,
    request::Request,
    result::Answer,
    store::Sent,
    tasks::Pauses,
    transport::{self, Received},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a node that refuses connections is given to come back.
const RESTART_TIME: Duration = Duration::from_secs(5);
/// How long a node is given to see a deposit that our own RPC endpoint shows.
const CHAIN_LAG: Duration = Duration::from_secs(10);

/// A request with its payment in it. Every try sends the same bytes.
pub(crate) enum Outgoing {
    Tool(Bytes),
    Http(Box<Request>),
}

/// How an exchange ended.
pub(crate) enum Ending {
    Answered(Answer),
    /// Not yet: the response has begun, and its receipt follows it.
    Streaming(Box<Stream>),
    /// It never left this machine.
    Unsent(Error),
    /// There is no receipt, and the chain shows that it was not billed.
    Cleared,
    /// The session is final, and what the operator took may include this call.
    Unknown,
}

/// What an exchange and its caller share.
#[derive(Default)]
pub(crate) struct Watch {
    /// From then on the call is not sent again, and the node is asked to cancel it.
    pub give_up: CancellationToken,
    /// Why the node turned the call down, if it did.
    pub refusal: Mutex<Option<Refused>>,
    trouble: Mutex<Option<String>>,
}

pub(crate) struct Exchange {
    pub(super) keeper: Arc<Keeper>,
    pub(super) session: Arc<Session>,
    pub watch: Arc<Watch>,
    call: Call,
    /// Whether an idempotency key may name it.
    keyed: bool,
    started: Instant,
    /// How long a streamed response took to begin.
    began_after: Option<Duration>,
}

/// An ending, or a response that is to be streamed.
type Served = Result<Ending, reqwest::Response>;

impl Exchange {
    pub fn new(keeper: &Arc<Keeper>, session: &Arc<Session>, call: Call, keyed: bool) -> Self {
        let (keeper, session, started) = (keeper.clone(), session.clone(), Instant::now());
        Self { keeper, session, watch: Arc::default(), call, keyed, started, began_after: None }
    }

    /// Stores the call, sends it until it has an answer, and stores that. If its request never
    /// comes, it is withdrawn.
    pub async fn run(mut self, outgoing: oneshot::Receiver<Outgoing>) -> Ending {
        let Ok(outgoing) = outgoing.await else {
            return self.store_ending(Ending::Unsent(Error::not_served("its caller left"))).await;
        };
        // A request that is under way is left running beside the cancel, since its reply may be
        // the only copy of a large result.
        let cancel = async {
            self.session.prepare().await;
            self.watch.give_up.cancelled().await;
            Box::pin(self.cancel(None)).await
        };
        let served = match self.store_issue().await {
            Ok(()) => tokio::select! {
                biased;
                served = self.send(&outgoing) => served,
                ending = cancel => Ok(ending),
            },
            Err(error) => {
                drop(cancel);
                Ok(Ending::Unsent(error))
            }
        };
        match served {
            Ok(ending) => self.store_ending(ending).await,
            Err(response) => {
                self.began_after = Some(self.started.elapsed());
                Ending::Streaming(Stream::new(self, response).into())
            }
        }
    }

    /// Ends a call that an earlier owner left open, or one whose stream gave the hash `streamed`.
    pub async fn conclude(self, streamed: Option<B256>) -> Ending {
        self.store_ending(self.cancel(streamed).await).await
    }

    async fn send(&self, outgoing: &Outgoing) -> Served {
        let (watch, mut pauses, mut has_left) = (&self.watch, Pauses::up_to(LONGEST_PAUSE), false);
        while !watch.give_up.is_cancelled() {
            match self.attempt(outgoing).await {
                Ok(served) => return served,
                Err(Trouble::Transport(error)) if error.is_connect() && !has_left => {
                    if self.started.elapsed() > RESTART_TIME || !self.pause(&mut pauses).await {
                        self.session.note_failure();
                        let error = transport::unreachable(self.session.target.url(), error);
                        return Ok(Ending::Unsent(error));
                    }
                }
                Err(trouble) => {
                    has_left = true;
                    if trouble.is_final(self.started.elapsed() < CHAIN_LAG) {
                        if let Trouble::Refused(_, refused) = &trouble {
                            self.note_refusal(refused);
                        }
                        watch.give_up.cancel();
                    }
                    self.note(trouble);
                    self.pause(&mut pauses).await;
                }
            }
        }
        match has_left {
            true => std::future::pending().await,
            false => Ok(Ending::Unsent(Error::not_served("the timeout passed before it was sent"))),
        }
    }

    /// A refusal counts against the node, unless it ends a session that has served: nodes evict
    /// idle ones. A timeout and a lost result are counted elsewhere.
    fn note_refusal(&self, refused: &Refused) {
        let has_served = self.session.payer(|payer| payer.tally().paid > 0);
        let is_counted = self.watch.give_up.is_cancelled() || refused.reason == Reason::Gone;
        if !(is_counted || has_served && refused.reason == Reason::Closed) {
            self.session.note_failure();
        }
        *lock(&self.watch.refusal) = Some(refused.clone());
    }

    /// False if the call was given up meanwhile.
    async fn pause(&self, pauses: &mut Pauses) -> bool {
        self.watch.give_up.run_until_cancelled(pauses.next()).await.is_some()
    }

    async fn attempt(&self, outgoing: &Outgoing) -> Result<Served, Trouble> {
        let (client, limit) =
            (self.keeper.http_for(&self.session.target)?, self.keeper.max_response_bytes);
        let reply = match outgoing {
            Outgoing::Tool(body) => {
                let request = transport::post(client, self.session.mcp_url.clone(), body.clone());
                Unverified::read(
                    Operation::Call,
                    &transport::receive(request, limit).await?,
                    limit,
                )?
            }
            Outgoing::Http(request) => {
                let response = request.build(client).send().await?;
                if response.headers().get(http::DELIVERY).is_some_and(|way| way == http::STREAM) {
                    return Ok(Err(response));
                }
                Unverified::read_http(&Received::read(response, limit).await?, limit)?
            }
        };
        self.accept(reply).map(Ok)
    }

    async fn cancel(&self, streamed: Option<B256>) -> Ending {
        let (keeper, session) = (&self.keeper, &self.session);
        let once = || async {
            let mut request =
                session.payer(|payer| keeper.cancel(&session.target, payer, self.call))?;
            // Under a key the node's copy is wanted, to be stored.
            if let Some(hash) = streamed.filter(|_| !self.keyed) {
                request = request.header(http::RECEIVED, hash.to_string());
            }
            let reply = keeper.receive_cancel(request).await?;
            self.accept(if streamed.is_some() { reply.streamed() } else { reply })
        };
        let cancel = async {
            let mut pauses = Pauses::up_to(LONGEST_PAUSE);
            loop {
                match once().await {
                    Ok(ending) => return ending,
                    Err(trouble) => self.note(trouble),
                }
                pauses.next().await;
            }
        };
        tokio::select! {
            biased;
            () = session.cleared.cancelled() => Ending::Cleared,
            () = session.finished.cancelled() => Ending::Unknown,
            ending = cancel => ending,
        }
    }

    fn accept(&self, reply: Unverified) -> Result<Ending, Trouble> {
        let (session, waited) = (&self.session, self.began_after.unwrap_or(self.started.elapsed()));
        session.receive(self.call, &reply.receipt, reply.hash, waited, self.keeper.slow_after)?;
        Ok(Ending::Answered(reply.into_answer(session.asset, session.terms.operator)))
    }

    fn note(&self, trouble: Trouble) {
        let words = trouble.describe();
        tracing::debug!(session = %self.session.id, call = %self.call.id, "{words}");
        *lock(&self.watch.trouble) = Some(words);
    }

    async fn store_issue(&self) -> Result<()> {
        self.store_progress(self.session.revision()).await?;
        if self.keyed {
            let (id, call) = (self.session.id, self.call);
            let price = self.session.asset.amount(self.session.payer(|payer| payer.config().price));
            Box::pin(self.keeper.bind(call.id, &Sent::Session { id, call, price })).await?;
        }
        Ok(())
    }

    /// A result that is paid for is never withheld. If the store fails, the next call says so.
    async fn store_ending(&self, ending: Ending) -> Ending {
        if let Ending::Unsent(_) = ending {
            self.session.withdraw(self.call);
        }
        let revision = self.session.revision();
        self.session.gather().await;
        let mut stored = self.store_progress(revision).await;
        if self.keyed {
            stored = stored.and(Box::pin(self.keeper.store_keyed(self.call, &ending)).await);
        }
        if let Err(error) = stored {
            tracing::error!(%error, "the end of a call was not stored");
        }
        ending
    }

    /// Another call's write may have stored that `revision` already.
    async fn store_progress(&self, revision: u64) -> Result<()> {
        let mut stored = self.session.stored.lock().await;
        if *stored < revision {
            let (session, newest) = (self.session.clone(), self.session.revision());
            self.keeper.records.save_progress(session.number, move || session.progress()).await?;
            *stored = newest;
        }
        Ok(())
    }
}

impl Watch {
    /// What last went wrong.
    pub fn trouble(&self) -> String {
        lock(&self.trouble).clone().unwrap_or_else(|| "the node did not answer in time".into())
    }
}
