//! A tool call, from its arguments to its answer.

use std::sync::Arc;

use aioum_chain::random;
use aioum_core::{
    Call, CallId, Outcome, request_hash,
    wire::{Offer, Reason, Refused, ToolCall},
};
use backon::Retryable;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout_at;

use super::{
    Buyer, Deadline,
    keys::{Keyed, unknown},
};
use crate::{
    CallOptions,
    error::{Error, Result, excerpt},
    keeping::{Ending, Exchange, Outgoing, Ticket},
    lock,
    result::{Answer, Bill, Body},
    target::Target,
    tasks::FEW_TRIES,
    transport,
};

/// What a node says to a call without a payment.
enum Quote {
    Session(Offer),
    Free(Answer),
}

/// How a paid try ended.
enum Try {
    Answered(Answer),
    /// The node turned it down, and it is known not to be billed.
    Refused(Refused),
}

impl Buyer {
    pub async fn call(
        self: &Arc<Self>,
        target: &str,
        tool: &str,
        arguments: &str,
        options: &CallOptions,
    ) -> Result<Answer> {
        options.check()?;
        let (target, tool) = (Target::parse(target)?, tool.trim());
        let request = ToolCall::new(tool, arguments).map_err(Error::invalid)?;
        let deadline = Deadline::after(options.timeout.unwrap_or(self.options.timeout));
        let mut may_move = true;
        loop {
            self.check_open()?;
            let call = Call { id: CallId::new(random()), request_hash: request.request_hash() };
            let mut claim = None;
            if let Some(key) = &options.idempotency_key {
                let url = target.route("mcp");
                let whole = request_hash("at", &[url.as_str().as_bytes(), &call.request_hash[..]]);
                match Box::pin(self.claim(key, whole, call.id, deadline)).await? {
                    Keyed::Answered(answer) => return Ok(answer),
                    Keyed::Claimed(claimed) => claim = Some(claimed),
                }
            }
            let (lane, offer) = match self.known_lane(&target, tool) {
                Some(lane) => (lane, None),
                None => match Box::pin(self.quote(&target, tool, request, deadline)).await? {
                    Quote::Session(offer) => (self.lane(&target, offer.service_id), Some(offer)),
                    Quote::Free(answer) => {
                        if let Some(claim) = claim {
                            claim.finish(&answer).await?;
                        }
                        return Ok(answer);
                    }
                },
            };
            let ticket = self.issue(&lane, offer.as_ref(), call, deadline).await;
            let ticket = ticket.inspect_err(|error| {
                if matches!(error, Error::BadOffer { .. }) {
                    self.forget(&target, tool);
                }
            })?;
            if offer.is_some() {
                self.remember(&lane, tool);
            }
            let body = request.body(Some(&ticket.payment)).into();
            let outgoing = Outgoing { body, keyed: claim.is_some() };
            let refused = match self.exchange(ticket, call, outgoing, deadline).await? {
                Try::Answered(answer) => return Ok(answer),
                Try::Refused(refused) => refused,
            };
            self.forget(&target, tool);
            if !(ends_session(&refused) && std::mem::take(&mut may_move)) {
                return Err(refusal(tool, refused));
            }
        }
    }

    async fn quote(
        &self,
        target: &Target,
        tool: &str,
        request: ToolCall<'_>,
        deadline: Deadline,
    ) -> Result<Quote> {
        let (url, limit) = (target.route("mcp"), self.options.max_response_bytes);
        let body = bytes::Bytes::from(request.body(None));
        let ask = || {
            let request = transport::post(&self.keeper.http, url.clone(), body.clone());
            let request = request.timeout(deadline.end - tokio::time::Instant::now());
            transport::receive(request, limit.max(transport::SMALL_REPLY))
        };
        // A tool that asks for no payment would run again if a request that arrived were repeated.
        let received = ask.retry(FEW_TRIES).when(reqwest::Error::is_connect).await;
        let received = received.map_err(|error| transport::unreachable(&url, error))?;
        if received.status == 402 {
            return self.choose(&Offer::read_all(received.bytes())).map(Quote::Session);
        }
        let price = self.options.amount(0);
        let Some(whole) = &received.body else {
            return Err(Error::ResponseTooLarge { limit, price });
        };

        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            result: &'a RawValue,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Flag {
            is_error: bool,
        }
        let Ok(Envelope { result }) = serde_json::from_slice(whole) else {
            return Err(refusal(tool, Refused::read(received.status, whole)));
        };
        let failed = serde_json::from_str(result.get()).is_ok_and(|Flag { is_error }| is_error);
        let outcome = if failed { Outcome::Failed } else { Outcome::Ok };
        let bill = Bill { outcome, price, operator: None, receipt: None, transaction: None }.into();
        Ok(Quote::Free(Answer {
            bill,
            body: Body::Whole(whole.slice_ref(result.get().as_bytes())),
        }))
    }

    /// Sends an issued call. If the caller leaves or its time runs out, the call is brought to an
    /// end in the background.
    async fn exchange(
        &self,
        ticket: Ticket,
        call: Call,
        outgoing: Outgoing,
        deadline: Deadline,
    ) -> Result<Try> {
        let (session, price) = (ticket.session.clone(), self.options.amount(ticket.price));
        let exchange = Exchange::new(&self.keeper, &session, call);
        let watch = exchange.watch.clone();
        let mut running = self.keeper.tasks.see_through(exchange.run(outgoing));
        let _leaving = watch.give_up.drop_guard_ref();
        let ended = async {
            tokio::select! {
                biased;
                ending = &mut running => return ending,
                () = watch.give_up.cancelled() => {}
                () = tokio::time::sleep_until(deadline.give_up) => session.note_failure(),
            }
            watch.give_up.cancel();
            if lock(&watch.refusal).as_ref().is_some_and(ends_session) {
                session.retire();
            }
            // Closing may be the only way left to learn the outcome, and it waits for callers.
            drop(ticket);
            running.await
        };
        let ending = timeout_at(deadline.end, ended).await.unwrap_or(Ending::Unknown);
        let trouble = lock(&watch.trouble).take();
        let trouble = || trouble.unwrap_or_else(|| "the node did not answer in time".into());
        match ending {
            Ending::Answered(answer) if answer.bill.outcome != Outcome::Cancelled => {
                Ok(Try::Answered(answer))
            }
            Ending::Answered(_) | Ending::Cleared => match lock(&watch.refusal).take() {
                Some(refused) => {
                    if ends_session(&refused) {
                        session.retire();
                    }
                    Ok(Try::Refused(refused))
                }
                None => Err(Error::not_served(trouble())),
            },
            Ending::Unsent(error) => Err(error),
            Ending::Unknown => Err(unknown(price, session.id, &trouble())),
        }
    }
}

/// No figure of the node's is believed: a session that it will not take is left for a new one.
fn ends_session(refused: &Refused) -> bool {
    refused.reason.status() == 402
}

fn refusal(tool: &str, refused: Refused) -> Error {
    match refused.reason {
        Reason::UnknownTool => Error::UnknownTool { tool: excerpt(tool) },
        _ => Error::Refused { reason: refused.message },
    }
}
