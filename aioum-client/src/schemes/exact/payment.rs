//! Sending a signed transfer with its request, and telling from the reply what it bought.

use std::sync::{Arc, Mutex};

use aioum_core::{
    Outcome,
    payer::{Attempts, Body, Deadline, Step},
    wire::x402::SettleResponse,
};
use aioum_io::http;
use tokio::sync::Notify;

use super::unserved::{EarlierTries, Unserved};
use crate::{
    Response,
    account::Account,
    clock,
    error::{Error, Result},
    lock, mcp,
    purchase::{Bought, Claim, Demand, Next, Payment, Pending, REPEAT_TIME, Unpaid},
    response::Source,
    result::{Answer, Bill},
    store::{ExactPayment, Fate},
    transport::{self, SMALL_REPLY},
};

/// From this status on, a gateway speaks for a seller that may still be at work.
const GATEWAY: u16 = 502;

/// Every try carries the same authorisation, which the token accepts once.
pub(crate) struct ExactCall {
    account: Arc<Account>,
    unpaid: Arc<Unpaid>,
    payment: ExactPayment,
    earlier: EarlierTries,
    unserved: Mutex<Option<Unserved>>,
    claim: Option<Claim>,
    attempts: Mutex<Attempts>,
    deadline: Deadline,
    /// Only its own reply ends it, so nobody tells this.
    news: Notify,
}

pub(crate) enum End {
    Replied(Box<Reply>),
    Unsent,
    Unanswered,
}

pub(crate) struct Reply {
    status: u16,
    settlement: Option<SettleResponse>,
    content: Content,
}

enum Content {
    /// The seller demands a payment again, for this reason.
    Rejected(String),
    Tool {
        body: Body,
        is_error: bool,
    },
    Http(Box<reqwest::Response>),
    Nothing(Error),
}

impl ExactCall {
    pub(super) fn new(
        account: Arc<Account>,
        unpaid: Arc<Unpaid>,
        unserved: Unserved,
        claim: Option<Claim>,
        deadline: Deadline,
    ) -> Self {
        let attempts = match unserved.earlier {
            EarlierTries::Unanswered => Attempts::resumed(deadline.start),
            _ => Attempts::new(deadline.start),
        };
        Self {
            account,
            unpaid,
            payment: unserved.payment().clone(),
            earlier: unserved.earlier,
            unserved: Some(unserved).into(),
            claim,
            attempts: attempts.into(),
            deadline,
            news: Notify::new(),
        }
    }

    async fn try_request(&self) -> reqwest::Result<Reply> {
        let host = &self.account.host;
        let message = &self.payment.message;
        let (header, value) = Demand::payment_header(message);
        match &*self.unpaid {
            Unpaid::Http(request) => {
                let reply = request.with_payment(header, value).build(&host.http).send().await?;
                let status = reply.status().as_u16();
                let headers = reply.headers().clone();
                let content = if status == 402 {
                    let body = http::read_body(reply, SMALL_REPLY).await?.unwrap_or_default();
                    Content::Rejected(Demand::in_402(&headers, &body).complaint())
                } else {
                    Content::Http(reply.into())
                };
                Ok(Reply { status, settlement: Demand::settlement(&headers, None), content })
            }
            Unpaid::Tool { server, tool, arguments, by_http } => {
                let request = match by_http {
                    true => server.call(&host.http, tool, arguments, None).header(header, value),
                    false => server.call(&host.http, tool, arguments, Some(message)),
                };
                let limit = host.max_response_bytes;
                let reply = mcp::receive(request, limit).await?;
                let result = reply.tool_result();
                let settlement = Demand::settlement(&reply.headers, result.as_ref());
                let content = match (Demand::in_reply(&reply, result.as_ref()), result) {
                    (Some(demand), _) => Content::Rejected(demand.complaint()),
                    (None, Some(result)) => {
                        Content::Tool { body: Body::Whole(result.json), is_error: result.is_error }
                    }
                    (None, None) if reply.body.is_some() => {
                        Content::Nothing(reply.tool_error(tool))
                    }
                    (None, None) => {
                        Content::Tool { body: Body::LongerThan(limit), is_error: false }
                    }
                };
                Ok(Reply { status: reply.status, settlement, content })
            }
        }
    }

