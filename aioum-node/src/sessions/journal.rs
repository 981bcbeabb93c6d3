//! Group commit: writes queue until somebody waits, and then all share one flush and one signature.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use aioum_chain::{store::StoreError, unblock};
use aioum_core::{
    Address, Domain, LocalSigner, Receipt, SessionId, SignedReceipt,
    node::{Gated, Position},
};
use tokio::{
    runtime::Handle,
    sync::{oneshot, watch},
    task,
};

use crate::{
    Error, lock,
    metrics::Metrics,
    store::{Selection, Store, Write},
};

/// While flushes are this short, a lone caller makes its own and saves two thread switches.
const QUICK_FLUSH: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(crate) struct Journal {
    store: Arc<dyn Store>,
    domain: Domain,
    /// The registered key first.
    keys: Vec<LocalSigner>,
    metrics: Arc<Metrics>,
    /// Whether another worker can serve while this one flushes.
    has_spare_worker: bool,
    queue: Mutex<Queue>,
    failure: watch::Sender<Option<StoreError>>,
}

#[derive(Debug, Default)]
struct Queue {
    writes: Vec<Write>,
    waiters: Vec<Waiter>,
    appended: Position,
    flushed: Position,
    flushing: bool,
    last_flush: Duration,
    stopped: bool,
}

#[derive(Debug)]
struct Waiter {
    /// A receipt to sign after the flush, and the index of its key.
    statement: Option<(Receipt, usize)>,
    reply: oneshot::Sender<Option<SignedReceipt>>,
}

impl Journal {
    /// Positions go on from `last`, because they are also the keys of stored responses.
    pub fn new(
        store: Arc<dyn Store>,
        domain: Domain,
        keys: Vec<LocalSigner>,
        last: Position,
        metrics: Arc<Metrics>,
    ) -> Self {
        let queue = Queue { appended: last, flushed: last, ..Queue::default() }.into();
        let has_spare_worker = Handle::current().metrics().num_workers() > 1;
        Self { store, domain, keys, metrics, has_spare_worker, queue, failure: Default::default() }
    }

    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    pub fn keys(&self) -> &[LocalSigner] {
        &self.keys
    }

    /// Queues the write that `write` makes for the next position.
    pub fn append(&self, write: impl FnOnce(Position) -> Write) -> Position {
        let mut queue = lock(&self.queue);
        queue.appended.0 += 1;
        let position = queue.appended;
        if !queue.stopped {
            queue.writes.push(write(position));
        }
        position
    }

    pub fn flushed(&self) -> Position {
        lock(&self.queue).flushed
    }

    /// Makes all that has been appended durable.
    pub async fn flush_all(self: &Arc<Self>) -> Result<(), Error> {
        let appended = lock(&self.queue).appended;
        self.flush(appended, false).await
    }

    /// Makes the writes up to `after` durable. `alone` says that no other call is running.
    pub async fn flush(self: &Arc<Self>, after: Position, alone: bool) -> Result<(), Error> {
        self.wait(after, None, alone).await.map(drop)
    }

    /// Signs a receipt once it is durable: with `key`, or else with the registered key.
    pub async fn sign(
        self: &Arc<Self>,
        receipt: Gated<Receipt>,
        key: Option<Address>,
        alone: bool,
    ) -> Result<SignedReceipt, Error> {
        let key = self.keys.iter().position(|own| Some(own.address()) == key).unwrap_or(0);
        let in_batch = self.wait(receipt.after, Some((receipt.value, key)), alone).await?;
        Ok(in_batch.unwrap_or_else(|| {
            SignedReceipt::sign_batch(&self.keys[key], &self.domain, &[receipt.value]).remove(0)
        }))
    }

