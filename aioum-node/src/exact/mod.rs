//! Selling one call for one transfer, by x402's `exact` scheme.
//!
//! The payment is verified, the call runs, and only a call that succeeded is settled. Its output
//! leaves once the money has moved.

mod facilitator;
mod funds;
mod sales;
mod settle;
mod spool;

use std::{path::Path, sync::Arc, time::Instant};

use aioum_chain::{Chain, Url, now};
use aioum_core::{
    Address, B256, Bytes, Outcome, ServiceId, Signature, U256,
    exact::{ExactOffer, Invalid, SETTLING_SECONDS, SignedTransfer},
    funding::TokenDomain,
    wire::{
        Offer, Reason, Refused,
        x402::{AnyPayload, FacilitatorRequest, SettleResponse},
    },
};
use aioum_serve::Turns;

pub(crate) use self::spool::{Spool, Spools};
use self::{
    facilitator::Facilitator,
    funds::{Funds, Held},
    sales::{Sale, Sales, State},
};
use crate::{Error, sessions::Till};

/// An offer's time limit is the call's, and this many seconds for the way here and the settlement.
const SPARE_SECONDS: u64 = 60;
/// A transfer is remembered for as long as it is valid, so it may outlive its offer by only so much.
const LONGEST_EXTRA_LIFE: u64 = 24 * 60 * 60;

/// A reorg can put a transfer in a block this far below the head that was seen before it.
const REORG_BLOCKS: u64 = 16;

/// Takes `exact` payments.
#[derive(Debug)]
pub(crate) struct Cashier {
    chain: Chain,
    till: Arc<Till>,
    facilitator: Facilitator,
    /// The deployment's USDC, the one asset that has EIP-3009.
    token: TokenDomain,
    sales: Sales,
    funds: Funds,
    pub spools: Spools,
    /// By payer and nonce, which is what the token accepts once.
    turns: Turns<(Address, B256)>,
}

/// A request and its payment.
#[derive(Debug)]
pub(crate) struct Order {
    pub payment: AnyPayload,
    pub request_hash: B256,
    /// The prices of what is asked for.
    pub offers: Vec<Offer>,
}

/// What running a call gave.
#[derive(Debug)]
pub(crate) struct Work<T> {
    pub succeeded: bool,
    /// What a repeat of the payment gets, if the output is whole.
    pub stored: Option<Bytes>,
    pub output: T,
}

#[derive(Debug)]
pub(crate) enum Output<T> {
    Fresh(T),
    Stored(Bytes),
}

#[derive(Debug)]
pub(crate) struct Sold<T> {
    pub output: Output<T>,
    /// A call that failed is not settled.
    pub settlement: Option<SettleResponse>,
}

#[derive(Debug)]
pub(crate) struct Unsold {
    pub refused: Refused,
    pub settlement: Option<Box<SettleResponse>>,
}

/// A payment that fits one of the offers.
#[derive(Debug)]
struct Purchase {
    service_id: ServiceId,
    offer: ExactOffer,
    signed: SignedTransfer,
    for_facilitator: FacilitatorRequest,
}

impl Cashier {
    /// `None` if the network's USDC cannot be paid this way. The facilitator is not asked yet.
    pub async fn open(
        chain: &Chain,
        till: Arc<Till>,
        facilitator: Url,
        state_dir: &Path,
    ) -> Result<Option<Arc<Self>>, Error> {
        let Some(token) = chain.eip3009_domain(chain.deployments().usdc).await? else {
            return Ok(None);
        };
        let sales = Sales { store: till.book.journal.store.clone(), limits: till.limits };
        let facilitator = Facilitator::new(facilitator);
        let (chain, funds, turns) = (chain.clone(), Funds::default(), Turns::default());
        let spools = Spools::new(state_dir.to_owned(), till.limits.max_spooled_bytes);
        Ok(Some(Arc::new(Self { chain, till, facilitator, token, sales, funds, spools, turns })))
    }

