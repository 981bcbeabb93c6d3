//! Paying by x402's `exact` scheme: one transfer for one request, signed once.

use std::sync::Arc;

use aioum_chain::{http, now, random};
use aioum_core::{
    B256, U256,
    exact::{ExactOffer, SignedTransfer, Transfer},
};

use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::{
    Buyer, Deadline,
    delivery::{Delivery, Earlier, read_whole},
    funding::Step,
    keys::Claim,
    order::{Bought, Order},
    quote::{Quote, Unpaid},
    trust::Trust,
    unserved::Unserved,
    x402::{self, Demand, Exact},
};
use crate::{
    error::{Error, Result},
    keeping::{Fallback, Late, Pending},
    store::{ExactPayment, Grant, Sent, TransferRecord, Wish},
    target::Target,
    tasks::hand_over,
};

/// The seller chooses how long an authorisation lives, within these seconds.
const LIFE: (u64, u64) = (30, 3600);

/// How a payment is found again if its request is repeated.
pub(super) enum Keeping {
    UnderKey(Claim),
    /// With the payment that an earlier try made, if this is a repeat.
    ForRepeat(Fallback, Option<Unserved>),
}

enum Authorized {
    Yes(ExactPayment),
    NotYet(Step),
}

impl Buyer {
    pub(super) async fn pay(
        self: &Arc<Self>,
        demand: &Demand,
        unpaid: Box<Unpaid>,
        keeping: Keeping,
        deadline: Deadline,
    ) -> Result<Bought> {
        let (claim, fallback, mut unserved) = match keeping {
            Keeping::UnderKey(claim) => (Some(claim), None, None),
            Keeping::ForRepeat(fallback, unserved) => (None, Some(fallback), unserved),
        };
        let mut obstacle = Error::not_served("the timeout passed before it was paid for");
        let prepare = async {
            let exact = self.choose_exact(demand, &unpaid).await?;
            if let Some(earlier) = &mut unserved
                && let Some(payment) = self.pay_again(&exact, earlier.payment()).await?
            {
                let has_failed = earlier.payment().record.declined;
                earlier.replace(payment.clone());
                return Ok((
                    payment,
                    if has_failed { Earlier::Failed } else { Earlier::Unanswered },
                ));
            }
            if let Some(useless) = unserved.take() {
                useless.spent();
            }
            loop {
                match self.authorize(&exact, claim.as_ref()).await? {
                    Authorized::Yes(payment) => return Ok::<_, Error>((payment, Earlier::None)),
                    Authorized::NotYet(Step::Wait(error) | Step::Poll(error)) => {
                        obstacle = error;
                        tokio::time::sleep(self.keeper.chain.poll_interval()).await;
                    }
                    Authorized::NotYet(_) => {}
                }
            }
        };
        let (payment, earlier) =
            timeout_at(deadline.give_up, prepare).await.map_err(|_| obstacle)??;
        let first = || Some(Unserved::new(fallback.clone()?, payment.clone().into(), None));
        let unserved = unserved.or_else(first);
        let delivery =
            Delivery { buyer: self.clone(), unpaid: *unpaid, payment, claim, unserved, earlier };
        self.deliver(delivery, fallback, deadline.renewed()).await
    }

    /// Sends the payment that an earlier try under the same key has signed.
    pub(super) async fn resend(
        self: &Arc<Self>,
        order: &Order<'_>,
        claim: Claim,
        payment: ExactPayment,
        deadline: Deadline,
    ) -> Result<Bought> {
        match self.quote(order, deadline).await {
            Ok(Quote::Demand(_, unpaid)) => {
                let delivery = Delivery {
                    buyer: self.clone(),
                    unpaid: *unpaid,
                    payment,
                    claim: Some(claim),
                    unserved: None,
                    earlier: Earlier::Unanswered,
                };
                self.deliver(delivery, None, deadline).await
            }
            Ok(Quote::Free(bought)) => Ok(bought),
            Err(error) => Err(Error::unknown(payment.record.amount(), None, error.what_happened())),
        }
    }

    async fn deliver(
        &self,
        delivery: Delivery,
        fallback: Option<Fallback>,
        deadline: Deadline,
    ) -> Result<Bought> {
        let unknown = Error::unknown(delivery.price(), None, "no answer came in time");
        let target = Target::origin(delivery.unpaid.url());
        let give_up = CancellationToken::new();
        let _leaving = give_up.clone().drop_guard();
        let running = hand_over(delivery.run(give_up, deadline), |rest| {
            let Some(fallback) = fallback else { return self.keeper.tasks.spawn(rest) };
            let limit = self.options.max_response_bytes;
            let pending = Pending { target, unknown: unknown.clone(), watch: None, overdue: None };
            fallback.finish(pending, async move {
                // A payment that bought nothing has been left for a repeat already.
                let Ok(bought) = rest.await else { return Late::Nothing };
                let answer = read_whole(bought, limit).await;
                let is_failure = answer.bill.head.as_ref().is_some_and(|head| head.status >= 400);
                match answer.is_billed() && !answer.is_lost() && !is_failure {
                    true => Late::Answer(answer),
                    false => Late::Nothing,
                }
            });
        });
        let delivered = timeout_at(deadline.end, running).await;
        delivered.unwrap_or_else(|_| Err(unknown.clone()))
    }

