//! A purchase, from what is wanted to the way it is paid for.

use std::sync::Arc;

use aioum_chain::random;
use aioum_core::{
    B256, Call, CallId, Payment, request_hash,
    wire::{Reason, Refused, ToolCall, header, http},
};

use super::{
    Buyer, Deadline,
    attend::{Try, ends_session},
    exact::Keeping,
    keys::Keyed,
    quote::Quote,
    repeat,
    unserved::Unserved,
};
use crate::{
    Response,
    error::{Error, Result},
    keeping::{Fallback, Late, Outgoing},
    request::Request,
    result::Answer,
    target::Target,
};

/// What is wanted.
pub(crate) struct Order<'a> {
    pub(super) target: Target,
    /// The tool, or the method and path. One name has one service at a node.
    pub(super) name: String,
    pub(super) goods: Goods<'a>,
    pub(super) hash: B256,
    /// The listing or category that it was made for. A key is bound to that, not to the node.
    pub(super) aim: Option<&'a str>,
}

pub(super) enum Goods<'a> {
    Tool { call: ToolCall<'a>, arguments: &'a str },
    Http(Box<Request>),
}

pub(crate) enum Bought {
    Answer(Answer),
    /// Its body is still to come.
    Response(Box<Response>),
}

impl<'a> Order<'a> {
    pub fn tool(target: &str, tool: &'a str, arguments: &'a str) -> Result<Self> {
        let (target, tool) = (Target::parse(target)?, tool.trim());
        let call = ToolCall::new(tool, arguments).map_err(Error::invalid)?;
        let (name, hash) = (tool.to_owned(), call.request_hash());
        Ok(Self { target, name, goods: Goods::Tool { call, arguments }, hash, aim: None })
    }

    pub fn http(request: Request) -> Self {
        let (target, hash) = (Target::origin(&request.url), request.hash());
        let name = format!("{} {}", request.method, request.url.path());
        Self { target, name, goods: Goods::Http(request.into()), hash, aim: None }
    }

    /// The same order, for the node that the market has found for `aim`.
    pub fn at(&self, target: &Target, aim: &'a str) -> Self {
        let goods = match &self.goods {
            &Goods::Tool { call, arguments } => Goods::Tool { call, arguments },
            Goods::Http(request) => Goods::Http(request.at(target.url()).into()),
        };
        Self { target: target.clone(), name: self.name.clone(), goods, aim: Some(aim), ..*self }
    }

    pub fn tool_name(&self) -> Option<&str> {
        matches!(self.goods, Goods::Tool { .. }).then_some(&self.name)
    }

    /// What an idempotency key is bound to.
    fn hash_at(&self, place: &str) -> B256 {
        request_hash("at", &[place.as_bytes(), &self.hash[..]])
    }

    pub(super) fn outgoing(&self, payment: &Payment) -> Outgoing {
        match &self.goods {
            Goods::Tool { call, .. } => Outgoing::Tool(call.body(Some(payment)).into()),
            Goods::Http(request) => {
                Outgoing::Http(request.with_payment(http::PAYMENT, header::encode(payment)).into())
            }
        }
    }

    fn refusal(&self, refused: Refused) -> Error {
        match refused.reason {
            Reason::UnknownTool => Error::unknown_tool(&self.name, []),
            _ => Error::Refused { reason: refused.message },
        }
    }
}

impl Buyer {
    /// The answer that a key already has for an order to `aim`, if any. Nothing is paid.
    pub async fn replay(
        &self,
        key: &str,
        aim: &str,
        order: &Order<'_>,
        deadline: Deadline,
    ) -> Result<Option<Bought>> {
        Ok(match self.claim(key, order.hash_at(aim), CallId::new(random()), deadline).await? {
            Keyed::Answered(answer) => Some(Bought::Answer(answer)),
            Keyed::Claimed(_) | Keyed::Resend(..) => None,
        })
    }

