//! Every session's account. Only those in use are in memory.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use aioum_core::{
    B256, Session, SessionId, SessionStatus, Timestamp,
    node::{Ledger, Policy},
};
use tokio::sync::{Mutex as AsyncMutex, Notify};

use super::{
    ChainView, Journal,
    account::{Account, Pen, State},
};
use crate::{
    Error, lock,
    store::{NEVER, Schedule, Sighting, Stored, Write},
};

/// Beyond this many accounts, the half that was used least lately is left to the store.
const MAX_LOADED: usize = 20_000;
/// The seconds after which an account that nobody uses is left to the store.
const UNLOAD_AFTER: u64 = 600;

#[derive(Debug)]
pub(crate) struct Book {
    pub journal: Arc<Journal>,
    pub view: ChainView,
    pub(super) policy: Policy,
    /// Has the collector look now.
    pub(super) due: Notify,
    loaded: Mutex<HashMap<SessionId, Arc<Account>>>,
    /// Held from reading an account to listing it, so that no session ever has two.
    loading: AsyncMutex<()>,
}

/// The events that had a session read, if any did.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cause {
    /// The block of the last one.
    pub block: u64,
    pub closed_by: Option<B256>,
}

impl Book {
    pub fn new(journal: Arc<Journal>, view: ChainView, policy: Policy) -> Self {
        let (due, loaded, loading) = Default::default();
        Self { journal, view, policy, due, loaded, loading }
    }

    pub fn loaded(&self, id: SessionId) -> Option<Arc<Account>> {
        lock(&self.loaded).get(&id).cloned()
    }

    pub fn loaded_count(&self) -> usize {
        lock(&self.loaded).len()
    }

    pub(super) async fn find(&self, id: SessionId) -> Result<Option<Arc<Account>>, Error> {
        self.find_or(id, None).await
    }

    async fn find_or(
        &self,
        id: SessionId,
        new: Option<Stored>,
    ) -> Result<Option<Arc<Account>>, Error> {
        if let Some(account) = self.loaded(id) {
            return Ok(Some(account));
        }
        let _loading = self.loading.lock().await;
        if let Some(account) = self.loaded(id) {
            return Ok(Some(account));
        }
        let (domain, now) = (*self.journal.domain(), self.view.now());
        let restore = move |stored| Arc::new(Account::restore(domain, stored, now));
        let stored = self.journal.read(move |store| Ok(store.load(id)?.map(restore))).await?;
        let account = match (stored, new) {
            (Some(account), _) => account,
            (None, Some(new)) => {
                let account = restore(new);
                self.store_sighting(&mut lock(&account.state));
                account
            }
            (None, None) => return Ok(None),
        };
        self.update(&account, |ledger, pen| ledger.recover(now, pen));
        if self.loaded_count() >= MAX_LOADED {
            self.unload_half();
        }
        lock(&self.loaded).insert(id, account.clone());
        Ok(Some(account))
    }