    /// A payment under the nonce of an `earlier` one. `None` if that has no part in this sale.
    async fn pay_again(
        &self,
        exact: &Exact<'_>,
        earlier: &ExactPayment,
    ) -> Result<Option<ExactPayment>> {
        let (offer, old) = (&exact.offer, &earlier.record);
        let is_same_sale = (offer.pay_to, offer.price) == (old.transfer.to, old.transfer.value);
        // The head first, so that a transfer which it shows expired cannot be cashed after this.
        let has_expired = self.keeper.chain.head().await?.timestamp >= old.expires();
        let is_cashed = self.keeper.is_cashed(old).await?;
        if !is_cashed && (has_expired || !is_same_sale) {
            return Ok(None);
        } else if is_cashed || !old.declined {
            return Ok(Some(earlier.clone()));
        }
        let mut record = self.transfer_for(offer, old.transfer.nonce).await?;
        let later = old.transfer.valid_before + U256::ONE;
        record.transfer.valid_before = record.transfer.valid_before.max(later);
        match self.keeper.records.renew_transfer(record).await? {
            true => self.sign_transfer(exact, record).await.map(Some),
            false => Ok(Some(earlier.clone())),
        }
    }

    async fn transfer_for(&self, offer: &ExactOffer, nonce: B256) -> Result<TransferRecord> {
        let start = self.keeper.chain.head().await?.timestamp.max(now());
        let valid_before = U256::from(start + offer.max_timeout_seconds.clamp(LIFE.0, LIFE.1));
        let transfer = Transfer { valid_before, ..offer.transfer(self.client, start, nonce) };
        Ok(TransferRecord {
            transfer,
            token: self.token,
            asset: self.budget.asset,
            declined: false,
        })
    }

    async fn sign_transfer(
        &self,
        exact: &Exact<'_>,
        record: TransferRecord,
    ) -> Result<ExactPayment> {
        let signature = self.sign(exact.offer.request(&record.transfer, record.asset)).await?;
        self.check_open()?;
        let signed = SignedTransfer { signature, authorization: record.transfer };
        Ok(ExactPayment { record, message: x402::signed(exact.envelope(), &signed) })
    }

    /// The seller's first offer on this chain and in the budget's asset, if the user allows it.
    async fn choose_exact<'a>(&self, demand: &'a Demand, unpaid: &Unpaid) -> Result<Exact<'a>> {
        let (network, asset) = (self.keeper.chain.network(), self.budget.asset);
        let fits = |o: &ExactOffer| (o.chain_id, o.asset) == (network.chain_id(), self.token);
        let mut offers = demand.exact();
        offers.retain(|exact| fits(&exact.offer) && exact.offer.price > 0);
        let permit = |exact: &Exact| self.options.permit(exact.offer.pay_to, exact.offer.price);
        offers.sort_by_key(|exact| permit(exact).is_err());
        let Some(exact) = offers.into_iter().next() else {
            return Err(Error::unsupported(format!(
                "it takes {}, and this agent pays {asset} on {network} by a session or by \
                 x402's \"exact\" with EIP-3009",
                demand.summary(network)
            )));
        };
        permit(&exact)?;
        let url = unpaid.url();
        if url.scheme() != "https" && !http::is_loopback(url) && !network.is_devnet() {
            return Err(Error::untrusted(
                "it came without TLS, so anybody could have named the payee",
            ));
        }
        if self.token_domain().await? != Some(&exact.offer.token) {
            return Err(Error::untrusted(format!("it misnames the EIP-3009 domain of {asset}")));
        }
        Ok(exact)
    }

    /// Sets the price aside and signs, or says what to wait for.
    async fn authorize(
        self: &Arc<Self>,
        exact: &Exact<'_>,
        claim: Option<&Claim>,
    ) -> Result<Authorized> {
        let offer = &exact.offer;
        if let Trust::AfterSettling(obstacle) = self.trust(offer.pay_to).await? {
            return Ok(Authorized::NotYet(Step::Poll(obstacle)));
        }
        let (wish, record) = tokio::try_join!(
            self.wish(offer.price, offer.price, 0),
            self.transfer_for(offer, random().into())
        )?;
        let wish = Wish { most: offer.price, ..wish };
        let seller = self.keeper.operator(offer.pay_to);
        let window = self.window().saturating_sub(seller.window().in_use());

        let (this, wanted) = (self.clone(), wish.clone());
        let reserve = async move {
            let grant = this.keeper.records.reserve_transfer(wanted, record, window).await?;
            let unsent =
                matches!(grant, Some(Grant::Given(()))).then(|| Unsent(Some((this, record))));
            Ok::<_, Error>((grant, unsent))
        };
        let unsent = match self.keeper.tasks.see_through(reserve).await? {
            (_, Some(unsent)) => unsent,
            (Some(Grant::Short(short)), _) => {
                return self.short(&wish, short, false).await.map(Authorized::NotYet);
            }
            _ => {
                let full = format!(
                    "{} holds a whole window of payments that it has not served",
                    offer.pay_to
                );
                return Ok(Authorized::NotYet(Step::Poll(Error::not_served(full))));
            }
        };
        seller.window().add_transfer();
        let payment = self.sign_transfer(exact, record).await?;
        // From here on it can be sent, by this call or by a later one under the same key.
        unsent.keep();
        self.keeper.follow_transfers();
        if let Some(claim) = claim {
            self.keeper.bind(claim.call, &Sent::Exact(payment.clone().into())).await?;
        }
        Ok(Authorized::Yes(payment))
    }
}

/// Gives a transfer's reservation back unless it is [kept](Self::keep).
struct Unsent(Option<(Arc<Buyer>, TransferRecord)>);

impl Unsent {
    fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if let Some((buyer, record)) = self.0.take() {
            let records = buyer.keeper.records.clone();
            // If this fails, the reservation ends when the transfer expires.
            buyer.keeper.tasks.spawn(async move { records.release_transfer(record).await });
        }
    }
}