    /// The same price as an `exact` offer, if its asset allows one.
    pub fn offer(&self, offer: &Offer) -> Option<ExactOffer> {
        (offer.asset == self.chain.deployments().usdc).then(|| ExactOffer {
            chain_id: offer.domain.chain_id(),
            asset: offer.asset,
            token: self.token.clone(),
            pay_to: offer.operator,
            price: offer.price,
            max_timeout_seconds: self.call_seconds().saturating_add(SPARE_SECONDS),
        })
    }

    /// Has `run` serve the order, unless its payment has been here before: whatever happened then
    /// stands, and only a settlement that was left open is taken up again.
    pub async fn sell<T, F: Future<Output = Work<T>>>(
        self: Arc<Self>,
        order: Order,
        run: impl FnOnce(ServiceId) -> F,
    ) -> Result<Sold<T>, Unsold> {
        let Till { running, limits, .. } = &*self.till;
        if running.is_closed() || running.len() >= limits.max_running_calls {
            return Err(Refused::new(Reason::Busy, "the node takes no more calls now").into());
        }
        let _running = running.token();
        let purchase = self.choose(&order.payment, &order.offers)?;
        let transfer = &purchase.signed.authorization;
        let _turn = self.turns.take((transfer.from, transfer.nonce)).await;
        let (sale, output) = loop {
            match self.sales.find(transfer).await? {
                Some((sale, _)) if !sale.is_for(&purchase.signed, order.request_hash) => {
                    return Err(Invalid::NonceUsed.into());
                }
                Some((sale, _))
                    if sale.state == State::Served
                        && !self.sales.resume(transfer, &sale).await? =>
                {
                    continue;
                }
                Some((sale, stored)) => break (sale, stored.map(Output::Stored)),
                None => {}
            }
            match self.check(&purchase, order.request_hash).await {
                Ok((sale, _held)) if self.sales.begin(transfer, &sale).await? => {
                    let (sale, output) = self.serve(&purchase, sale, run).await?;
                    break (sale, Some(Output::Fresh(output)));
                }
                Err(unsold) if self.sales.find(transfer).await?.is_none() => return Err(unsold),
                // Another replica has taken the same payment meanwhile.
                _ => {}
            }
        };
        let settlement = match sale.state {
            State::Running => {
                let words = "the node stopped in this call, and does not take the payment";
                return Err(Refused::new(Reason::Gone, words).into());
            }
            State::Failed => None,
            State::Served => self.settle(&purchase, &sale, output.is_some()).await?,
            State::Paid(ref transaction) => Some(purchase.settlement(Ok(transaction))),
        };
        match output {
            Some(output) => Ok(Sold { output, settlement }),
            None => Err(Unsold {
                refused: Refused::new(
                    Reason::Gone,
                    "the call has ended, and its response is not stored",
                ),
                settlement: settlement.map(Box::new),
            }),
        }
    }

    fn call_seconds(&self) -> u64 {
        self.till.limits.call_timeout.as_secs()
    }

    /// The first offer that the payment fits, or else why it does not fit the first.
    fn choose(&self, payment: &AnyPayload, offers: &[Offer]) -> Result<Purchase, Invalid> {
        let mut misfit = None;
        for (service_id, offer) in
            offers.iter().filter_map(|o| Some((o.service_id, self.offer(o)?)))
        {
            match offer.accept(payment) {
                Ok(signed) => {
                    let for_facilitator = facilitator::request(&offer, &signed);
                    return Ok(Purchase { service_id, offer, signed, for_facilitator });
                }
                Err(invalid) => misfit = misfit.or(Some(invalid)),
            }
        }
        Err(misfit.unwrap_or(Invalid::Scheme))
    }

