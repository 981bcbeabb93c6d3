//! Paying by x402's `exact` scheme: one transfer for one request, under one nonce.

mod payment;
mod unserved;

use std::sync::Arc;

use aioum_core::{
    B256, U256,
    exact::{ExactOffer, SignedTransfer, Transfer},
    payer::{Grant, Need},
};
use aioum_io::{http, now, random};

pub(crate) use self::unserved::Unserved;
use self::{payment::ExactCall, unserved::EarlierTries};
use crate::{
    account::{Account, Readiness},
    clock,
    error::{Error, Result},
    host::Host,
    purchase::{ExactEntry, Order, Purchase, Quoted, Scheme, Unpaid},
    store::{ExactPayment, Sent, TransferRecord},
};

/// The seller chooses how long an authorisation lives, within these seconds.
const LIFE: (u64, u64) = (30, 3600);

pub(crate) struct ExactScheme {
    account: Arc<Account>,
}

/// One of a seller's offers, and the request that it is for.
pub(crate) struct ExactChoice {
    entry: ExactEntry,
    unpaid: Arc<Unpaid>,
}

/// Gives a transfer's reservation back unless its `record` is taken out.
struct Unsigned {
    host: Arc<Host>,
    record: Option<TransferRecord>,
}

enum SetAside {
    Done(Unsigned),
    /// Under the nonce of a transfer that the seller has declined.
    Reused(TransferRecord),
    NotYet(Readiness),
}

impl Scheme for ExactScheme {
    type Offer = ExactChoice;
    type Payment = ExactCall;

    /// The seller's first offer on this chain and in the budget's asset, if the user allows it.
    async fn choose(&self, _: &Order<'_>, quoted: &Quoted) -> Result<Option<Self::Offer>> {
        let Account { host, options, token, budget, .. } = &*self.account;
        let network = host.chain.network();
        let fits =
            |o: &ExactOffer| o.chain_id == network.chain_id() && o.asset == *token && o.price > 0;
        let permit = |entry: &ExactEntry| options.permit(entry.offer.pay_to, entry.offer.price);
        let entries = quoted.demand.exact().filter(|entry| fits(&entry.offer));
        let Some(entry) = entries.min_by_key(|entry| permit(entry).is_err()) else {
            return Ok(None);
        };
        permit(&entry)?;
        let url = quoted.unpaid.url();
        if url.scheme() != "https" && !http::is_loopback(url) && !network.is_devnet() {
            return Err(Error::untrusted(
                "it came without TLS, so anybody could have named the payee",
            ));
        } else if self.account.token_domain().await? != Some(&entry.offer.token) {
            return Err(Error::untrusted(format!(
                "it misnames the EIP-3009 domain of {}",
                budget.asset
            )));
        }
        Ok(Some(ExactChoice { entry, unpaid: quoted.unpaid.clone() }))
    }

    async fn reserve(&self, choice: ExactChoice, purchase: &mut Purchase<'_>) -> Result<ExactCall> {
        let ExactChoice { entry, unpaid } = choice;
        let mut obstacle = Error::not_served("the timeout passed before it was paid for");
        let give_up = purchase.deadline.give_up();
        let signed = clock::before(give_up, self.sign_for(&entry, purchase, &mut obstacle)).await;
        let unserved = signed.ok_or(obstacle)??;
        let deadline = purchase.deadline.renewed(clock::now());
        Ok(ExactCall::new(self.account.clone(), unpaid, unserved, purchase.claim.take(), deadline))
    }
}

impl ExactScheme {
    pub fn new(account: Arc<Account>) -> Self {
        Self { account }
    }

    async fn sign_for(
        &self,
        entry: &ExactEntry,
        purchase: &mut Purchase<'_>,
        obstacle: &mut Error,
    ) -> Result<Unserved> {
        if let Some(mut earlier) = purchase.earlier.take() {
            match self.renew(entry, &mut earlier).await.map_err(|error| earlier.explain(error))? {
                true => return Ok(earlier),
                false => earlier.spent(),
            }
        }
        let mut unsigned = loop {
            match self.set_aside(&entry.offer).await? {
                SetAside::Done(unsigned) => break unsigned,
                SetAside::Reused(record) => {
                    let mut reused =
                        self.leave_with(self.sign(entry, record).await?, purchase).await?;
                    reused.earlier = EarlierTries::Failed;
                    return Ok(reused);
                }
                SetAside::NotYet(Readiness::Ready) => {}
                SetAside::NotYet(Readiness::Blocked(error)) => {
                    *obstacle = error;
                    tokio::time::sleep(self.account.host.chain.poll_interval()).await;
                }
            }
        };
        let payment = self.sign(entry, unsigned.record.expect("it has just been made")).await?;
        // From here on it can be sent, by this call or by a later one under the same key.
        unsigned.record = None;
        self.leave_with(payment, purchase).await
    }

