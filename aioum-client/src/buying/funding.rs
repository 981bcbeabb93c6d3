//! When to deposit, and how much.

use std::sync::Arc;

use aioum_chain::{At, keys, random};
use aioum_core::{
    Asset, SessionStatus, Terms, TopUp, Units, funding::Deposit, relay::RelayFee, wire::Offer,
};

use super::{
    Buyer,
    lane::{Lane, Turn},
    listing::Listing,
    trust::Trust,
};
use crate::{
    error::{Error, Result},
    keeping::Session,
    store::{Grant, Phase, Record, Shortage, Wish, signable_for},
    target::Target,
};

/// The first deposit, in calls, unless the user has set one.
const DEPOSIT_CALLS: Units = 100;

/// What the head of a queue does next. The error is what it gives if its time runs out.
pub(super) enum Step {
    Again,
    /// Until the session changes.
    Wait(Error),
    /// Until the operator's window has room, which other sessions may be holding.
    WaitForWindow,
    /// For what happens elsewhere: in another session, another process or on chain.
    Poll(Error),
    /// For the node to free a slot.
    WaitForSlot(Error),
}

impl Buyer {
    /// Finds a lane its next session. `listing` keeps what was verified while the budget is awaited.
    pub(super) async fn open_session(
        self: &Arc<Self>,
        mut turn: Turn,
        lane: &Arc<Lane>,
        offer: Option<&Offer>,
        listing: &mut Option<Listing>,
    ) -> Result<(Turn, Step)> {
        self.inherit().await?;
        *turn = self.keeper.sessions().into_iter().find(|session| {
            (&session.target, session.terms.service_id) == (&lane.target, lane.service_id)
                && !session.retired.is_cancelled()
        });
        if turn.is_some() {
            return Ok((turn, Step::Again));
        }
        let listing = match *listing {
            Some(listing) => listing,
            None => *listing.insert(self.verify(&lane.target, lane.service_id, offer).await?),
        };
        let Listing { service_id, operator, price, hello, node_key } = listing;
        if let Trust::AfterSettling(obstacle) = self.trust(operator).await? {
            return Ok((turn, Step::Poll(obstacle)));
        }
        let usual = price.saturating_mul(DEPOSIT_CALLS);
        let (full, wish) = tokio::try_join!(
            self.lack_of_slots(&lane.target, operator),
            self.deposit_wish(&lane.target, price, price, usual)
        )?;
        if let Some(full) = full {
            return Ok((turn, Step::WaitForSlot(full)));
        }

        let (domain, key) = (*self.keeper.chain.domain(), keys::generate());
        let (client, token, asset) = (self.client, self.token, self.budget.asset);
        let target = lane.target.clone();
        let session_for = move |deposit| {
            let (session_key, salt) = (key.address(), random().into());
            let terms = Terms {
                client,
                service_id,
                operator,
                asset: token,
                deposit,
                session_key,
                max_price: price,
                salt,
            };
            Record::new(&domain, terms, asset, target, key, (hello, node_key))
        };
        let this = self.clone();
        let open = async move {
            let stored = match this.keeper.records.reserve_open(wish.clone(), session_for).await? {
                Grant::Given(stored) => stored,
                Grant::Short(short) => return Ok((turn, this.short(&wish, short, false).await?)),
            };
            let session =
                turn.insert(this.keeper.keep(stored, this.closed.is_cancelled())?).clone();
            let record = &mut *session.record.lock().await;
            Ok((turn, this.open_on_chain(&session, record, wish.relay_fee).await?))
        };
        self.keeper.tasks.see_through(open).await
    }

