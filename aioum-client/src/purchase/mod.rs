//! The one way to buy: read the offers, choose one, reserve, send until it ends, and book it.

mod demand;
mod fingerprint;
mod keys;
mod order;
mod quote;
mod repeats;
mod scheme;

use std::sync::Arc;

use aioum_core::{Call, CallId, payer::Deadline};
use aioum_io::random;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    demand::{Demand, ExactEntry},
    keys::Claim,
    order::{Goods, Order},
    quote::{Quoted, Unpaid},
    repeats::{Fallback, Late, Pending, REPEAT_TIME, Repeat, Returns},
    scheme::{Next, Payment, Purchase, Scheme, see_to_end},
};
use self::{
    keys::{KeyState, Keys},
    quote::{Quote, Quoter},
    repeats::Repeats,
};
use crate::{
    CallOptions, Response,
    account::Account,
    clock,
    error::{Error, Result},
    result::Answer,
    schemes::{
        exact::{ExactScheme, Unserved},
        session::{SessionScheme, Stream},
    },
    tasks::hand_over,
};

/// What a purchase gives.
pub(crate) enum Bought {
    Answer(Answer),
    /// Its body is still to come.
    Response(Box<Response>),
    /// The same, and its receipt follows the body. Nobody reads it yet.
    Stream(Box<Stream>),
    /// It is not billed, and another payment may do. This is the error if none does.
    TurnedAway(Error),
}

pub(crate) struct Buyer {
    pub account: Arc<Account>,
    quoter: Quoter,
    repeats: Arc<Repeats>,
    sessions: SessionScheme,
    exact: ExactScheme,
}

impl Buyer {
    pub fn new(account: Arc<Account>) -> Arc<Self> {
        Arc::new(Self {
            quoter: Quoter::new(account.clone()),
            repeats: Repeats::new(account.host.clone()),
            sessions: SessionScheme::new(account.clone()),
            exact: ExactScheme::new(account.clone()),
            account,
        })
    }

    /// Starts a call's time.
    pub fn deadline(&self, options: &CallOptions) -> Result<Deadline> {
        options.check()?;
        self.account.host.check_open()?;
        let timeout = options.timeout.unwrap_or(self.account.options.timeout);
        Ok(Deadline { start: clock::now(), timeout })
    }

    /// The answer that a key already has for an order to `aim`, if any. Nothing is paid.
    pub async fn replay(
        &self,
        key: &str,
        aim: &str,
        order: &Order<'_>,
        deadline: Deadline,
    ) -> Result<Option<Bought>> {
        let keys = Keys::new(&self.account);
        Ok(match keys.claim(key, order.hash_at(aim), CallId::new(random()), deadline).await? {
            KeyState::Answered(answer) => Some(Bought::Answer(answer)),
            KeyState::Claimed(..) => None,
        })
    }

    /// Gives an answer or a response. What is off the path of most calls is boxed, so that its
    /// large futures cost them nothing.
    pub async fn buy(
        &self,
        order: Order<'_>,
        key: Option<&str>,
        deadline: Deadline,
    ) -> Result<Bought> {
        let repeat = Repeat { repeats: &self.repeats, order: &order, key };
        let mut earlier = None;
        let mut bought = None;
        if !self.repeats.is_empty() {
            match Box::pin(repeat.claim(deadline.end())).await? {
                Late::Nothing => {}
                Late::Answer(answer) => bought = Some(Bought::Answer(answer)),
                Late::Stream(stream) => bought = Some(Bought::Stream(stream)),
                Late::Unserved(payment, until) => {
                    earlier = Some(Unserved::new(payment, Some(repeat.fallback()), Some(until)));
                }
            }
        }
        let mut may_go_again = true;
        loop {
            match bought.take() {
                Some(Bought::Stream(stream)) => {
                    let response = stream.into_response(deadline.timeout, repeat.fallback());
                    bought = Some(Bought::Response(response.into()));
                    continue;
                }
                Some(Bought::TurnedAway(error)) if !std::mem::take(&mut may_go_again) => {
                    return Err(error);
                }
                Some(Bought::TurnedAway(_)) | None => {}
                Some(Bought::Answer(mut answer)) => {
                    answer.bill.returns = repeat.returns();
                    return Ok(Bought::Answer(answer));
                }
                Some(Bought::Response(mut response)) => {
                    response.returns = repeat.returns();
                    return Ok(Bought::Response(response));
                }
            }
            self.account.host.check_open()?;
            let call = Call { id: CallId::new(random()), request_hash: order.hash };
            let earlier = earlier.take();
            let purchase = Purchase { order: &order, call, deadline, claim: None, earlier, repeat };
            bought = Some(self.purchase(purchase).await?);
        }
    }

