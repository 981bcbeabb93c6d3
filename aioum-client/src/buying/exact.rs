//! Paying by x402's `exact` scheme: one transfer for one request, signed once.

use std::sync::Arc;

use aioum_chain::{http, now, random};
use aioum_core::{
    U256,
    exact::{ExactOffer, SignedTransfer, Transfer},
};

use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::{
    Buyer, Deadline,
    delivery::Delivery,
    funding::Step,
    keys::Claim,
    listing::Trust,
    order::{Bought, Order},
    quote::{Quote, Unpaid},
    x402::{self, Demand, Exact},
};
use crate::{
    error::{Error, Result},
    store::{ExactPayment, Grant, Sent, TransferRecord, Wish},
};

/// The seller chooses how long an authorisation lives, within these seconds.
const LIFE: (u64, u64) = (30, 3600);

impl Buyer {
    pub(super) async fn pay(
        self: &Arc<Self>,
        demand: &Demand,
        unpaid: Box<Unpaid>,
        claim: Option<Claim>,
        deadline: Deadline,
    ) -> Result<Bought> {
        let mut obstacle = Error::not_served("the timeout passed before it was paid for");
        let prepare = async {
            let exact = self.choose_exact(demand, &unpaid).await?;
            loop {
                match self.authorize(&exact, claim.as_ref()).await? {
                    Ok(authorized) => return Ok::<_, Error>(authorized),
                    Err(Step::Again) => {}
                    Err(Step::Wait(error) | Step::Poll(error)) => {
                        obstacle = error;
                        tokio::time::sleep(self.keeper.chain.poll_interval()).await;
                    }
                }
            }
        };
        let payment = timeout_at(deadline.give_up, prepare).await.map_err(|_| obstacle)??;
        let (buyer, unpaid) = (self.clone(), *unpaid);
        self.deliver(Delivery { buyer, unpaid, payment, claim, has_left: false }, deadline).await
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
                let (buyer, unpaid, claim) = (self.clone(), *unpaid, Some(claim));
                self.deliver(Delivery { buyer, unpaid, payment, claim, has_left: true }, deadline)
                    .await
            }
            Ok(Quote::Free(bought)) => Ok(bought),
            Err(error) => Err(Error::unknown(payment.record.amount(), None, error)),
        }
    }

    async fn deliver(&self, delivery: Delivery, deadline: Deadline) -> Result<Bought> {
        let (price, give_up) = (delivery.price(), CancellationToken::new());
        let _leaving = give_up.clone().drop_guard();
        let running = self.keeper.tasks.see_through(delivery.run(give_up, deadline));
        let delivered = timeout_at(deadline.end, running).await;
        delivered.unwrap_or_else(|_| Err(Error::unknown(price, None, "no answer came in time")))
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
            return Err(Error::bad_offer(format!(
                "this agent pays {asset} on {network} by a session or by EIP-3009, and the \
                 seller takes [{}]",
                demand.summary()
            )));
        };
        permit(&exact)?;
        let url = unpaid.url();
        if url.scheme() != "https" && !http::is_loopback(url) && !network.is_devnet() {
            return Err(Error::bad_offer(
                "it came without TLS, so anybody could have named the payee",
            ));
        }
        if self.token_domain().await? != Some(&exact.offer.token) {
            return Err(Error::bad_offer(format!("it misnames the EIP-3009 domain of {asset}")));
        }
        Ok(exact)
    }

    /// Sets the price aside and signs, or says what to wait for.
    async fn authorize(
        self: &Arc<Self>,
        exact: &Exact<'_>,
        claim: Option<&Claim>,
    ) -> Result<Result<ExactPayment, Step>> {
        let (offer, asset) = (&exact.offer, self.budget.asset);
        let window = match self.trust(offer.pay_to, offer.price).await? {
            Trust::Window(window) => window / offer.price,
            Trust::AfterSettling(obstacle) => return Ok(Err(Step::Poll(obstacle))),
        };
        let head = async { Ok(self.keeper.chain.head().await?) };
        let (wish, head) = tokio::try_join!(self.wish(offer.price, offer.price, 0), head)?;
        let (wish, start) = (Wish { most: offer.price, ..wish }, head.timestamp.max(now()));
        let valid_before = U256::from(start + offer.max_timeout_seconds.clamp(LIFE.0, LIFE.1));
        let transfer =
            Transfer { valid_before, ..offer.transfer(self.client, start, random().into()) };
        let record = TransferRecord { transfer, token: self.token, asset, declined: false };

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
                return self.short(&wish, short, false).await.map(Err);
            }
            _ => {
                let full =
                    format!("{} holds {window} payments that it has not served", offer.pay_to);
                return Ok(Err(Step::Poll(Error::not_served(full))));
            }
        };
        let signature = self.sign(offer.request(&transfer, asset)).await?;
        self.check_open()?;
        let signed = SignedTransfer { signature, authorization: transfer };
        let message = x402::signed(exact.envelope(), &signed);
        let payment = ExactPayment { record, message };
        // From here on it can be sent, by this call or by a later one under the same key.
        unsent.keep();
        self.keeper.follow_transfers();
        if let Some(claim) = claim {
            self.keeper.bind(claim.call, &Sent::Exact(payment.clone().into())).await?;
        }
        Ok(Ok(payment))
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