    async fn account_for(&self, reply: Reply, mut unserved: Unserved) -> Result<Bought> {
        let record = self.payment.record;
        let price = record.amount();
        let Reply { status, settlement, content } = reply;
        let served = match &content {
            Content::Tool { is_error, .. } => !is_error,
            // A redirect that names no settlement may be free, and counts as paid only if it does.
            Content::Http(_) => status < 300 || status < 400 && settlement.is_some(),
            Content::Rejected(_) | Content::Nothing(_) => false,
        };
        let paid = served || settlement.as_ref().is_some_and(|settled| settled.success);
        let transaction = settlement.and_then(|settled| settled.transaction.parse().ok());
        let in_doubt =
            transaction.is_some() || status >= GATEWAY || lock(&self.attempts).has_left();
        let fate = match paid {
            true if served => Some(Fate::Served),
            true if matches!(content, Content::Tool { .. } | Content::Http(_)) => {
                Some(Fate::Cashed)
            }
            false if !in_doubt && self.earlier == EarlierTries::None => Some(Fate::Declined),
            // An earlier try may have used it, and a seller's refusal does not say so.
            _ => match self.account.transfers.is_cashed(&record).await {
                Ok(true) => Some(Fate::Cashed),
                Ok(false) if !(paid || in_doubt) => Some(Fate::Declined),
                _ => None,
            },
        };
        if let Some(fate) = fate
            && let Err(error) = self.account.host.store.note_transfer(record, fate).await
        {
            tracing::error!(%error, "what became of a payment was not stored");
        }
        if fate == Some(Fate::Declined) {
            unserved.decline();
        }
        let on_failure = served.then(|| self.on_failure(unserved));
        let outcome = if paid { Outcome::Ok } else { Outcome::Failed };
        let bill =
            Bill { operator: Some(record.transfer.to), transaction, ..Bill::new(outcome, price) };
        match (content, fate) {
            (Content::Rejected(reason), None) => Err(Error::unknown(price, None, reason)),
            (Content::Nothing(error), None) => {
                Err(Error::unknown(price, None, error.what_happened()))
            }
            (_, None) => {
                Err(Error::unknown(price, None, format!("the seller failed with HTTP {status}")))
            }
            // A failure that the seller says it has charged for is given in its own words.
            (Content::Http(reply), fate) if paid || fate != Some(Fate::Cashed) => {
                let mut head = transport::head_of(&reply);
                // With a new cookie, a client's retry would not be taken for a repeat.
                head.headers.retain(|(name, _)| status < 500 || name != "set-cookie");
                let mut response =
                    Response::new(head, bill, Source::Direct(reply, self.deadline.timeout));
                on_failure.into_iter().for_each(|action| response.on_failure(action));
                Ok(Bought::Response(response.into()))
            }
            (Content::Tool { body, .. }, Some(Fate::Served | Fate::Declined)) => {
                let answer = Answer { bill: bill.into(), body };
                if let Some(action) = on_failure.filter(|_| answer.is_lost()) {
                    action(&answer.bill.failure(&answer.body));
                }
                Ok(Bought::Answer(answer))
            }
            (Content::Rejected(reason), Some(Fate::Declined)) => Err(Error::Refused { reason }),
            (Content::Nothing(error), Some(Fate::Declined)) => Err(error),
            _ => Err(Error::ResultLost { price }),
        }
    }

    /// What is done if a response that was paid for turns out to give its caller an error.
    fn on_failure(&self, unserved: Unserved) -> impl FnOnce(&Error) + Send + Sync + use<> {
        let leave_for_repeat = unserved.if_lost();
        let account = self.account.clone();
        let record = self.payment.record;
        move |error| {
            leave_for_repeat();
            if matches!(error, Error::ResponseTooLarge { .. }) {
                return account.sessions.operator(record.transfer.to).window().add_unusable();
            }
            let store = account.host.store.clone();
            account.host.tasks.spawn(async move { store.note_transfer_lost(record).await });
        }
    }

    /// The key first, so that it never names a payment that has no reservation.
    async fn withdraw(&self, mut unserved: Unserved) -> Result<()> {
        let host = &self.account.host;
        if self.earlier == EarlierTries::Failed {
            unserved.decline();
            if let Some(claim) = &self.claim {
                claim.free().await?;
            }
            return Ok(host.store.note_transfer(self.payment.record, Fate::Declined).await?);
        }
        unserved.spent();
        if let Some(claim) = &self.claim {
            claim.free().await?;
        }
        Ok(host.store.release_transfer(self.payment.record).await?)
    }

    fn last_failure(&self) -> String {
        lock(&self.attempts)
            .last_failure()
            .map_or("no answer came in time".into(), ToString::to_string)
    }
}

impl Payment for ExactCall {
    type End = End;

    /// A seller cannot be asked, so one that is given up ends with its last try.
    async fn next(&self) -> Next<End> {
        let now = clock::now();
        let mut attempts = lock(&self.attempts);
        if now >= self.deadline.give_up() {
            attempts.give_up(now);
        }
        // A reply that never comes must not hold up every repeat.
        let hang_up = self.deadline.end() + REPEAT_TIME;
        match attempts.poll(now) {
            Step::Send => Next::Send,
            Step::Unsent => Next::End(End::Unsent),
            Step::Wait(until) if !attempts.is_given_up() => {
                Next::Wait(until.or(Some(self.deadline.give_up())))
            }
            _ if attempts.is_sending() && now < hang_up => Next::Wait(Some(hang_up)),
            _ => Next::End(End::Unanswered),
        }
    }

    async fn send(&self) -> Option<End> {
        let failed =
            |error| lock(&self.attempts).send_failed(transport::failure(error), clock::now());
        self.try_request().await.map(|reply| End::Replied(reply.into())).map_err(failed).ok()
    }

    async fn ask(&self) {}

    fn news(&self) -> &Notify {
        &self.news
    }

    fn caller_left(&self) {
        lock(&self.attempts).give_up(clock::now());
    }

    fn pending(&self, _: Deadline) -> Pending {
        Pending::new(Error::unknown(self.payment.record.amount(), None, self.last_failure()))
    }

    async fn book(&self, end: End) -> Result<Bought> {
        let unserved = lock(&self.unserved).take().expect("it is booked once");
        let bought = match end {
            End::Replied(reply) => self.account_for(*reply, unserved).await?,
            End::Unanswered => return Err(self.pending(self.deadline).unknown),
            End::Unsent => {
                self.withdraw(unserved).await?;
                return Err(transport::away(self.unpaid.url(), self.last_failure()));
            }
        };
        let Some(claim) = &self.claim else { return Ok(bought) };
        // A seller keeps no copy for us, so under a key a response is read whole and stored.
        let answer = match bought {
            Bought::Response(response) => {
                response.into_answer(self.account.host.max_response_bytes).await
            }
            Bought::Answer(answer) => answer,
            other => return Ok(other),
        };
        if let Err(error) = claim.finish(&answer).await {
            tracing::error!(%error, "an answer was not stored under its key");
        }
        Ok(Bought::Answer(answer))
    }
}
