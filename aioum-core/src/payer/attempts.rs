//! Sending one payment until it ends, whatever its scheme.

use core::time::Duration;

use super::Time;
use crate::wire::{Reason, Refused};

const FIRST_PAUSE: Duration = Duration::from_millis(16);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a seller that refuses connections is given to come back.
const RESTART_TIME: Duration = Duration::from_secs(5);
/// How long a node is given to see a deposit that the payer's own RPC endpoint shows.
const CHAIN_LAG: Duration = Duration::from_secs(10);

/// Decides when a paid request is sent again, and when its seller is asked how it ended.
///
/// Every try carries the same payment. A request that is under way is left running beside the
/// question, since its reply may be the only copy of a large result.
#[derive(Clone, Debug)]
pub struct Attempts {
    started: Time,
    send: Slot,
    ask: Slot,
    pause: Duration,
    given_up: bool,
    /// Whether any try may have reached the seller.
    has_left: bool,
    /// Whether one may have been let in. One that the seller turned away was not.
    may_have_run: bool,
    refusal: Option<Refused>,
    last_failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Idle,
    Due(Time),
    InFlight,
}

/// What to do next for a payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Send the request.
    Send,
    /// Ask how it ended, and make sure that it never starts if it has not.
    Ask,
    /// Wait for what is in flight, or until this time.
    Wait(Option<Time>),
    /// It never left this machine, and never will.
    Unsent,
}

/// Why a try did not end its payment.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// No connection was made, so nothing left.
    #[error("{0}")]
    NotConnected(String),
    /// The connection broke, or the reply proves nothing.
    #[error("{0}")]
    NoAnswer(String),
    /// The seller turned it down with this HTTP status. That is not signed, so it ends nothing.
    #[error("the node said: {1}")]
    Refused(u16, Refused),
    /// The call has ended, and only asking gives its response.
    #[error("the node did not give the response")]
    Withheld,
}

impl Attempts {
    /// For a payment that has not been sent.
    pub fn new(now: Time) -> Self {
        Self {
            started: now,
            send: Slot::Due(now),
            ask: Slot::Idle,
            pause: FIRST_PAUSE,
            given_up: false,
            has_left: false,
            may_have_run: false,
            refusal: None,
            last_failure: None,
        }
    }

    /// The same, for one that an earlier host or call may have sent.
    pub fn resumed(now: Time) -> Self {
        Self { has_left: true, may_have_run: true, ..Self::new(now) }
    }

    /// What to do now. Call it again after each step, until it says to wait.
    pub fn poll(&mut self, now: Time) -> Step {
        if self.given_up && !self.has_left && self.send != Slot::InFlight {
            return Step::Unsent;
        }
        for (slot, step) in [(&mut self.send, Step::Send), (&mut self.ask, Step::Ask)] {
            match *slot {
                Slot::Due(at) if at > now => return Step::Wait(Some(at)),
                Slot::Due(_) => {
                    *slot = Slot::InFlight;
                    return step;
                }
                Slot::Idle | Slot::InFlight => {}
            }
        }
        Step::Wait(None)
    }

    /// A [`Step::Send`] has failed.
    pub fn send_failed(&mut self, failure: Failure, now: Time) {
        let age = now.saturating_sub(self.started);
        let is_last = match &failure {
            Failure::NotConnected(_) => !self.has_left && age > RESTART_TIME,
            Failure::NoAnswer(_) => false,
            Failure::Refused(status, refused) => is_final(*status, refused, age < CHAIN_LAG),
            Failure::Withheld => true,
        };
        if !matches!(failure, Failure::NotConnected(_)) {
            self.has_left = true;
            self.may_have_run |= !failure.disowns_session();
        }
        if let (Failure::Refused(_, refused), true) = (&failure, is_last) {
            self.refusal = Some(refused.clone());
        }
        self.send = if self.given_up { Slot::Idle } else { self.retry(now) };
        self.last_failure = Some(failure);
        if is_last {
            self.give_up(now);
        }
    }

    /// A [`Step::Ask`] has failed.
    pub fn ask_failed(&mut self, failure: Failure, now: Time) {
        self.ask = self.retry(now);
        self.last_failure = Some(failure);
    }

    /// From now on it is not sent again, and its seller is asked how it ended.
    pub fn give_up(&mut self, now: Time) {
        if !core::mem::replace(&mut self.given_up, true) {
            self.ask = Slot::Due(now);
            if self.send != Slot::InFlight {
                self.send = Slot::Idle;
            }
        }
    }

    /// Whether it has been [given up](Self::give_up).
    pub fn is_given_up(&self) -> bool {
        self.given_up
    }

    /// Whether a request is under way.
    pub fn is_sending(&self) -> bool {
        self.send == Slot::InFlight
    }

    /// Whether any try may have reached the seller.
    pub fn has_left(&self) -> bool {
        self.has_left
    }

    /// Why the seller turned it down for good, if it did.
    pub fn refusal(&self) -> Option<&Refused> {
        self.refusal.as_ref()
    }

    /// Whether the seller turned every try away at the door.
    pub fn was_turned_away(&self) -> bool {
        self.refusal.is_some() && !self.may_have_run
    }

    /// What last went wrong.
    pub fn last_failure(&self) -> Option<&Failure> {
        self.last_failure.as_ref()
    }

    fn retry(&mut self, now: Time) -> Slot {
        let due = now + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Slot::Due(due)
    }
}

impl Failure {
    /// Whether the node says that it does not take this session.
    pub fn disowns_session(&self) -> bool {
        matches!(self, Self::Refused(402, _))
    }
}

/// Whether sending a refused call again is of no use. A node may need time to see a deposit.
fn is_final(status: u16, refused: &Refused, deposit_is_new: bool) -> bool {
    match refused.reason {
        Reason::Busy => false,
        Reason::Internal => !matches!(status, 408 | 429 | 500..),
        Reason::UnknownSession | Reason::OverDeposit => !deposit_is_new,
        _ => true,
    }
}