    async fn purchase(&self, mut purchase: Purchase<'_>) -> Result<Bought> {
        let Purchase { order, call, deadline, .. } = purchase;
        if let Some(key) = purchase.repeat.key {
            let keys = Keys::new(&self.account);
            match Box::pin(keys.claim(key, order.hash_at(order.place()), call.id, deadline)).await?
            {
                KeyState::Answered(answer) => return Ok(Bought::Answer(answer)),
                KeyState::Claimed(claim, earlier) => {
                    purchase.claim = Some(claim);
                    purchase.earlier = earlier.map(|payment| Unserved::new(payment, None, None));
                }
            }
        }
        match self.sessions.known(order).filter(|_| purchase.earlier.is_none()) {
            Some(offer) => self.pay(&self.sessions, offer, purchase).await,
            None => Box::pin(self.ask_and_pay(purchase)).await,
        }
    }

    /// The schemes are tried in the order in which they protect the payer.
    async fn ask_and_pay(&self, purchase: Purchase<'_>) -> Result<Bought> {
        let order = purchase.order;
        let is_listed = order.target.seller().is_some();
        let quote = self.quoter.quote(order, purchase.deadline).await;
        let quoted = match (quote, &purchase.earlier) {
            (Ok(Quote::Priced(quoted)), _) => quoted,
            // A listing is paid by a session, so that every result has its receipt.
            (Ok(Quote::Free(Bought::Answer(_))), _) if is_listed => {
                return Err(Error::untrusted("the node answered without an offer"));
            }
            (Ok(Quote::Free(bought)), _) => {
                if let (Some(claim), Bought::Answer(answer)) = (&purchase.claim, &bought) {
                    claim.finish(answer).await?;
                }
                return Ok(bought);
            }
            (Err(error), Some(earlier)) => return Err(earlier.explain(error)),
            (Err(error), None) => return Err(error),
        };
        // A payment that may have been taken is never followed by one of another kind.
        let by_session = match purchase.earlier {
            Some(_) => Ok(None),
            None => self.sessions.choose(order, &quoted).await,
        };
        let objection = match by_session {
            Ok(Some(offer)) => return self.pay(&self.sessions, offer, purchase).await,
            Err(error) if is_listed => return Err(error),
            other => other.err(),
        };
        match self.exact.choose(order, &quoted).await? {
            Some(offer) => self.pay(&self.exact, offer, purchase).await,
            None => Err(objection.unwrap_or_else(|| quoted.demand.unsupported(&self.account))),
        }
    }

    /// If the caller leaves or its time runs out, the payment is brought to its end in the
    /// background, and its answer is held for a repeat.
    async fn pay<S: Scheme>(
        &self,
        scheme: &S,
        offer: S::Offer,
        mut purchase: Purchase<'_>,
    ) -> Result<Bought> {
        let payment = Arc::new(scheme.reserve(offer, &mut purchase).await?);
        let deadline = purchase.deadline.renewed(clock::now());
        let left = CancellationToken::new();
        let _leaving = left.clone().drop_guard();
        let work = payment.clone();
        let work = async move { see_to_end(&*work, &left).await };
        let running = hand_over(work, |rest| {
            purchase.repeat.fallback().finish(payment.pending(deadline), rest);
        });
        let ended = clock::before(deadline.end(), running).await;
        let bought = ended.unwrap_or_else(|| Err(payment.pending(deadline).unknown))?;
        match &bought {
            Bought::Answer(answer) if answer.is_lost() && answer.bill.receipt.is_some() => {
                purchase.repeat.fallback().hold(Late::Answer(answer.clone()));
            }
            Bought::Answer(answer) if answer.is_billed() => payment.was_answered_in_time(),
            Bought::Stream(_) => payment.was_answered_in_time(),
            _ => {}
        }
        Ok(bought)
    }
}
