//! A step that is ready to be sent, and what it will cost.

use std::fmt;

use aioum_chain::{Call, Log, Sender, SolEvent};
use aioum_core::{Address, B256};
use serde::Serialize;

use crate::{Account, Error, Id, Money, Result, error::refuse, jury::Sealed};

/// What a step will do. It prints as a preview for the person who must agree to it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The step, in a line.
    pub summary: String,
    /// The network's name.
    pub network: String,
    /// Who signs, and pays the gas.
    pub account: Account,
    /// What leaves for good, beside gas.
    pub spends: Vec<Money>,
    /// What leaves, and can come back.
    pub locks: Vec<Money>,
    /// What is paid out.
    pub receives: Vec<Money>,
    /// What to know before agreeing, and what to do next.
    pub notes: Vec<String>,
    /// The transactions, in order.
    pub calls: Vec<Call>,
    #[serde(skip)]
    created: Option<Created>,
    #[serde(skip)]
    pub(crate) sealed: Option<Sealed>,
}

/// The event whose first field numbers what a plan creates.
#[derive(Debug)]
struct Created {
    contract: Address,
    event: B256,
}

/// A plan that was carried out.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    /// The hash of each transaction.
    pub transactions: Vec<B256>,
    /// The number of the unbonding, listing, dispute, validation or proposal that it created.
    pub id: Option<Id>,
}

impl Plan {
    pub(crate) fn new(
        summary: String,
        network: String,
        account: Account,
        calls: Vec<Call>,
    ) -> Self {
        let (spends, locks, receives, notes, created, sealed) = Default::default();
        Self { summary, network, account, spends, locks, receives, notes, calls, created, sealed }
    }

    pub(crate) fn spending(mut self, sum: Money) -> Self {
        self.spends.push(sum);
        self
    }

    pub(crate) fn locking(mut self, sum: Money) -> Self {
        self.locks.push(sum);
        self
    }

    pub(crate) fn receiving(mut self, sums: impl IntoIterator<Item = Money>) -> Self {
        self.receives.extend(sums);
        self
    }

    pub(crate) fn noting(self, note: impl Into<String>) -> Self {
        self.noting_if(true, note)
    }

    pub(crate) fn noting_if(mut self, applies: bool, note: impl Into<String>) -> Self {
        self.notes.extend(applies.then(|| note.into()));
        self
    }

    /// Words the approval that comes before the main call, if there is one.
    pub(crate) fn approving(mut self, sum: Money) -> Self {
        if let [approval, call] = &mut *self.calls {
            approval.summary = format!("Let the contract {} take {sum}", call.to);
        }
        self
    }

    pub(crate) fn creating<E: SolEvent>(self, contract: Address) -> Self {
        Self { created: Some(Created { contract, event: E::SIGNATURE_HASH }), ..self }
    }

    /// Sends each call once the one before it is mined. A sealed vote is on disk before any is.
    pub async fn send(&self, sender: &Sender) -> Result<Sent> {
        if sender.address() != self.account.0 {
            refuse!("the plan is for {}, not {}", self.account, sender.address());
        }
        if let Some(sealed) = &self.sealed {
            sealed.save().await?;
        }
        let mut sent = Sent { transactions: Vec::new(), id: None };
        for (index, call) in self.calls.iter().enumerate() {
            let receipt = sender.send(call.clone()).await.map_err(|e| self.stopped_at(index, e))?;
            sent.transactions.push(receipt.tx_hash);
            let created = |log| self.created.as_ref()?.id_in(log);
            sent.id = sent.id.or_else(|| receipt.logs.iter().find_map(created));
        }
        Ok(sent)
    }

    fn stopped_at(&self, index: usize, error: aioum_chain::Error) -> Error {
        let done: Vec<_> = self.calls[..index].iter().map(|call| call.summary.clone()).collect();
        if done.is_empty() {
            error.into()
        } else {
            Error::Partly { done, cause: Box::new(error.into()) }
        }
    }
}

impl Created {
    fn id_in(&self, log: &Log) -> Option<Id> {
        let is_it = log.address == self.contract && log.topics.first() == Some(&self.event);
        // The governor indexes none of its fields.
        let word = log.topics.get(1).copied().or_else(|| log.data.first_chunk().map(B256::from));
        word.filter(|_| is_it).map(|word| Id(word.into()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  Account   {} on {}", self.summary, self.account, self.network)?;
        let texts = |sums: &[Money]| sums.iter().map(Money::to_string).collect::<Vec<_>>();
        let steps = self.calls.iter().filter(|_| self.calls.len() > 1);
        let rows = [
            ("Steps", steps.map(|call| call.summary.clone()).collect()),
            ("Spends", [texts(&self.spends), vec!["gas".into()]].concat()),
            ("Locks", texts(&self.locks)),
            ("Pays out", texts(&self.receives)),
            ("Note", self.notes.clone()),
        ];
        for (label, lines) in rows {
            for (index, line) in lines.iter().enumerate() {
                write!(f, "\n  {:10}{line}", if index == 0 { label } else { "" })?;
            }
        }
        Ok(())
    }
}
