//! A step that is ready to be sent, and what it will cost.

use std::fmt;

use aioum_chain::{Call, Chain, Sender};
use aioum_core::{Address, Asset, Units};
use serde::Serialize;

use crate::{Account, Error, Money, Result, Sent, error::refuse, jury::Sealed};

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
    /// About what the gas will cost, once [`Plan::with_gas`] has found out.
    pub gas: Option<Money>,
    /// What leaves, and can come back.
    pub locks: Vec<Money>,
    /// What is paid out.
    pub receives: Vec<Money>,
    /// What to know before agreeing, and what to do next.
    pub notes: Vec<String>,
    /// The transactions, in order.
    pub calls: Vec<Call>,
    #[serde(skip)]
    pub(crate) sealed: Option<Sealed>,
}

impl Plan {
    pub(crate) fn new(
        summary: String,
        network: String,
        account: Account,
        calls: Vec<Call>,
    ) -> Self {
        let (spends, gas, locks, receives, notes, sealed) = Default::default();
        Self { summary, network, account, spends, gas, locks, receives, notes, calls, sealed }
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
    pub(crate) fn approving(mut self, spender: Address, sum: Money) -> Self {
        if let [approval, _] = &mut *self.calls {
            approval.summary = format!("Let the contract {spender} take {sum}");
        }
        self
    }

    /// Adds what the gas will cost. A provider that cannot tell does not stop the step.
    pub async fn with_gas(self, chain: &Chain) -> Self {
        let wei = chain.estimate_cost(self.account.0, &self.calls).await.ok();
        Self { gas: wei.map(|wei| Money::Known(Asset::Eth.amount(rounded_up(wei)))), ..self }
    }

    /// Sends each call once the one before it is mined. A sealed vote is on disk before any is.
    ///
    /// With a `key`, the last call is sent once however often this runs: see [`Sent::earlier`].
    pub async fn send(&self, sender: &Sender, key: Option<&str>) -> Result<Sent> {
        if sender.address() != self.account.0 {
            refuse!("the plan is for {}, not {}", self.account, sender.address());
        }
        if let Some(sealed) = &self.sealed {
            sealed.save().await?;
        }
        let mut receipts = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let key = key.filter(|_| index + 1 == self.calls.len());
            let mined = async { sender.submit(key, call.clone()).await?.mined().await };
            receipts.push(mined.await.map_err(|error| self.stopped_at(index, error))?);
        }
        Ok(Sent::of(sender.chain().deployments(), &receipts))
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

/// To two digits, since an estimate has no more.
fn rounded_up(wei: Units) -> Units {
    let step = Units::pow(10, wei.max(10).ilog10() - 1);
    wei.div_ceil(step).saturating_mul(step)
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  Account   {} on {}", self.summary, self.account, self.network)?;
        let texts = |sums: &[Money]| sums.iter().map(Money::to_string).collect::<Vec<_>>();
        let steps = self.calls.iter().filter(|_| self.calls.len() > 1);
        let gas = self.gas.map_or("gas".into(), |gas| format!("about {gas} of gas"));
        let rows = [
            ("Steps", steps.map(|call| call.summary.clone()).collect()),
            ("Spends", [texts(&self.spends), vec![gas]].concat()),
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
