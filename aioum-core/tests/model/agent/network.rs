//! What is on its way between the host and the nodes or the chain, in no order.

use aioum_core::{
    payer::{Event, Failure, Finality, TryResult},
    relay::Relayed,
    *,
};

use super::{
    invariants::{Checked, Invariant},
    wire,
    world::World,
};
use crate::invariants::ensure;

/// One try of a call or of its cancel.
#[derive(Clone, Copy)]
pub struct Try {
    pub operation: Operation,
    pub call: Call,
    pub payment: Payment,
    pub received: Option<B256>,
    /// False for a stray copy, and once the host that sent it is dead.
    pub is_awaited: bool,
}

impl Try {
    fn stray(self) -> Box<Self> {
        Box::new(Self { is_awaited: false, ..self })
    }
}

pub enum Message {
    Try(Box<Try>),
    Settle(SessionId),
    ReadChain(SessionId, Finality),
    Relay(SessionId, Box<Relayed>),
    Reply(SessionId, Box<Event>),
}

impl World {
    pub fn deliver_one(&mut self) {
        match self.take_message() {
            None => {}
            Some(Message::Try(sent)) if self.is_reachable(sent.payment.session_id) => {
                self.serve(*sent)
            }
            Some(Message::Try(sent)) => {
                let refused = TryResult::Failed(Failure::NotConnected("refused".into()));
                let result = if self.rng.bool() { refused } else { wire::no_answer() };
                self.answer(*sent, result);
            }
            Some(Message::Settle(id)) => {
                if self.is_reachable(id) {
                    self.settle(id);
                }
                self.reply(id, Event::Done);
            }
            Some(Message::ReadChain(id, finality)) => {
                self.reply(id, Event::Chain(self.chain.view(id, finality, self.now)));
            }
            Some(Message::Relay(id, relayed)) => {
                self.chain.relay(id, &relayed, self.now);
                self.reply(id, Event::Done);
            }
            Some(Message::Reply(id, event)) => self.tell(id, *event),
        }
    }

    /// No time passes, so a session that keeps sending is spinning.
    pub fn deliver_all(&mut self) -> Checked {
        for _ in 0..100 {
            for _ in 0..self.network.len() {
                self.deliver_one();
            }
            self.drive()?;
            if self.network.is_empty() {
                break;
            }
        }
        ensure(self.network.is_empty(), Invariant::NeverSpins)
    }

    /// A connection breaks. Its request may still arrive.
    pub fn lose_one(&mut self) {
        match self.take_message() {
            None => {}
            Some(Message::Try(sent)) => {
                self.answer(*sent, wire::no_answer());
                if sent.is_awaited && self.rng.bool() {
                    self.network.push(Message::Try(sent.stray()));
                }
            }
            Some(Message::Settle(id)) => self.reply(id, Event::Done),
            Some(Message::ReadChain(id, _)) => self.reply(id, Event::Failed { by_wallet: false }),
            Some(Message::Relay(id, _)) => {
                let by_wallet = self.rng.bool();
                self.reply(id, Event::Failed { by_wallet });
            }
            Some(Message::Reply(id, event)) => match *event {
                Event::Tried(call, operation, _) => {
                    self.reply(id, Event::Tried(call, operation, wire::no_answer()));
                }
                Event::Chain(_) => self.reply(id, Event::Failed { by_wallet: false }),
                other => self.reply(id, other),
            },
        }
    }

    /// A request that has reached a node before reaches it again.
    pub fn repeat_one(&mut self) {
        let copy = self.rng.choice(&self.nodes.heard).copied();
        self.network.extend(copy.map(|sent| Message::Try(sent.stray())));
    }

    /// The host has died, and only what it had sent to a node lives on.
    pub fn drop_connections(&mut self) {
        self.network.retain(|message| matches!(message, Message::Try(_)));
        for message in &mut self.network {
            if let Message::Try(sent) = message {
                sent.is_awaited = false;
            }
        }
        self.nodes.waiting.clear();
    }

    pub fn answer(&mut self, sent: Try, result: TryResult) {
        if sent.is_awaited {
            self.reply(sent.payment.session_id, Event::Tried(sent.call.id, sent.operation, result));
        }
    }

    fn reply(&mut self, id: SessionId, event: Event) {
        self.network.push(Message::Reply(id, event.into()));
    }

    fn take_message(&mut self) -> Option<Message> {
        let index = self.rng.choice(0..self.network.len())?;
        Some(self.network.swap_remove(index))
    }
}