    pub(super) fn fallback(&self, order: &Order<'_>, key: Option<&str>) -> Fallback {
        Fallback { keeper: self.keeper.clone(), fingerprint: repeat::fingerprint(order, key) }
    }

    /// What is off the path of most calls is boxed, so that its large futures cost them nothing.
    pub async fn buy(
        self: &Arc<Self>,
        order: Order<'_>,
        key: Option<&str>,
        deadline: Deadline,
    ) -> Result<Bought> {
        let (target, name, mut may_move) = (&order.target, &order.name, true);
        let mut unserved = None;
        if !self.keeper.missed.is_empty() {
            let fallback = self.fallback(&order, key);
            let late = self.keeper.missed.claim(fallback.fingerprint, target, deadline.end);
            match Box::pin(late).await? {
                Late::Nothing => {}
                Late::Answer(answer) => return Ok(Bought::Answer(answer)),
                Late::Stream(stream) => {
                    let response = stream.into_response(deadline.whole, fallback);
                    return Ok(Bought::Response(response.into()));
                }
                Late::Unserved(payment, until) => {
                    unserved = Some(Unserved::new(fallback, payment, Some(until)));
                }
            }
        }
        loop {
            self.check_open()?;
            let call = Call { id: CallId::new(random()), request_hash: order.hash };
            let mut claim = None;
            if let Some(key) = key {
                let whole = order.hash_at(order.aim.unwrap_or(target.url().as_str()));
                match Box::pin(self.claim(key, whole, call.id, deadline)).await? {
                    Keyed::Answered(answer) => return Ok(Bought::Answer(answer)),
                    Keyed::Claimed(claimed) => claim = Some(claimed),
                    Keyed::Resend(claimed, payment) => {
                        return Box::pin(self.resend(&order, claimed, *payment, deadline)).await;
                    }
                }
            }
            let (lane, offer) = match self.known_lane(target, name) {
                Some(lane) => (lane, None),
                None => match Box::pin(self.quote(&order, deadline)).await? {
                    // A listing is paid by a session, so that every result has its receipt.
                    Quote::Free(Bought::Answer(_)) if target.seller().is_some() => {
                        return Err(Error::untrusted("the node answered without an offer"));
                    }
                    Quote::Demand(demand, _) if let Some(seller) = target.seller() => {
                        let offer = self.choose_for(seller, demand.sessions())?;
                        (self.lane(target, offer.service_id), Some(offer))
                    }
                    Quote::Free(bought) => {
                        if let (Some(claim), Bought::Answer(answer)) = (claim, &bought) {
                            claim.finish(answer).await?;
                        }
                        return Ok(bought);
                    }
                    Quote::Demand(demand, unpaid) => match self.choose(demand.sessions()) {
                        Ok(offer) => (self.lane(target, offer.service_id), Some(offer)),
                        Err(error)
                            if demand.exact().is_empty() && !demand.sessions().is_empty() =>
                        {
                            return Err(error);
                        }
                        Err(_) => {
                            let keeping = match claim {
                                Some(claim) => Keeping::UnderKey(claim),
                                None => Keeping::ForRepeat(self.fallback(&order, None), unserved),
                            };
                            return Box::pin(self.pay(&demand, unpaid, keeping, deadline)).await;
                        }
                    },
                },
            };
            let ticket = self.issue(&lane, offer.as_ref(), call, deadline).await;
            let ticket = ticket.inspect_err(|error| {
                if matches!(error, Error::UntrustedNode { .. } | Error::UnsupportedOffer { .. }) {
                    self.forget(target, name);
                }
            })?;
            if offer.is_some() {
                self.remember(&lane, name);
            }
            let refused = match self.attend(ticket, call, &order, key, deadline.renewed()).await? {
                Try::Served(bought) => return Ok(bought),
                Try::Refused(refused) => refused,
            };
            self.forget(target, name);
            if !(ends_session(&refused) && std::mem::take(&mut may_move)) {
                return Err(order.refusal(refused));
            }
        }
    }
}
