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
    /// Whether an earlier try may have reached the seller.
    pub has_left: bool,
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
            self.has_left |= !error.is_connect();
            refusals += u32::from(error.is_connect());
            let late = give_up.is_cancelled() || Instant::now() >= deadline.give_up;
            if !self.has_left && (late || refusals > 2) {
                self.withdraw().await?;
                return Err(transport::unreachable(self.unpaid.url(), error));
            } else if late {
                return Err(Error::unknown(self.price(), None, http::describe(error)));
            }
            pauses.next().await;
        };
        let bought = self.account_for(reply, deadline).await?;
        match &self.claim {
            Some(claim) => self.keep(claim, bought).await,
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

    async fn account_for(&self, reply: Reply, deadline: Deadline) -> Result<Bought> {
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
        let in_doubt = transaction.is_some() || status >= GATEWAY || self.has_left;
        let fate = match paid {
            true if has_answer => Some(Fate::Served),
            false if !in_doubt => Some(Fate::Declined),
            // An earlier try may have used it, and a seller's refusal does not say so.
            _ => keeper.is_cashed(&record).await.unwrap_or(false).then_some(Fate::Cashed),
        };
        if let Some(fate) = fate
            && let Err(error) = keeper.records.note_transfer(record, fate).await
        {
            tracing::error!(%error, "what became of a payment was not stored");
        }

        let outcome = if paid { Outcome::Ok } else { Outcome::Failed };
        let bill =
            Bill { operator: Some(record.transfer.to), transaction, ..Bill::new(outcome, price) };
        match (content, fate) {
            (_, Some(Fate::Cashed)) => Err(Error::ResultLost { price }),
            (Content::Rejected(reason), None) => Err(Error::unknown(price, None, reason)),
            (Content::Nothing(error), None) => Err(Error::unknown(price, None, error)),
            (_, None) => {
                Err(Error::unknown(price, None, format!("the seller failed with HTTP {status}")))
            }
            (Content::Rejected(reason), _) => Err(Error::Refused { reason }),
            (Content::Nothing(error), _) => Err(error),
            (Content::Tool { body, .. }, _) => {
                Ok(Bought::Answer(Answer { bill: bill.into(), body }))
            }
            (Content::Http(reply), _) => {
                let (head, source) =
                    (Head::new(status, reply.headers()), Source::Direct(reply, deadline.whole));
                Ok(Bought::Response(Response::new(head, bill, source).into()))
            }
        }
    }

    /// A seller keeps no copy for us, so under a key a response is read whole and stored.
    async fn keep(&self, claim: &Claim, bought: Bought) -> Result<Bought> {
        let answer = match bought {
            Bought::Answer(answer) => answer,
            Bought::Response(mut response) => {
                let body = match response.read(self.buyer.options.max_response_bytes).await {
                    Ok(body) => Body::Whole(body),
                    Err(Error::ResponseTooLarge { limit, .. }) => Body::LongerThan(limit),
                    Err(_) => Body::Gone,
                };
                let Response { status, headers, price, operator, transaction, .. } = *response;
                let outcome = if price.units > 0 { Outcome::Ok } else { Outcome::Failed };
                let head = Some(Head { status, headers, covered: Vec::new() });
                Answer {
                    bill: Bill { operator, transaction, head, ..Bill::new(outcome, price) }.into(),
                    body,
                }
            }
        };
        if let Err(error) = claim.finish(&answer).await {
            tracing::error!(%error, "an answer was not stored under its key");
        }
        Ok(Bought::Answer(answer))
    }

    /// The key first, so that it never names a payment that has no reservation.
    async fn withdraw(&self) -> Result<()> {
        let keeper = &self.buyer.keeper;
        if let Some(claim) = &self.claim {
            keeper.answers().await?.free(claim.call).await?;
        }
        Ok(keeper.records.release_transfer(self.payment.record).await?)
    }
}