    /// The sale for a payment that is good, with its part of the payer's balance.
    async fn check(
        &self,
        purchase: &Purchase,
        request_hash: B256,
    ) -> Result<(Sale, Held<'_>), Unsold> {
        let (transfer, price) = (&purchase.signed.authorization, purchase.offer.price);
        self.check_life(purchase)?;
        // What can be checked here comes first, so that rubbish does not use up the facilitator.
        let balance = self.chain.balance(purchase.offer.asset, transfer.from);
        let (balance, head) = tokio::try_join!(balance, self.chain.head())?;
        let held = self.funds.hold(transfer.from, price, balance)?;
        self.check_signature(purchase).await?;
        self.facilitator.verify(&purchase.for_facilitator).await?;
        let since_block = head.number.saturating_sub(REORG_BLOCKS);
        Ok((Sale::new(&purchase.signed, request_hash, since_block), held))
    }

    async fn serve<T, F: Future<Output = Work<T>>>(
        &self,
        purchase: &Purchase,
        mut sale: Sale,
        run: impl FnOnce(ServiceId) -> F,
    ) -> Result<(Sale, T), Unsold> {
        let started = Instant::now();
        let Work { succeeded, stored, output } = run(purchase.service_id).await;
        let outcome = if succeeded { Outcome::Ok } else { Outcome::Failed };
        self.till.metrics.call_ended(purchase.service_id, outcome, started.elapsed());
        sale.state = if succeeded { State::Served } else { State::Failed };
        self.sales.end(&purchase.signed.authorization, succeeded, stored).await?;
        Ok((sale, output))
    }

    /// A transfer that ran out during the call would have it run for nothing.
    fn check_life(&self, Purchase { offer, signed, .. }: &Purchase) -> Result<(), Invalid> {
        let (transfer, now) = (&signed.authorization, now());
        let longest = offer.max_timeout_seconds.saturating_add(LONGEST_EXTRA_LIFE);
        if transfer.valid_before > U256::from(now.saturating_add(longest)) {
            return Err(Invalid::Payload(format!("it may be valid for {longest} seconds at most")));
        }
        transfer.check_time(now, self.call_seconds().saturating_add(SETTLING_SECONDS))
    }

    /// Only the token can judge the signature of an account that has code.
    async fn check_signature(
        &self,
        Purchase { offer, signed, .. }: &Purchase,
    ) -> Result<(), Unsold> {
        let (payer, digest) = (signed.authorization.from, offer.digest(&signed.authorization));
        let key = Signature::from_slice(&signed.signature).and_then(|s| s.recover(&digest));
        if key.is_ok_and(|key| key.address() == payer) || !self.chain.code(payer).await?.is_empty()
        {
            Ok(())
        } else {
            Err(Invalid::Signature.into())
        }
    }
}

impl Purchase {
    /// The account of it for the buyer: its transaction, or x402's reason why there is none.
    fn settlement(&self, outcome: Result<&str, &str>) -> SettleResponse {
        SettleResponse {
            success: outcome.is_ok(),
            transaction: outcome.unwrap_or_default().to_owned(),
            network: self.for_facilitator.payment_requirements.network.clone(),
            payer: Some(self.signed.authorization.from.to_string()),
            error_reason: outcome.err().map(str::to_owned),
            error_message: None,
        }
    }
}

impl From<Refused> for Unsold {
    fn from(refused: Refused) -> Self {
        Self { refused, settlement: None }
    }
}

impl From<Invalid> for Unsold {
    fn from(invalid: Invalid) -> Self {
        Refused::new(Reason::BadPayment, format!("{}: {invalid}", invalid.code())).into()
    }
}

impl From<Error> for Unsold {
    fn from(error: Error) -> Self {
        tracing::error!(%error, "an x402 sale cannot be recorded");
        Refused::from(error).into()
    }
}

impl From<aioum_chain::Error> for Unsold {
    fn from(error: aioum_chain::Error) -> Self {
        tracing::error!(%error, "an x402 payment cannot be checked");
        Refused::from(Error::ChainUnseen).into()
    }
}
