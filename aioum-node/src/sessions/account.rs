//! One session in memory: its ledger, and what the store holds beside it.

use std::{collections::BTreeMap, sync::Mutex};

use aioum_core::{
    B256, CallId, Domain, Session, SessionId, SessionStatus, Timestamp,
    node::{self, Ledger, Policy, Position, Record},
};
use tokio::sync::Notify;

use super::Journal;
use crate::{
    lock,
    store::{NEVER, Schedule, Sighting, Stored, Write},
};

#[derive(Debug)]
pub(crate) struct Account {
    pub(super) state: Mutex<State>,
    /// Told when a call ends or the chain shows a change.
    pub(super) changed: Notify,
}

#[derive(Debug)]
pub(super) struct State {
    pub ledger: Ledger,
    pub log: Log,
    pub first_seen: Timestamp,
    pub block: u64,
    pub closed_by: Option<B256>,
    pub forget_at: Option<Timestamp>,
    /// As the store has it.
    pub schedule: Schedule,
    pub last_used: Timestamp,
}

/// How far the session's records have got.
#[derive(Debug, Default)]
pub(super) struct Log {
    pub length: u64,
    pub written: Position,
    /// The store's key of each call's response.
    pub responses: BTreeMap<CallId, u64>,
}

/// What a ledger writes with.
pub(super) struct Pen<'a> {
    pub journal: &'a Journal,
    pub log: &'a mut Log,
}

impl node::Journal for Pen<'_> {
    fn append(&mut self, session: SessionId, record: Record) -> Position {
        let answered = match &record {
            Record::Finished { receipt, response } if !response.is_empty() => Some(receipt.call.id),
            _ => None,
        };
        let index = self.log.length;
        let position =
            self.journal.append(|at| Write::Record { session, index, key: at.0, record });
        self.log.responses.extend(answered.map(|call| (call, position.0)));
        (self.log.length, self.log.written) = (index + 1, position);
        position
    }
}

impl Account {
    pub(super) fn restore(domain: Domain, stored: Stored, now: Timestamp) -> Self {
        let Stored { sighting, schedule, records } = stored;
        let Sighting { session, first_seen, block, closed_by, forget_at } = sighting;
        // A session whose open was reorged away keeps its ledger, in case the open comes back.
        let opened = Session { status: SessionStatus::Open, ..session };
        let mut ledger = Ledger::new(domain, session.operator, opened, first_seen)
            .expect("an open session is accepted for its own operator");
        ledger.observe(session);
        let mut log = Log { length: records.len() as u64, ..Log::default() };
        for (record, key) in records {
            ledger.apply(&record);
            if let (Record::Finished { receipt, .. }, Some(key)) = (record, key) {
                log.responses.insert(receipt.call.id, key);
            }
        }
        let state = State {
            ledger,
            log,
            first_seen,
            block,
            closed_by,
            forget_at,
            schedule,
            last_used: now,
        };
        Self { state: state.into(), changed: Notify::new() }
    }

    /// The session as the chain last showed it.
    pub fn session(&self) -> Session {
        *lock(&self.state).ledger.session()
    }
}

impl State {
    /// When nothing more can come of the session, if that is known.
    pub fn ends_at(&self) -> Option<Timestamp> {
        let session = self.ledger.session();
        self.forget_at.or((session.status == SessionStatus::None).then_some(session.deadline))
    }

    pub fn plan(&mut self, now: Timestamp, policy: &Policy, journal: &Journal) -> Schedule {
        let Session { status, spent, deposited, .. } = *self.ledger.session();
        if status != SessionStatus::Open {
            return Schedule { wake_at: self.ends_at().unwrap_or(NEVER), owed: false };
        }
        let due = self.ledger.collect(now, policy, &mut Pen { journal, log: &mut self.log });
        Schedule {
            wake_at: if due.is_some() { 0 } else { self.ledger.wake_at(policy) },
            owed: self.ledger.charged().min(deposited) > spent,
        }
    }
}