    /// Works on a ledger, and brings the session's wake time forward if that calls for it.
    pub(super) fn update<T>(
        &self,
        account: &Account,
        work: impl FnOnce(&mut Ledger, &mut Pen<'_>) -> T,
    ) -> T {
        let state = &mut *lock(&account.state);
        let length = state.log.length;
        let value =
            work(&mut state.ledger, &mut Pen { journal: &self.journal, log: &mut state.log });
        state.last_used = self.view.now();
        if state.log.length > length {
            // A later time is not stored, since every call would then cost another page.
            let planned = state.plan(state.last_used, &self.policy, &self.journal);
            let wake_at = planned.wake_at.min(state.schedule.wake_at);
            self.store_schedule(state, Schedule { wake_at, ..planned });
        }
        value
    }

    /// Stores a session's true wake time, or `earliest` if that is later.
    pub(super) fn reschedule(&self, account: &Account, earliest: Timestamp) {
        let state = &mut *lock(&account.state);
        let planned = state.plan(self.view.now(), &self.policy, &self.journal);
        self.store_schedule(state, Schedule { wake_at: planned.wake_at.max(earliest), ..planned });
    }

    /// Takes in what `block` shows, where `None` is no session. One not in the book is added.
    pub(super) async fn observe(
        &self,
        id: SessionId,
        session: Option<Session>,
        block: u64,
        cause: Cause,
    ) -> Result<(), Error> {
        let first_seen = self.view.now();
        let new = session.map(|session| Stored {
            sighting: Sighting { session, first_seen, block, closed_by: None, forget_at: None },
            schedule: Schedule { wake_at: NEVER, owed: false },
            records: Vec::new(),
        });
        let Some(account) = self.find_or(id, new).await? else { return Ok(()) };
        let state = &mut *lock(&account.state);
        let before = (*state.ledger.session(), state.closed_by);
        state
            .ledger
            .observe(session.unwrap_or(Session { status: SessionStatus::None, ..before.0 }));
        let closed = state.ledger.session().status.is_closed();
        state.closed_by = cause.closed_by.or(state.closed_by).filter(|_| closed);
        // A reorg can also move the same change to a later block.
        if (*state.ledger.session(), state.closed_by) != before || cause.block > state.block {
            state.block = block;
            self.store_sighting(state);
            account.changed.notify_waiters();
        }
        Ok(())
    }

    /// Notes that a session's close, by `tx_hash`, is in a final block.
    pub(super) async fn retire(
        &self,
        id: SessionId,
        tx_hash: B256,
        keep_for: u64,
    ) -> Result<(), Error> {
        let Some(account) = self.find(id).await? else { return Ok(()) };
        let state = &mut *lock(&account.state);
        state.closed_by = Some(tx_hash);
        state.forget_at = Some(self.view.now().saturating_add(keep_for));
        self.store_sighting(state);
        account.changed.notify_waiters();
        Ok(())
    }

    /// Deletes a session, unless a request is using it.
    pub(super) async fn forget(&self, account: Arc<Account>) -> Result<(), Error> {
        let _loading = self.loading.lock().await;
        let id = account.session().id;
        {
            let mut loaded = lock(&self.loaded);
            if Arc::strong_count(&account) > 2 {
                self.reschedule(&account, self.view.now() + 1);
                return Ok(());
            }
            loaded.remove(&id);
        }
        self.journal.append(|_| Write::Forget(id));
        self.journal.flush_all().await
    }

    pub(super) fn unload_idle(&self) {
        self.unload(self.view.now().saturating_sub(UNLOAD_AFTER), usize::MAX);
    }

    fn unload_half(&self) {
        let mut times: Vec<_> =
            lock(&self.loaded).values().map(|account| lock(&account.state).last_used).collect();
        let half = times.len() / 2;
        self.unload(*times.select_nth_unstable(half).1, half);
    }

    /// An account stays while it is in use, or has writes that a reload would miss.
    fn unload(&self, used_by: Timestamp, mut most: usize) {
        let flushed = self.journal.flushed();
        lock(&self.loaded).retain(|_, account| {
            let goes = most > 0 && Arc::strong_count(account) == 1 && {
                let state = lock(&account.state);
                state.last_used <= used_by && state.log.written <= flushed
            };
            most -= usize::from(goes);
            !goes
        });
    }

    fn store_sighting(&self, state: &mut State) {
        let schedule = state.plan(self.view.now(), &self.policy, &self.journal);
        let State { first_seen, block, closed_by, forget_at, .. } = *state;
        let session = *state.ledger.session();
        let sighting = Sighting { session, first_seen, block, closed_by, forget_at };
        self.store(state, schedule, Write::Session(Box::new(sighting), schedule));
    }

    fn store_schedule(&self, state: &mut State, schedule: Schedule) {
        if schedule != state.schedule {
            self.store(state, schedule, Write::Schedule(state.ledger.session().id, schedule));
        }
    }

    fn store(&self, state: &mut State, schedule: Schedule, write: Write) {
        (state.schedule, state.log.written) = (schedule, self.journal.append(|_| write));
        // Somebody is waiting for a refund. Claims wait for the next sweep, to share a transaction.
        if schedule.wake_at == 0 && state.ledger.is_closing() {
            self.due.notify_one();
        }
    }
}
