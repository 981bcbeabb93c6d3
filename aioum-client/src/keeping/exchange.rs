//! One issued call, from its first request to a signed answer.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use aioum_chain::http;
use aioum_core::{
    Call, Operation, Outcome, Payer, ReceiptError, SignedReceipt, response_hash,
    wire::{CancelRequest, Reason, Refused, Reply, ReplyError, header},
};
use bytes::Bytes;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Keeper, Session};
use crate::{
    error::{Error, Result, excerpt},
    lock,
    result::{Answer, Bill, Body},
    store::{Answers, Record, Sent},
    target::Target,
    tasks::Pauses,
    transport::{self, Received},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a node that refuses connections is given to come back.
const RESTART_TIME: Duration = Duration::from_secs(5);
/// How long a node is given to see a deposit that our own RPC endpoint shows.
const CHAIN_LAG: Duration = Duration::from_secs(10);
/// A cancel waits for a running tool, and is then sent again in case its connection is dead.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);

/// A request with its payment in it. Every try sends the same bytes.
pub(crate) struct Outgoing {
    pub body: Bytes,
    pub keyed: bool,
}

/// How an exchange ended.
pub(crate) enum Ending {
    Answered(Answer),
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
    /// What last went wrong.
    pub trouble: Mutex<Option<String>>,
}

enum Trouble {
    Transport(reqwest::Error),
    Refused(Refused),
    Unproven(String),
}

pub(crate) struct Exchange {
    keeper: Arc<Keeper>,
    session: Arc<Session>,
    call: Call,
    started: Instant,
    pub watch: Arc<Watch>,
}

impl Exchange {
    pub fn new(keeper: &Arc<Keeper>, session: &Arc<Session>, call: Call) -> Self {
        let (keeper, session) = (keeper.clone(), session.clone());
        Self { keeper, session, call, started: Instant::now(), watch: Arc::default() }
    }

    /// Stores the call, sends it until it has an answer, and stores that.
    pub async fn run(self, outgoing: Outgoing) -> Ending {
        let ending = match self.store_issue(outgoing.keyed).await {
            Ok(()) => tokio::select! {
                biased;
                ending = self.send(&outgoing) => ending,
                ending = self.cancel_once_given_up() => ending,
            },
            Err(error) => Ending::Unsent(error),
        };
        self.store_ending(&ending, outgoing.keyed).await;
        ending
    }

    /// Ends a call that an earlier owner left open.
    pub async fn recall(self) {
        self.watch.give_up.cancel();
        let ending = self.cancel_once_given_up().await;
        self.store_ending(&ending, Answers::exist(&self.keeper.records)).await;
    }

    async fn send(&self, outgoing: &Outgoing) -> Ending {
        let (url, watch) = (self.session.target.route("mcp"), &self.watch);
        let (mut pauses, mut has_left) = (Pauses::up_to(LONGEST_PAUSE), false);
        while !watch.give_up.is_cancelled() {
            let request = transport::post(&self.keeper.http, url.clone(), outgoing.body.clone());
            let trouble = match self.attempt(Operation::Call, request).await {
                Ok(answer) => return Ending::Answered(answer),
                Err(Trouble::Transport(error)) if error.is_connect() && !has_left => {
                    if self.started.elapsed() > RESTART_TIME || !self.pause(&mut pauses).await {
                        self.session.note_failure();
                        return Ending::Unsent(transport::unreachable(&url, error));
                    }
                    continue;
                }
                Err(trouble) => trouble,
            };
            has_left = true;
            match trouble {
                Trouble::Refused(refused) if !self.may_pass(refused.reason) => {
                    self.note(Trouble::Refused(refused.clone()));
                    *lock(&watch.refusal) = Some(refused);
                    watch.give_up.cancel();
                }
                trouble => self.note(trouble),
            }
            self.pause(&mut pauses).await;
        }
        match has_left {
            true => std::future::pending().await,
            false => Ending::Unsent(Error::not_served("the timeout passed before it was sent")),
        }
    }

    /// False if the call was given up meanwhile.
    async fn pause(&self, pauses: &mut Pauses) -> bool {
        self.watch.give_up.run_until_cancelled(pauses.next()).await.is_some()
    }

    fn may_pass(&self, reason: Reason) -> bool {
        match reason {
            Reason::Busy | Reason::Internal => true,
            Reason::UnknownSession | Reason::OverDeposit => self.started.elapsed() < CHAIN_LAG,
            _ => false,
        }
    }

    /// A request that is under way is left running beside this, since its reply may be the only
    /// copy of a large result.
    async fn cancel_once_given_up(&self) -> Ending {
        self.watch.give_up.cancelled().await;
        let cancel = async {
            let mut pauses = Pauses::up_to(LONGEST_PAUSE);
            loop {
                let Session { target, .. } = &*self.session;
                let request =
                    self.session.payer(|payer| self.keeper.cancel(target, payer, self.call));
                match self.attempt(Operation::Cancel, request).await {
                    Ok(answer) => return answer,
                    Err(trouble) => self.note(trouble),
                }
                pauses.next().await;
            }
        };
        tokio::select! {
            biased;
            () = self.session.cleared.cancelled() => Ending::Cleared,
            () = self.session.finished.cancelled() => Ending::Unknown,
            answer = cancel => Ending::Answered(answer),
        }
    }

    async fn attempt(
        &self,
        operation: Operation,
        request: reqwest::RequestBuilder,
    ) -> Result<Answer, Trouble> {
        let limit = self.keeper.max_response_bytes;
        let received = transport::receive(request, limit).await.map_err(Trouble::Transport)?;
        let (receipt, body, hash) = read(operation, &received, limit)?;
        self.session.receive(self.call, &receipt, hash, self.started.elapsed())?;
        Ok(answer(self.session.asset, self.session.terms.operator, receipt, body))
    }

    fn note(&self, trouble: Trouble) {
        let words = trouble.describe();
        tracing::debug!(session = %self.session.id, call = %self.call.id, "{words}");
        *lock(&self.watch.trouble) = Some(words);
    }

    async fn store_issue(&self, keyed: bool) -> Result<()> {
        self.store_progress().await?;
        let price = self.session.asset.amount(self.session.payer(|payer| payer.config().price));
        let sent = Sent::Session { id: self.session.id, call: self.call, price };
        if keyed && !self.keeper.answers().await?.bind(self.call.id, &sent).await? {
            return Err(Error::not_served("another call took over its idempotency key"));
        }
        Ok(())
    }

    /// A result that is paid for is never withheld. If the store fails, the next call says so.
    async fn store_ending(&self, ending: &Ending, keyed: bool) {
        if let Ending::Unsent(_) = ending {
            self.session.withdraw(self.call);
        }
        let progress = self.store_progress().await;
        let answer = if keyed { self.keeper.store_keyed(self.call, ending).await } else { Ok(()) };
        if let Err(error) = progress.and(answer) {
            tracing::error!(%error, "the end of a call was not stored");
        }
    }

    async fn store_progress(&self) -> Result<()> {
        let session = self.session.clone();
        Ok(self.keeper.records.save_progress(session.number, move || session.progress()).await?)
    }
}

impl Keeper {
    /// Asks for the outcome of a call in any session on record, whoever owns it. It changes no
    /// tally: the owner ends the call for itself.
    pub async fn fetch(&self, record: &Record, call: Call) -> Result<Answer, String> {
        let config = record.payer_config(self.chain.domain());
        let mut payer = Payer::new(config.map_err(|error| error.to_string())?);
        let (request, limit) = (self.cancel(&record.target, &payer, call), self.max_response_bytes);
        let fetch = async {
            let received = transport::receive(request, limit).await.map_err(Trouble::Transport)?;
            let (receipt, body, hash) = read(Operation::Cancel, &received, limit)?;
            payer.receive(call, &receipt, hash)?;
            Ok(answer(record.asset, record.terms.operator, receipt, body))
        };
        fetch.await.map_err(Trouble::describe)
    }

    /// Keeps an answer under its call's key, or frees the key if the call never ran.
    pub async fn store_keyed(&self, call: Call, ending: &Ending) -> Result<()> {
        let answers = self.answers().await?;
        match ending {
            Ending::Answered(answer) if answer.bill.outcome != Outcome::Cancelled => {
                Ok(answers.finish(call.id, answer.clone()).await?)
            }
            Ending::Unknown => Ok(()),
            _ => Ok(answers.free(call.id).await?),
        }
    }

    fn cancel(&self, target: &Target, payer: &Payer, call: Call) -> reqwest::RequestBuilder {
        let payment = payer.payment(Operation::Cancel, call);
        let body = transport::to_json(&CancelRequest { request_hash: call.request_hash, payment });
        transport::post(&self.http, target.route("cancel"), body).timeout(CANCEL_TIMEOUT)
    }
}

/// A reply's receipt, its response, and the hash to hold against the receipt.
fn read(
    operation: Operation,
    received: &Received,
    limit: usize,
) -> Result<(SignedReceipt, Body, Option<aioum_core::B256>), ReplyError> {
    let receipt = received.headers.get(header::RECEIPT).map(|value| value.as_bytes());
    let Some(whole) = &received.body else {
        // The limit is ours, so the node has delivered. It could as well have sent short nonsense.
        let receipt = Reply::read(Operation::Cancel, received.status, receipt, &[])?.receipt;
        let hash = receipt.receipt.response_hash;
        return Ok((receipt, Body::LongerThan(limit), Some(hash)));
    };
    let Reply { receipt, response } = Reply::read(operation, received.status, receipt, whole)?;
    let body = response.map_or(Body::Gone, |response| Body::Whole(whole.slice_ref(response)));
    Ok((receipt, body, response.map(response_hash)))
}

fn answer(
    asset: aioum_core::Asset,
    operator: aioum_core::Address,
    signed: SignedReceipt,
    body: Body,
) -> Answer {
    let (outcome, price) = (signed.receipt.outcome, asset.amount(signed.receipt.price));
    let (operator, receipt) = (Some(operator), Some(signed));
    Answer { bill: Bill { outcome, price, operator, receipt, transaction: None }.into(), body }
}

impl Trouble {
    fn describe(self) -> String {
        match self {
            Self::Transport(error) => http::describe(error),
            Self::Refused(refused) => format!("the node said: {refused}"),
            Self::Unproven(reason) => reason,
        }
    }
}

impl From<ReplyError> for Trouble {
    fn from(error: ReplyError) -> Self {
        match error {
            ReplyError::Refused(refused) => Self::Refused(refused),
            other => Self::Unproven(excerpt(&other.to_string())),
        }
    }
}

impl From<ReceiptError> for Trouble {
    fn from(error: ReceiptError) -> Self {
        Self::Unproven(error.to_string())
    }
}
