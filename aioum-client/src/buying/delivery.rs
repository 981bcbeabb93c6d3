//! Sending a signed transfer with its request, and telling from the reply what it bought.

use std::{sync::Arc, time::Duration};

use aioum_chain::http;
use aioum_core::{Amount, Outcome, wire::x402::SettleResponse};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Buyer, Deadline,
    keys::Claim,
    order::Bought,
    quote::Unpaid,
    unserved::Unserved,
    x402::{self, Demand},
};
use crate::{
    Response,
    error::{Error, Result},
    mcp,
    response::{Head, Source},
    result::{Answer, Bill, Body},
    store::{ExactPayment, Fate},
    tasks::Pauses,
    transport::{self, SMALL_REPLY},
};

/// From this status on, a gateway speaks for a seller that may still be at work.
const GATEWAY: u16 = 502;

pub(super) struct Delivery {
    pub buyer: Arc<Buyer>,
    pub unpaid: Unpaid,
    pub payment: ExactPayment,
    pub claim: Option<Claim>,
    pub unserved: Option<Unserved>,
    pub earlier: Earlier,
}

/// What became of the earlier tries under the same nonce.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Earlier {
    /// None has reached the seller.
    None,
    /// They are over, and the seller may have used the payment all the same.
    Failed,
    /// The seller may still be at work on one.
    Unanswered,
}

struct Reply {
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

impl Delivery {
    pub fn price(&self) -> Amount {
        self.payment.record.amount()
    }

    /// Every try carries the same authorisation, which the token accepts once.
    pub async fn run(mut self, give_up: CancellationToken, deadline: Deadline) -> Result<Bought> {
        let (mut pauses, mut refusals) = (Pauses::up_to(Duration::from_secs(1)), 0);
        let reply = loop {
            let error = match self.send().await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            if !error.is_connect() {
                self.earlier = Earlier::Unanswered;
            }
            refusals += u32::from(error.is_connect());
            let late = give_up.is_cancelled() || Instant::now() >= deadline.give_up;
            if self.earlier != Earlier::Unanswered && (late || refusals > 2) {
                self.withdraw().await?;
                return Err(transport::unreachable(self.unpaid.url(), error));
            } else if late {
                return Err(Error::unknown(self.price(), None, http::describe(error)));
            }
            pauses.next().await;
        };
        let bought = self.account_for(reply, deadline).await?;
        match &self.claim {
            Some(claim) => Ok(self.keep(claim, bought).await),
            None => Ok(bought),
        }
    }

