//! Many sessions under the contract's rules, with late deposits, reorgs and finality.

use std::collections::BTreeMap;

use aioum_core::{
    payer::{ChainView, Finality, Time},
    relay::Relayed,
    *,
};

use super::{invariants::Situation, world::World};
use crate::{
    chain::{self as contract, Redeemed},
    world::TIMEOUT,
};

#[derive(Clone, Default)]
pub struct Block {
    number: u64,
    time: Timestamp,
    pub sessions: BTreeMap<SessionId, Session>,
}

/// An open or a top-up that the payer has signed.
#[derive(Clone, Copy)]
pub struct Deposit {
    pub id: SessionId,
    pub terms: Terms,
    /// The session's total before it, which is zero for an open.
    pub before: Units,
    pub amount: Units,
    /// What its relay is paid.
    pub fee: Units,
    /// `None` for a transaction of the payer's own.
    pub expires: Option<Timestamp>,
}

#[derive(Default)]
pub struct Chain {
    pub latest: Block,
    pub last_final: Block,
    /// What relays have been paid, for each session.
    pub fees: BTreeMap<SessionId, Units>,
    /// The deposits that were sent and not seen. Each may yet be mined.
    pub late: Vec<Deposit>,
    /// The sessions whose settlement is not final, as they were before it.
    before_settlement: Vec<Session>,
}

impl Chain {
    pub fn session(&self, id: SessionId) -> Option<Session> {
        self.latest.sessions.get(&id).copied()
    }

    pub fn view(&self, id: SessionId, finality: Finality, now: Time) -> ChainView {
        let is_latest = finality == Finality::Latest;
        let block = if is_latest { &self.latest } else { &self.last_final };
        ChainView {
            finality,
            block: block.number,
            time: if is_latest { now.as_secs() } else { block.time },
            session: block.sessions.get(&id).copied(),
            open_in_flight: self.session(id).is_some()
                || self.late.iter().any(|late| late.id == id && late.expires.is_none()),
        }
    }

    /// Whether the contract took it.
    pub fn deposit(&mut self, deposit: Deposit, now: Time) -> bool {
        let Deposit { id, terms, before, amount, fee, expires } = deposit;
        let now = now.as_secs();
        let session = match self.session(id) {
            _ if expires.is_some_and(|expires| expires < now) => return false,
            None if before == 0 => Session {
                id,
                operator: terms.operator,
                service_id: terms.service_id,
                price: terms.max_price,
                deadline: now + TIMEOUT,
                ..contract::Chain::open(amount, true).session
            },
            Some(open) if open.deposited == before && contract::is_renewable(&open, now) => {
                Session { deposited: before + amount, ..open }
            }
            _ => return false,
        };
        *self.fees.entry(id).or_default() += fee;
        self.mine(session);
        true
    }

    pub fn redeem(&mut self, redemption: Redemption, now: Time) {
        let Some(before) = self.session(redemption.session_id) else { return };
        let mut session = before;
        let redeemed = contract::redeem(&mut session, redemption, now.as_secs());
        if matches!(redeemed, Redeemed::Paid | Redeemed::PaidAndRenewed) {
            self.before_settlement.extend(redemption.close.then_some(before));
            self.mine(session);
        }
    }

    pub fn relay(&mut self, id: SessionId, relayed: &Relayed, now: Time) {
        let Some(mut session) = self.session(id) else { return };
        match relayed {
            Relayed::RequestClose(_) => session.close_requested = true,
            Relayed::Reclaim(_) => _ = contract::reclaim(&mut session, now.as_secs()),
            Relayed::Rate(_) => {}
            other => panic!("a session asked for {other:?}"),
        }
        self.mine(session);
    }

    pub fn finalize(&mut self, now: Time) {
        self.last_final = Block { time: now.as_secs(), ..self.latest.clone() };
        self.before_settlement.clear();
    }

    fn mine(&mut self, session: Session) {
        self.latest.number += 1;
        self.latest.sessions.insert(session.id, session);
    }
}

impl World {
    /// A deposit that was not seen is mined after all, or is dropped for good.
    pub fn mine_late_deposit(&mut self) {
        let Some(index) = self.rng.choice(0..self.chain.late.len()) else { return };
        let deposit = self.chain.late.swap_remove(index);
        if self.rng.bool() && self.chain.deposit(deposit, self.now) {
            self.ghost.reach(Situation::DepositLandedLate);
        }
    }

    pub fn reorg(&mut self) {
        let Some(before) = self.chain.before_settlement.pop() else { return };
        self.ghost.reopen(&self.chain.session(before.id).unwrap());
        self.chain.mine(before);
    }
}