    async fn wait(
        self: &Arc<Self>,
        after: Position,
        statement: Option<(Receipt, usize)>,
        alone: bool,
    ) -> Result<Option<SignedReceipt>, Error> {
        let (answer, leads, quick) = {
            let mut queue = lock(&self.queue);
            if queue.stopped {
                return Err(self.why_stopped());
            } else if after <= queue.flushed {
                return Ok(None);
            }
            let (reply, answer) = oneshot::channel();
            queue.waiters.push(Waiter { statement, reply });
            (answer, !mem::replace(&mut queue.flushing, true), queue.last_flush < QUICK_FLUSH)
        };
        let inline = alone && quick && self.has_spare_worker;
        if leads && (!inline || self.flush_once()) {
            let this = self.clone();
            task::spawn_blocking(move || while this.flush_once() {});
        }
        answer.await.map_err(|_| self.why_stopped())
    }

    /// Commits the queue, answers its waiters, and says whether others have come meanwhile.
    fn flush_once(&self) -> bool {
        let (writes, waiters, appended) = {
            let mut queue = lock(&self.queue);
            if queue.stopped {
                return false;
            }
            (mem::take(&mut queue.writes), mem::take(&mut queue.waiters), queue.appended)
        };
        let start = Instant::now();
        if !writes.is_empty() {
            if let Err(error) = self.store.commit(&writes) {
                self.fail(error);
                return false;
            }
            self.metrics.flush_seconds.observe(start.elapsed().as_secs_f64());
        }
        let took = start.elapsed();
        let receipts = self.sign_together(&waiters);
        let more = {
            let mut queue = lock(&self.queue);
            (queue.flushed, queue.last_flush) = (appended, took);
            queue.flushing = !queue.waiters.is_empty();
            queue.flushing
        };
        for (waiter, receipt) in waiters.into_iter().zip(receipts) {
            drop(waiter.reply.send(receipt));
        }
        more
    }

    fn sign_together(&self, waiters: &[Waiter]) -> Vec<Option<SignedReceipt>> {
        let mut signed = vec![None; waiters.len()];
        for (index, key) in self.keys.iter().enumerate() {
            let statements = waiters.iter().enumerate().filter_map(|(place, waiter)| {
                waiter
                    .statement
                    .filter(|(_, key)| *key == index)
                    .map(|(receipt, _)| (place, receipt))
            });
            let (places, receipts): (Vec<_>, Vec<_>) = statements.unzip();
            let batch = SignedReceipt::sign_batch(key, &self.domain, &receipts);
            for (place, receipt) in places.into_iter().zip(batch) {
                signed[place] = Some(receipt);
            }
        }
        signed
    }

    /// Flushes, and then picks sessions from the store.
    pub async fn select(self: &Arc<Self>, selection: Selection) -> Result<Vec<SessionId>, Error> {
        self.flush_all().await?;
        self.read(move |store| store.select(&selection)).await
    }

    /// Reads what has been flushed. A store that cannot be read stops the node too.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.store.clone();
        unblock(move || job(&*store)).await.map_err(|error| {
            self.fail(error);
            self.why_stopped()
        })
    }

    /// Fails if nothing can be stored any more.
    pub fn check(&self) -> Result<(), Error> {
        if lock(&self.queue).stopped { Err(self.why_stopped()) } else { Ok(()) }
    }

    /// Returns when the store has failed.
    pub async fn failed(&self) -> Error {
        drop(self.failure.subscribe().wait_for(Option::is_some).await);
        self.why_stopped()
    }

    /// Drops what is not flushed, as a crash would, and takes no more.
    pub fn stop(&self) {
        let mut queue = lock(&self.queue);
        (queue.stopped, queue.writes, queue.waiters) = (true, Vec::new(), Vec::new());
    }

    /// Stops, and gives the store up.
    pub async fn close(&self) {
        self.stop();
        let store = self.store.clone();
        unblock(move || store.close()).await;
    }

    /// The ledgers in memory are now ahead of the store, so only a restart can go on safely.
    fn fail(&self, error: StoreError) {
        if self.check().is_ok() {
            tracing::error!(%error, "the store failed, so the node has stopped serving");
            self.failure.send_replace(Some(error));
            self.stop();
        }
    }

    fn why_stopped(&self) -> Error {
        self.failure.borrow().clone().map_or(Error::Stopped, Error::Store)
    }
}