    async fn send(&self) -> reqwest::Result<Reply> {
        let (client, message) = (&self.buyer.keeper.http, &self.payment.message);
        let (header, value) = x402::payment_header(message);
        match &self.unpaid {
            Unpaid::Http(request) => {
                let reply = request.with_payment(header, value).build(client).send().await?;
                let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
                let content = if status == 402 {
                    let body = http::read_body(reply, SMALL_REPLY).await?.unwrap_or_default();
                    Content::Rejected(Demand::in_402(&headers, &body).complaint())
                } else {
                    Content::Http(reply.into())
                };
                Ok(Reply { status, settlement: x402::settlement(&headers, None), content })
            }
            Unpaid::Tool { server, tool, arguments, by_http } => {
                let request = match by_http {
                    true => server.call(client, tool, arguments, None).header(header, value),
                    false => server.call(client, tool, arguments, Some(message)),
                };
                let limit = self.buyer.options.max_response_bytes;
                let reply = mcp::receive(request, limit).await?;
                let (status, result) = (reply.status, reply.tool_result());
                let settlement = x402::settlement(&reply.headers, result.as_ref());
                let content = match (result.as_ref().and_then(Demand::in_result), result) {
                    _ if status == 402 => {
                        Content::Rejected(Demand::in_402(&reply.headers, reply.bytes()).complaint())
                    }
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
                Ok(Reply { status, settlement, content })
            }
        }
    }

    async fn account_for(&mut self, reply: Reply, deadline: Deadline) -> Result<Bought> {
        let (keeper, record, price) = (&self.buyer.keeper, self.payment.record, self.price());
        let Reply { status, settlement, content } = reply;
        let served = match &content {
            Content::Tool { is_error, .. } => !is_error,
            Content::Http(_) => status < 400,
            Content::Rejected(_) | Content::Nothing(_) => false,
        };
        let paid = served || settlement.as_ref().is_some_and(|settled| settled.success);
        let transaction = settlement.and_then(|settled| settled.transaction.parse().ok());
        let has_answer = matches!(content, Content::Tool { .. } | Content::Http(_));
        let in_doubt =
            transaction.is_some() || status >= GATEWAY || self.earlier == Earlier::Unanswered;
        let fate = match paid {
            true if served => Some(Fate::Served),
            true if has_answer => Some(Fate::Cashed),
            false if !in_doubt && self.earlier == Earlier::None => Some(Fate::Declined),
            // An earlier try may have used it, and a seller's refusal does not say so.
            _ => match keeper.is_cashed(&record).await {
                Ok(true) => Some(Fate::Cashed),
                Ok(false) if !(paid || in_doubt) => Some(Fate::Declined),
                _ => None,
            },
        };
        if let Some(fate) = fate
            && let Err(error) = keeper.records.note_transfer(record, fate).await
        {
            tracing::error!(%error, "what became of a payment was not stored");
        }

        let outcome = if paid { Outcome::Ok } else { Outcome::Failed };
        let bill =
            Bill { operator: Some(record.transfer.to), transaction, ..Bill::new(outcome, price) };
        if fate == Some(Fate::Declined) {
            self.unserved.iter_mut().for_each(Unserved::decline);
        }
        let unserved = self.unserved.take_if(|_| served);
        let if_lost = unserved.map(Unserved::if_lost);
        let keeper = keeper.clone();
        let lose = move |error: &Error| {
            if_lost.into_iter().for_each(|leave_for_repeat| leave_for_repeat());
            if matches!(error, Error::ResponseTooLarge { .. }) {
                return keeper.operator(record.transfer.to).window().add_oversized();
            }
            let records = keeper.records.clone();
            keeper.tasks.spawn(async move { records.note_transfer_lost(record).await });
        };
        match (content, fate) {
            // The seller's own words for a failure that it has charged for.
            (Content::Http(reply), Some(Fate::Cashed)) if paid => {
                Ok(Bought::Response(respond(reply, bill, deadline).into()))
            }
            (_, Some(Fate::Cashed)) => Err(Error::ResultLost { price }),
            (Content::Rejected(reason), None) => Err(Error::unknown(price, None, reason)),
            (Content::Nothing(error), None) => {
                Err(Error::unknown(price, None, error.what_happened()))
            }
            (_, None) => {
                Err(Error::unknown(price, None, format!("the seller failed with HTTP {status}")))
            }
            (Content::Rejected(reason), _) => Err(Error::Refused { reason }),
            (Content::Nothing(error), _) => Err(error),
            (Content::Tool { body, .. }, _) => {
                let answer = Answer { bill: bill.into(), body };
                if answer.is_lost() {
                    lose(&answer.bill.failure(&answer.body));
                }
                Ok(Bought::Answer(answer))
            }
            (Content::Http(reply), _) => {
                let mut response = respond(reply, bill, deadline);
                if served {
                    response.on_failure(lose);
                }
                Ok(Bought::Response(response.into()))
            }
        }
    }

    /// A seller keeps no copy for us, so under a key a response is read whole and stored.
    async fn keep(&self, claim: &Claim, bought: Bought) -> Bought {
        let answer = read_whole(bought, self.buyer.options.max_response_bytes).await;
        if let Err(error) = claim.finish(&answer).await {
            tracing::error!(%error, "an answer was not stored under its key");
        }
        Bought::Answer(answer)
    }

    /// The key first, so that it never names a payment that has no reservation.
    async fn withdraw(&mut self) -> Result<()> {
        let (keeper, record) = (&self.buyer.keeper, self.payment.record);
        if self.earlier == Earlier::Failed {
            self.unserved.iter_mut().for_each(Unserved::decline);
            return Ok(keeper.records.note_transfer(record, Fate::Declined).await?);
        }
        self.unserved.take().into_iter().for_each(Unserved::spent);
        if let Some(claim) = &self.claim {
            keeper.answers().await?.free(claim.call).await?;
        }
        Ok(keeper.records.release_transfer(record).await?)
    }
}

fn respond(reply: Box<reqwest::Response>, bill: Bill, deadline: Deadline) -> Response {
    let head = Head::new(reply.status().as_u16(), reply.headers());
    Response::new(head, bill, Source::Direct(reply, deadline.whole))
}

/// A purchase with its body read, so that it can be given again.
pub(super) async fn read_whole(bought: Bought, limit: usize) -> Answer {
    let mut response = match bought {
        Bought::Answer(answer) => return answer,
        Bought::Response(response) => response,
    };
    let body = match response.read(limit).await {
        Ok(body) => Body::Whole(body),
        Err(Error::ResponseTooLarge { limit, .. }) => Body::LongerThan(limit),
        Err(_) => Body::Gone,
    };
    let Response { status, headers, price, operator, transaction, .. } = *response;
    let outcome = if price.units > 0 { Outcome::Ok } else { Outcome::Failed };
    let head = Some(Head { status, headers, covered: Vec::new() });
    Answer { bill: Bill { operator, transaction, head, ..Bill::new(outcome, price) }.into(), body }
}
