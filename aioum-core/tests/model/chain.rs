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

    fn is_renewable(&self) -> bool {
        let Session { status, deadline, close_requested, .. } = self.session;
        status == SessionStatus::Open && self.now <= deadline && !close_requested
    }

    /// Whether the contract would pay this amount, which is above what it has paid.
    fn is_covered(&self, Redemption { amount, voucher, .. }: Redemption) -> bool {
        voucher.is_some_and(|Voucher { cumulative_amount, signature }| {
            let digest = DOMAIN.voucher_digest(SESSION, U256::from(cumulative_amount));
            amount <= cumulative_amount.min(self.session.deposited)
                && signature.recover(&digest).is_ok_and(|key| key.address() == self.session.signer)
        })
    }
}

impl World {
    pub fn mine(&mut self) -> Checked {
        for redemption in std::mem::take(&mut self.chain.pending) {
            let (before, Redemption { amount, close, .. }) = (self.chain.session, redemption);
            let raises = amount > before.spent;
            if before.status != SessionStatus::Open || !(raises || close && amount == before.spent)
            {
                continue;
            }
            if raises && !self.chain.is_covered(redemption) {
                ensure(!self.node_is_honest(), Invariant::NodeTakesItsBill)?;
                continue;
            }
            self.chain.before_redemption = Some(before);
            self.chain.session.spent = amount;
            if close {
                self.chain.session.status = SessionStatus::Settled;
            } else if self.chain.is_renewable() {
                self.ghost.reach(Situation::DeadlineRenewed);
                self.chain.session.deadline = self.chain.now + TIMEOUT;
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
        if self.chain.is_renewable() {
            self.chain.before_redemption = None;
            self.chain.session.deposited += self.rng.u128(1..4 * PRICE);
            self.client.payer.set_deposited(self.chain.session.deposited);
        }
    }

    pub fn reclaim(&mut self) -> Checked {
        let Session { status, deadline, .. } = self.chain.session;
        if status != SessionStatus::Open || self.chain.now <= deadline {
            return Ok(());
        }
        self.ghost.reach(Situation::Reclaimed);
        self.chain.before_redemption = None;
        self.chain.session.status = SessionStatus::Reclaimed;
        ensure(self.node_sleeps || !self.node_is_honest(), Invariant::DeadlineIsKept)
    }
}