    /// Makes sure that a signed payment is found again, by its key or by a repeat.
    async fn leave_with(&self, payment: ExactPayment, purchase: &Purchase<'_>) -> Result<Unserved> {
        self.account.transfers.follow();
        if let Some(claim) = &purchase.claim {
            claim.bind(&Sent::Exact(payment.clone().into())).await?;
        }
        Ok(Unserved::first(payment, purchase.claim.is_none().then(|| purchase.repeat.fallback())))
    }

    /// Makes an `earlier` payment fit to be sent again. False if it has no part in this sale.
    async fn renew(&self, entry: &ExactEntry, earlier: &mut Unserved) -> Result<bool> {
        let Account { host, transfers, .. } = &*self.account;
        let old = earlier.payment().record;
        let is_same_sale =
            entry.offer.pay_to == old.transfer.to && entry.offer.price == old.transfer.value;
        // Expiry first, so that a transfer which has expired cannot be cashed after the second look.
        let has_expired = transfers.has_expired(&old).await?;
        if transfers.is_cashed(&old).await? {
            return Ok(true);
        } else if has_expired || !old.declined || !is_same_sale {
            return Ok(!(has_expired || old.declined));
        }
        // A seller gives its failure again for the same signature.
        let mut record = self.transfer_for(&entry.offer, old.transfer.nonce).await?;
        record.transfer.valid_before =
            record.transfer.valid_before.max(old.transfer.valid_before + U256::ONE);
        if host.store.renew_transfer(record).await? {
            earlier.replace(self.sign(entry, record).await?);
        }
        Ok(true)
    }

    /// Sets the price aside, or says what to wait for.
    async fn set_aside(&self, offer: &ExactOffer) -> Result<SetAside> {
        let account = &self.account;
        if let blocked @ Readiness::Blocked(_) = account.trust(offer.pay_to).await? {
            return Ok(SetAside::NotYet(blocked));
        }
        let (balance, record) = tokio::try_join!(
            account.balance(offer.price),
            self.transfer_for(offer, random().into())
        )?;
        let need = Need::payment(offer.price, balance);
        let seller = account.sessions.operator(offer.pay_to);
        let room = u128::from(account.options.window).saturating_sub(seller.window().in_use());
        let own = account.clone();
        let reserve = async move {
            let grant = own.host.store.reserve_transfer(&own.budget, need, record, room).await?;
            let given = matches!(grant, Some(Grant::Given(_)));
            Ok::<_, Error>((
                grant,
                Unsigned { host: own.host.clone(), record: given.then_some(record) },
            ))
        };
        match account.host.tasks.see_through(reserve).await? {
            (Some(Grant::Given(_)), unsigned) => {
                seller.window().add_transfer();
                Ok(SetAside::Done(unsigned))
            }
            (Some(Grant::Short(shortage)), _) => {
                account.fall_short(&need, shortage).await.map(SetAside::NotYet)
            }
            (None, _)
                if let Some(reused) =
                    account.host.store.reuse_declined(&account.budget, record).await? =>
            {
                Ok(SetAside::Reused(reused))
            }
            (None, _) => Ok(SetAside::NotYet(Readiness::Blocked(Error::not_served(format!(
                "{} holds a whole window of payments that it has not served",
                offer.pay_to
            ))))),
        }
    }

    async fn transfer_for(&self, offer: &ExactOffer, nonce: B256) -> Result<TransferRecord> {
        let Account { host, client, token, budget, .. } = &*self.account;
        let start = host.chain.head().await?.timestamp.max(now());
        let valid_before = U256::from(start + offer.max_timeout_seconds.clamp(LIFE.0, LIFE.1));
        let transfer = Transfer { valid_before, ..offer.transfer(*client, start, nonce) };
        Ok(TransferRecord { transfer, token: *token, asset: budget.asset, declined: false })
    }

    async fn sign(&self, entry: &ExactEntry, record: TransferRecord) -> Result<ExactPayment> {
        let request = entry.offer.request(&record.transfer, record.asset);
        let signature = self.account.host.wallet.sign(request).await?;
        let message = entry.message(&SignedTransfer { signature, authorization: record.transfer });
        Ok(ExactPayment { record, message })
    }
}

impl Drop for Unsigned {
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            let store = self.host.store.clone();
            // If this fails, the reservation ends when the transfer expires.
            self.host.tasks.spawn(async move { store.release_transfer(record).await });
        }
    }
}