    /// Finds a session the `missing` deposit: on chain already, by opening it, or by a top-up.
    pub(super) async fn refill(
        self: &Arc<Self>,
        turn: Turn,
        session: &Arc<Session>,
        missing: Units,
    ) -> Result<(Turn, Step)> {
        let needed = session.payer(|payer| payer.config().deposited) + missing;
        if needed <= session.funds() {
            let (this, session) = (self.clone(), session.clone());
            let raise = async move { this.raise_signable(&session, needed).await };
            return self.keeper.tasks.see_through(raise).await.map(|()| (turn, Step::Again));
        }
        let missing = needed - session.funds();
        let (chain, operator) = (&self.keeper.chain, session.terms.operator);
        let (seen, active) = tokio::try_join!(
            chain.session(session.id, At::Latest),
            chain.is_active_node(operator)
        )?;
        let price = seen.map_or(session.terms.max_price, |seen| seen.price);
        let usable = seen.is_none_or(|s| s.status == SessionStatus::Open && !s.close_requested);
        // An adopted session may have been opened under wider limits.
        let allowed = self.options.permit(operator, price).is_ok()
            && self.keeper.records.usage(&self.budget).await?.held <= self.options.budget.units;
        if !(usable && active && allowed) {
            session.retire();
            return Ok((turn, Step::Again));
        }
        if let Trust::AfterSettling(obstacle) = self.trust(operator).await? {
            return Ok((turn, Step::Poll(obstacle)));
        }
        if seen.is_none()
            && let Some(full) = self.lack_of_slots(&session.target, operator).await?
        {
            return Ok((turn, Step::WaitForSlot(full)));
        }
        let usual = seen.map_or(0, |seen| seen.deposited);
        let wish = self.deposit_wish(&session.target, price, missing, usual).await?;

        let (this, session) = (self.clone(), session.clone());
        let refill = async move {
            let record = &mut *session.record.lock().await;
            let step = match seen {
                _ if session.retired.is_cancelled() => Step::Again,
                // The facilitator now asks for more than was set aside.
                None if wish.fee() > record.fees_paid + record.fee_pending => {
                    session.retire();
                    Step::Again
                }
                None => this.open_on_chain(&session, record, wish.relay_fee).await?,
                Some(seen) if seen.deposited.min(record.reserved) > session.funds() => {
                    this.note_funds(&session, record, &seen).await.map(|()| Step::Again)?
                }
                Some(seen) => {
                    this.keeper.change(&session, record, |record| record.observe(&seen)).await?;
                    this.top_up(&session, record, wish).await?
                }
            };
            Ok((turn, step))
        };
        self.keeper.tasks.see_through(refill).await
    }

    /// Flushes a higher bound on the session's vouchers, with some room to spare.
    async fn raise_signable(&self, session: &Session, needed: Units) -> Result<()> {
        let record = &mut *session.record.lock().await;
        let signable = signable_for(needed, session.funds());
        self.keeper.change(session, record, |record| record.signable = Some(signable)).await?;
        session.set_signable(signable);
        Ok(())
    }

    /// The same terms open one session however often they are sent, so a failed open is tried
    /// again under its own reservation.
    async fn open_on_chain(
        &self,
        session: &Session,
        record: &mut Record,
        fee: Option<RelayFee>,
    ) -> Result<Step> {
        if session.retired.is_cancelled() {
            return Ok(Step::Again);
        }
        let error = match self.deposit(session, record, Deposit::Open(session.terms), fee).await {
            Ok(seen) => return self.note_funds(session, record, &seen).await.map(|()| Step::Again),
            Err(error) => error,
        };
        let is_full = error.is_node_full();
        if error.refuses_terms() && !is_full {
            session.retire();
        }
        let signed = record.authorized_until != 0 || record.sent_directly;
        if !signed || !self.keeper.can_still_open(record).await.unwrap_or(true) {
            self.keeper.discard(session).await?;
        } else {
            self.keeper.change(session, record, |record| record.phase = Phase::Unconfirmed).await?;
        }
        if !is_full {
            return Err(error);
        }
        let operator = session.terms.operator;
        let full = format!("others took the last sessions that the stake of {operator} allows");
        Ok(Step::WaitForSlot(Error::not_served(full)))
    }

