//! The PaymentManager's rules for one session. The contract's own invariants are in Foundry.

use aioum_core::*;

use crate::{
    invariants::{Checked, Invariant, Situation, ensure},
    world::*,
};

pub struct Chain {
    pub now: Timestamp,
    pub session: Session,
    pub pending: Vec<Redemption>,
    /// The session before the last block, if that block was a redemption.
    before_redemption: Option<Session>,
}

impl Chain {
    pub fn open(deposited: Units, bound: bool) -> Self {
        let session = Session {
            id: SESSION,
            status: SessionStatus::Open,
            client: Address::ZERO,
            operator: NODE_KEY.address(),
            service_id: SERVICE.0,
            asset: SERVICE.1,
            signer: SESSION_KEY.address(),
            bound,
            price: PRICE,
            deposited,
            spent: 0,
            protocol_fee_bps: 500,
            delegator_share_bps: 1000,
            timeout: TIMEOUT,
            deadline: TIMEOUT,
            close_requested: false,
        };
        Self { now: 0, session, pending: Vec::new(), before_redemption: None }
    }

    pub fn request_close(&mut self) {
        self.before_redemption = None;
        self.session.close_requested = true;
    }
}

/// What the contract makes of a redemption.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Redeemed {
    Ignored,
    Uncovered,
    Paid,
    PaidAndRenewed,
}

pub fn redeem(session: &mut Session, redemption: Redemption, now: Timestamp) -> Redeemed {
    let Redemption { amount, close, .. } = redemption;
    let raises = amount > session.spent;
    if session.status != SessionStatus::Open || !(raises || close && amount == session.spent) {
        return Redeemed::Ignored;
    }
    if raises && !is_covered(session, redemption) {
        return Redeemed::Uncovered;
    }
    session.spent = amount;
    if close {
        session.status = SessionStatus::Settled;
    } else if is_renewable(session, now) {
        session.deadline = now + TIMEOUT;
        return Redeemed::PaidAndRenewed;
    }
    Redeemed::Paid
}

/// Whether the contract took the reclaim.
pub fn reclaim(session: &mut Session, now: Timestamp) -> bool {
    let is_due = session.status == SessionStatus::Open && now > session.deadline;
    if is_due {
        session.status = SessionStatus::Reclaimed;
    }
    is_due
}

pub fn is_renewable(session: &Session, now: Timestamp) -> bool {
    session.status == SessionStatus::Open && now <= session.deadline && !session.close_requested
}

/// Whether the contract would pay this amount, which is above what it has paid.
fn is_covered(session: &Session, Redemption { amount, voucher, .. }: Redemption) -> bool {
    voucher.is_some_and(|Voucher { cumulative_amount, signature }| {
        let digest = DOMAIN.voucher_digest(session.id, U256::from(cumulative_amount));
        amount <= cumulative_amount.min(session.deposited)
            && signature.recover(&digest).is_ok_and(|key| key.address() == session.signer)
    })
}

impl World {
    pub fn mine(&mut self) -> Checked {
        for redemption in std::mem::take(&mut self.chain.pending) {
            let before = self.chain.session;
            match redeem(&mut self.chain.session, redemption, self.chain.now) {
                Redeemed::Ignored => {}
                Redeemed::Uncovered => ensure(!self.node_is_honest(), Invariant::NodeTakesItsBill)?,
                Redeemed::Paid => self.chain.before_redemption = Some(before),
                Redeemed::PaidAndRenewed => {
                    self.chain.before_redemption = Some(before);
                    self.ghost.reach(Situation::DeadlineRenewed);
                }
            }
        }
        Ok(())
    }

    /// A block is final by the time that the clock has moved on.
    pub fn reorg(&mut self) {
        let still_recent = |before: &Session| self.chain.now + TIMEOUT / 4 < before.deadline;
        if let Some(before) = self.chain.before_redemption.take().filter(still_recent) {
            self.ghost.reach(Situation::PayoutReorged);
            self.chain.session = before;
        }
    }

    pub fn top_up(&mut self) {
        if is_renewable(&self.chain.session, self.chain.now) {
            self.chain.before_redemption = None;
            self.chain.session.deposited += self.rng.u128(1..4 * PRICE);
            self.client.payer.set_deposited(self.chain.session.deposited);
        }
    }

    pub fn reclaim(&mut self) -> Checked {
        if !reclaim(&mut self.chain.session, self.chain.now) {
            return Ok(());
        }
        self.ghost.reach(Situation::Reclaimed);
        self.chain.before_redemption = None;
        ensure(self.node_sleeps || !self.node_is_honest(), Invariant::DeadlineIsKept)
    }
}
