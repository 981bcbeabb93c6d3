//! Takes the node's money: claims and settlements, many to a transaction.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aioum_chain::{Error as ChainError, Revert, Sender, contracts::PaymentManager};
use aioum_core::{Redemption, SessionId, node::Policy};
use tokio::{
    sync::watch,
    time::{self, Instant},
};
use tokio_util::sync::CancellationToken;

use super::{Book, account::Account};
use crate::{
    Error, lock,
    metrics::Metrics,
    store::{Selection, Write},
};

const BATCH: usize = 50;
/// The seconds before a redemption that the contract refused is tried again. They double each time.
const FIRST_PAUSE: u64 = 60;
const LONGEST_PAUSE: u64 = 3600;
const UNLOAD_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Collector {
    book: Arc<Book>,
    sender: Sender,
    metrics: Arc<Metrics>,
    /// Changes whenever a sweep fails.
    failures: watch::Sender<()>,
    /// Whether the book may not show all that has been sent.
    unsure: bool,
    /// The last pause of each session that was refused.
    pauses: HashMap<SessionId, u64>,
}

impl Collector {
    pub fn new(book: Arc<Book>, sender: Sender, metrics: Arc<Metrics>) -> Self {
        let (failures, unsure, pauses) = Default::default();
        Self { book, sender, metrics, failures, unsure, pauses }
    }

    pub fn failures(&self) -> watch::Receiver<()> {
        self.failures.subscribe()
    }

    /// Sweeps until `leaving` is cancelled, and then claims all that is owed.
    pub async fn run(mut self, leaving: CancellationToken) -> Result<(), Error> {
        let is_devnet = self.sender.chain().network().is_devnet();
        let interval = Duration::from_secs(if is_devnet { 1 } else { 60 });
        let mut next_unload = Instant::now() + UNLOAD_INTERVAL;
        while !leaving.is_cancelled() {
            if let Err(error) = self.sweep().await {
                self.book.journal.check()?;
                tracing::warn!(%error, "cannot collect now, and will try again");
                self.metrics.collect_failures.inc();
                self.failures.send_replace(());
            }
            if Instant::now() >= next_unload {
                self.book.unload_idle();
                next_unload = Instant::now() + UNLOAD_INTERVAL;
            }
            leaving.run_until_cancelled(time::timeout(interval, self.book.due.notified())).await;
        }
        let at_once = Policy { claim_after_calls: 0, ..self.book.policy };
        for owed in self.book.journal.select(Selection::Owed).await?.chunks(BATCH) {
            self.collect(owed, &at_once).await?;
        }
        Ok(())
    }

    async fn sweep(&mut self) -> Result<(), Error> {
        let policy = self.book.policy;
        loop {
            let due = Selection::Due { now: self.book.view.now(), limit: BATCH };
            match self.book.journal.select(due).await? {
                due if due.is_empty() => break,
                due => self.collect(&due, &policy).await?,
            }
        }
        self.book.journal.append(|_| Write::Expire);
        Ok(())
    }

    async fn collect(&mut self, sessions: &[SessionId], policy: &Policy) -> Result<(), Error> {
        if self.unsure {
            self.sender.flush().await?;
            self.book.view.refresh(None).await?;
            self.unsure = false;
        }
        let mut batch = Vec::new();
        for &id in sessions {
            let Some(account) = self.book.find(id).await? else { continue };
            let (now, ends_at) = (self.book.view.now(), lock(&account.state).ends_at());
            match self.redemption(&account, policy) {
                Some(redemption) => batch.push((account, redemption)),
                None if ends_at.is_some_and(|end| end <= now) => self.book.forget(account).await?,
                None => self.book.reschedule(&account, now + 1),
            }
        }
        // No redemption may be seen before the charges under it are durable.
        self.book.journal.flush_all().await?;
        let redemptions: Vec<_> = batch.iter().map(|(_, redemption)| *redemption).collect();
        let mut parts: Vec<_> = redemptions.chunks(BATCH).collect();
        while let Some(part) = parts.pop() {
            self.unsure = true;
            match self.send(part).await {
                // Payees that refuse their refunds can make a batch too dear, or run it out of gas.
                Err(Error::Chain(ChainError::GasTooHigh { .. } | ChainError::Reverted(_)))
                    if part.len() > 1 =>
                {
                    parts.extend(part.chunks(part.len().div_ceil(2)));
                }
                Err(Error::Chain(ChainError::Reverted(revert))) => {
                    self.book.view.refresh(None).await?;
                    self.report_refusal(part[0].session_id, &revert);
                }
                outcome => outcome?,
            }
        }
        self.unsure = false;
        for (account, sent) in batch {
            let refused = self.redemption(&account, policy).is_some()
                && (sent.close || account.session().spent < sent.amount);
            let pause = self.pauses.remove(&sent.session_id).map_or(FIRST_PAUSE, |last| last * 2);
            let pause = refused.then_some(pause.min(LONGEST_PAUSE));
            self.pauses.extend(pause.map(|pause| (sent.session_id, pause)));
            self.book.reschedule(&account, pause.map_or(0, |pause| self.book.view.now() + pause));
        }
        Ok(())
    }

    fn redemption(&self, account: &Account, policy: &Policy) -> Option<Redemption> {
        let now = self.book.view.now();
        self.book.update(account, |ledger, pen| ledger.collect(now, policy, pen)).map(|r| r.value)
    }

    /// Sends a batch, and returns when the book shows what it did.
    async fn send(&self, batch: &[Redemption]) -> Result<(), Error> {
        let chain = self.sender.chain();
        let receipt = self.sender.send(chain.redeem_call(batch)).await?;
        tracing::info!(sessions = batch.len(), tx = %receipt.tx_hash, "collected");
        self.metrics.collections.inc();
        while self.book.view.refresh(None).await?.head < Some(receipt.block_number) {}
        let manager = chain.deployments().payment_manager;
        for skipped in receipt.events::<PaymentManager::RedemptionSkipped>(manager) {
            self.report_refusal(SessionId(skipped.sessionId), &Revert::decode(&skipped.reason));
        }
        Ok(())
    }

    fn report_refusal(&self, session: SessionId, reason: &Revert) {
        tracing::warn!(%session, %reason, "the contract refused a redemption");
        self.metrics.collect_failures.inc();
        self.failures.send_replace(());
    }
}