    async fn top_up(&self, session: &Session, record: &mut Record, wish: Wish) -> Result<Step> {
        let grant =
            self.keeper.records.reserve_top_up(wish.clone(), session.number, record.clone());
        let amount;
        (amount, *record) = match grant.await? {
            Grant::Given(given) => given,
            Grant::Short(short) => {
                // A call that fails leaves room for another, and one may have done so just now.
                let tally = session.payer(|payer| payer.tally());
                let may_have_room = tally.paid + tally.lost + wish.price <= session.funds();
                return self.short(&wish, short, may_have_room).await;
            }
        };
        let top_up = TopUp { session_id: session.id, deposited: record.deposited, amount };
        match self
            .deposit(session, record, Deposit::TopUp(session.terms, top_up), wish.relay_fee)
            .await
        {
            Ok(seen) => self.note_funds(session, record, &seen).await?,
            Err(error) if error.refuses_terms() || error.is_node_full() => session.retire(),
            Err(error) => return Err(error),
        }
        Ok(Step::Again)
    }

    async fn note_funds(
        &self,
        session: &Session,
        record: &mut Record,
        seen: &aioum_core::Session,
    ) -> Result<()> {
        self.keeper.change(session, record, |record| record.enter(Phase::Open, seen)).await?;
        if seen.status != SessionStatus::Open {
            session.retire();
        }
        // The client's account can add to a session by hand, and that is not the budget's to spend.
        let funds = seen.deposited.min(record.reserved);
        let window = seen.price.saturating_mul(self.window());
        session.set_funds(seen.price, funds, record.signable(), window);
        Ok(())
    }

    /// `usual` is what is deposited if the user has set no amount.
    pub(super) async fn wish(&self, price: Units, least: Units, usual: Units) -> Result<Wish> {
        let balance = self.keeper.chain.balance(self.token, self.client).await?;
        // Gas comes out of the same balance.
        let spare = if self.budget.asset == Asset::Eth { balance / 2 } else { balance };
        // A node that goes silent keeps its deposit for a day, so it never gets all there is.
        let usual = usual.min(balance / 2 / price.max(1) * price);
        Ok(Wish {
            budget: self.budget.clone(),
            limit: self.options.budget.units,
            balance: spare.max(least).min(balance),
            least,
            most: self.options.deposit.map_or(usual, |deposit| deposit.units).max(least),
            price,
            parts: 1,
            relay_fee: None,
        })
    }

    async fn deposit_wish(
        &self,
        target: &Target,
        price: Units,
        least: Units,
        usual: Units,
    ) -> Result<Wish> {
        let (wish, relay_fee) =
            tokio::try_join!(self.wish(price, least, usual), self.relay_fee(least))?;
        Ok(Wish { parts: self.parts_for(target), relay_fee, ..wish })
    }

    /// A node from the market that dies with its deposit must leave enough to go elsewhere.
    fn parts_for(&self, target: &Target) -> Units {
        if target.seller().is_some() && self.options.deposit.is_none() { 3 } else { 1 }
    }

    /// Waits for money that is on its way back, or says why there is none.
    pub(super) async fn short(&self, wish: &Wish, short: Shortage, passing: bool) -> Result<Step> {
        let (amount, usage) = (|units| self.options.amount(units), short.usage);
        let error = match short.of_balance {
            true => Error::InsufficientBalance {
                account: self.client,
                balance: amount(wish.balance),
                needed: amount(wish.least + wish.fee()),
            },
            false => Error::BudgetExceeded {
                budget: self.options.budget,
                spent: amount(usage.spent),
                held: amount(usage.held.saturating_sub(usage.spent)),
                price: amount(wish.price + wish.fee()),
            },
        };
        self.inherit().await?;
        if self.keeper.review_transfers().await? {
            return Ok(Step::Again);
        } else if !(short.passing || passing) {
            return Err(error);
        }
        self.yield_wanted().await?;
        Ok(Step::Poll(error))
    }
}
