//! One issued call, from its first request to a signed answer.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use aioum_core::{
    Call, Operation, Outcome,
    wire::{Reason, Refused, http},
};
use bytes::Bytes;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Keeper, Session,
    reply::{Trouble, Unverified},
    seen::Seen,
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
    /// Whether its caller's time ran out, which counted against the node.
    pub timed_out: AtomicBool,
    /// Whether a try may have been let in. One that the node turned away was not.
    may_have_run: AtomicBool,
    trouble: Mutex<Option<String>>,
}

pub(crate) struct Exchange {
    pub(super) keeper: Arc<Keeper>,
    pub(super) session: Arc<Session>,
    pub watch: Arc<Watch>,
    call: Call,
    /// Whether an idempotency key may name it.
    pub(super) keyed: bool,
    is_http: bool,
    started: Instant,
    /// How long a streamed response took to begin.
    began_after: Option<Duration>,
}

enum Served {
    Ended(Ending),
    /// A response that is to be streamed.
    Begun(reqwest::Response),
}

impl Exchange {
    pub fn new(keeper: &Arc<Keeper>, session: &Arc<Session>, call: Call, keyed: bool) -> Self {
        Self {
            keeper: keeper.clone(),
            session: session.clone(),
            watch: Arc::default(),
            call,
            keyed,
            is_http: false,
            started: Instant::now(),
            began_after: None,
        }
    }

    /// Stores the call, sends it until it has an answer, and stores that. If its request never
    /// comes, it is withdrawn.
    pub async fn run(mut self, outgoing: oneshot::Receiver<Outgoing>) -> Ending {
        let Ok(outgoing) = outgoing.await else {
            return self.store_ending(Ending::Unsent(Error::not_served("its caller left"))).await;
        };
        self.is_http = matches!(outgoing, Outgoing::Http(_));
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
                ending = cancel => Served::Ended(ending),
            },
            Err(error) => {
                drop(cancel);
                Served::Ended(Ending::Unsent(error))
            }
        };
        match served {
            Served::Ended(ending) => self.store_ending(ending).await,
            Served::Begun(response) => {
                self.began_after = Some(self.started.elapsed());
                Ending::Streaming(Stream::new(self, response).into())
            }
        }
    }

    /// Ends a call that an earlier owner left open, or one whose response was `streamed`.
    pub(super) async fn conclude(self, streamed: Option<Seen>) -> Ending {
        self.store_ending(self.cancel(streamed.as_ref()).await).await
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
                        return Served::Ended(Ending::Unsent(error));
                    }
                }
                Err(trouble) => {
                    has_left = true;
                    watch.may_have_run.fetch_or(!trouble.disowns_session(), Relaxed);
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
            false => Served::Ended(Ending::Unsent(Error::not_served(
                "the timeout passed before it was sent",
            ))),
        }
    }

    /// A refusal counts against the node, unless the request was wrong or it ends a session that
    /// has served: nodes evict idle ones. A timeout and a lost result are counted elsewhere.
    fn note_refusal(&self, refused: &Refused) {
        let has_served = self.session.payer(|payer| payer.tally().paid > 0);
        let is_counted = self.watch.give_up.is_cancelled() || refused.reason == Reason::Gone;
        let is_mistake = matches!(refused.reason.status(), 400 | 404 | 413);
        if !(is_counted || is_mistake || has_served && refused.reason == Reason::Closed) {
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
                    // A failure is never streamed, so only its receipt can say what it cost.
                    let is_success = response.status().as_u16() < 400;
                    return is_success.then_some(Served::Begun(response)).ok_or(Trouble::Ended);
                }
                Unverified::read_http(&Received::read(response, limit).await?, limit)?
            }
        };
        self.accept(reply.only_if_usable(self.is_http)).map(Served::Ended)
    }

    async fn cancel(&self, streamed: Option<&Seen>) -> Ending {
        let (keeper, session) = (&self.keeper, &self.session);
        let once = || async {
            let mut request =
                session.payer(|payer| keeper.cancel(&session.target, payer, self.call))?;
            // Under a key a response is stored, so without a copy here the node's is wanted.
            if let Some(seen) = streamed.filter(|seen| !self.keyed || seen.copy.is_some()) {
                request = request.header(http::RECEIVED, seen.hash().to_string());
            }
            let reply = keeper.receive_cancel(request).await?;
            self.accept(match streamed {
                Some(seen) => seen.judge(reply),
                None => reply.only_if_usable(self.is_http),
            })
        };
        let cancel = async {
            let mut pauses = Pauses::up_to(LONGEST_PAUSE);
            loop {
                match once().await {
                    Ok(ending) => return ending,
                    Err(trouble) if trouble.disowns_session() => {
                        session.retire();
                        self.note(trouble);
                    }
                    Err(trouble) => self.note(trouble),
                }
                pauses.next().await;
            }
        };
        let turned_away = async {
            session.closed.cancelled().await;
            if self.watch.may_have_run.load(Relaxed) || lock(&self.watch.refusal).is_none() {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            () = session.cleared.cancelled() => Ending::Cleared,
            () = turned_away => Ending::Cleared,
            () = session.finished.cancelled() => Ending::Unknown,
            ending = cancel => ending,
        }
    }

    fn accept(&self, reply: Unverified) -> Result<Ending, Trouble> {
        let (session, waited) = (&self.session, self.began_after.unwrap_or(self.started.elapsed()));
        session.receive(self.call, &reply, waited, self.keeper.slow_after)?;
        let has_run = reply.receipt.receipt.outcome != Outcome::Cancelled;
        if has_run && self.watch.timed_out.load(Relaxed) {
            session.excuse_failure();
        }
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
    pub fn has_trouble(&self) -> bool {
        lock(&self.trouble).is_some()
    }

    /// What last went wrong.
    pub fn trouble(&self) -> String {
        lock(&self.trouble).clone().unwrap_or_else(|| "the node did not answer in time".into())
    }
}
