//! One session in memory: the core's payer behind a lock, and who is waiting on it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use aioum_core::{
    Answer, Asset, Call, Domain, Experience, Hold, Impostor, Outcome, Payer, PayerConfig,
    ReceiptError, SessionId, Terms, Units,
};
use tokio::{task, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{Operator, reply::Unverified};
use crate::{
    lock,
    result::Body,
    store::{Phase, Progress, Record, Stored},
    target::Target,
};

/// No call is issued while this many have outlived their callers without an answer. Otherwise a
/// node that never answers could lead a caller who makes one call at a time to fill the window.
pub(crate) const UNANSWERED_CALLS: usize = 3;
/// How long a new deposit is kept for the call that made it, though others want the budget.
const FIRST_CALL: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub id: SessionId,
    /// Its row in the store.
    pub number: i64,
    pub terms: Terms,
    pub asset: Asset,
    pub target: Target,
    pub mcp_url: aioum_chain::Url,
    /// Whether it was taken over from a dead owner only to be closed.
    pub orphan: bool,
    /// Held for the whole of a deposit, and of a step towards closing.
    pub record: tokio::sync::Mutex<Record>,
    pub operator: Arc<Operator>,
    /// It takes no more calls.
    pub retired: CancellationToken,
    /// The chain shows it closed.
    pub closed: CancellationToken,
    /// The chain shows that its open calls were not billed, and never will be.
    pub cleared: CancellationToken,
    /// Its record is final or removed.
    pub finished: CancellationToken,
    /// The [revision](Self::revision) that the store has. Held while a newer one is written.
    pub(super) stored: tokio::sync::Mutex<u64>,
    state: Mutex<State>,
}

struct State {
    payer: Payer,
    /// The deposit that the chain shows. The payer may use as much of it as is flushed as signable.
    funds: Units,
    experience: Experience,
    revision: u64,
    /// The callers that wait for an open call.
    callers: usize,
    last_used: Instant,
    /// How long the newest answer took.
    last_wait: Duration,
    awaits_first_call: bool,
}

/// Why a call cannot be issued now.
pub(crate) enum Wait {
    Retired,
    WindowFull,
    Unanswered(usize),
    DepositShort { missing: Units },
}

/// An issued call, for as long as its caller waits.
pub(crate) struct Ticket {
    pub session: Arc<Session>,
    pub price: Units,
}

impl Session {
    pub(super) fn new(
        domain: &Domain,
        stored: Stored,
        operator: Arc<Operator>,
        orphan: bool,
    ) -> Result<Self, Impostor> {
        let Stored { number, record, progress, .. } = stored;
        let Progress { tally, experience, open } = progress;
        let payer = Payer::restore(record.payer_config(domain)?, tally, open);
        if record.phase != Phase::Closed {
            operator.window().join(&payer);
        }
        let last_used = Instant::now();
        Ok(Self {
            id: record.id,
            number,
            terms: record.terms,
            asset: record.asset,
            target: record.target.clone(),
            mcp_url: record.target.route("mcp"),
            orphan,
            record: record.into(),
            operator,
            retired: CancellationToken::new(),
            closed: CancellationToken::new(),
            cleared: CancellationToken::new(),
            finished: CancellationToken::new(),
            stored: Default::default(),
            state: State {
                payer,
                funds: 0,
                experience,
                revision: 0,
                callers: 0,
                last_used,
                last_wait: Duration::ZERO,
                awaits_first_call: false,
            }
            .into(),
        })
    }

    pub fn issue(self: &Arc<Self>, call: Call) -> Result<Ticket, Wait> {
        let mut state = lock(&self.state);
        let unanswered = state.payer.open_calls().len().saturating_sub(state.callers);
        if state.payer.tally().lost > 0 {
            self.retired.cancel();
        }
        if self.retired.is_cancelled() {
            return Err(Wait::Retired);
        }
        if unanswered >= UNANSWERED_CALLS {
            return Err(Wait::Unanswered(unanswered));
        }
        self.operator.window().issue(&mut state.payer, call).map_err(|hold| match hold {
            Hold::DepositShort { missing } => Wait::DepositShort { missing },
            Hold::WindowFull | Hold::WindowLost | Hold::IdInUse => Wait::WindowFull,
        })?;
        state.callers += 1;
        state.revision += 1;
        (state.last_used, state.awaits_first_call) = (Instant::now(), false);
        Ok(Ticket { session: self.clone(), price: state.payer.config().price })
    }

    /// For a caller that takes up a call which is open already.
    pub(super) fn ticket(self: &Arc<Self>) -> Ticket {
        let mut state = lock(&self.state);
        state.callers += 1;
        Ticket { session: self.clone(), price: state.payer.config().price }
    }

    /// Gives up its place in the queue for the operator's window.
    pub fn stop_waiting(&self) {
        if self.operator.window().stop_waiting(self.id) {
            self.operator.changed.notify_waiters();
        }
    }

    /// Lets the session's other calls that are ready take the same step, so that they all share
    /// the signature or the write that follows. It waits for nothing.
    pub async fn gather(&self) {
        if lock(&self.state).callers > 1 {
            task::yield_now().await;
        }
    }

    /// Once a lone caller's request is on its way, signs for the call that will follow it.
    pub(super) async fn prepare(&self) {
        if lock(&self.state).callers == 1 {
            task::yield_now().await;
            lock(&self.state).payer.prepare();
        }
    }

    /// Lets calls be issued against the `funds` that the chain shows, as far as they are `signable`.
    pub fn set_funds(&self, price: Units, funds: Units, signable: Units, window: Units) {
        let mut state = lock(&self.state);
        let deposited = funds.min(signable);
        let config = PayerConfig { price, deposited, window, ..state.payer.config().clone() };
        state.payer = Payer::restore(config, state.payer.tally(), state.payer.open_calls());
        state.funds = funds;
        (state.last_used, state.awaits_first_call) = (Instant::now(), true);
    }

    pub fn set_signable(&self, signable: Units) {
        let mut state = lock(&self.state);
        let deposited = state.funds.min(signable);
        state.payer.set_deposited(deposited);
    }

    pub fn funds(&self) -> Units {
        lock(&self.state).funds
    }

    /// Checks a reply that came `waited` after its call, and ends the call.
    pub(super) fn receive(
        &self,
        call: Call,
        reply: &Unverified,
        waited: Duration,
        slow_after: Duration,
    ) -> Result<(), ReceiptError> {
        let is_callers_fault = reply.is_callers_fault();
        let mut state = lock(&self.state);
        let answer = state.payer.receive(call, &reply.receipt, reply.hash)?;
        let mut window = self.operator.window();
        window.observe(&state.payer);
        if answer == Answer::Delivered && matches!(reply.body, Body::LongerThan(_)) {
            window.add_oversized();
        }
        drop(window);
        state.revision += 1;
        state.last_wait = waited;
        match answer {
            Answer::Delivered if waited < slow_after => state.experience.prompt += 1,
            Answer::Delivered => state.experience.slow += 1,
            Answer::Unbilled(Outcome::Cancelled) => {}
            Answer::Gone | Answer::Unbilled(_) if is_callers_fault => {}
            Answer::Gone | Answer::Unbilled(_) => state.experience.failed += 1,
        }
        drop(state);
        self.operator.changed.notify_waiters();
        Ok(())
    }

    /// Ends a call that never left this machine.
    pub(super) fn withdraw(&self, call: Call) {
        let mut state = lock(&self.state);
        state.payer.withdraw(call.id);
        state.revision += 1;
        drop(state);
        self.operator.changed.notify_waiters();
    }

    /// Counts a call that the node did not answer, or turned down, against its rating.
    pub fn note_failure(&self) {
        let mut state = lock(&self.state);
        state.experience.failed += 1;
        state.revision += 1;
    }

    /// Takes back the failure of a call that was answered after its caller's timeout.
    pub(super) fn excuse_failure(&self) {
        let mut state = lock(&self.state);
        state.experience.failed = state.experience.failed.saturating_sub(1);
        state.revision += 1;
    }

    /// The calls of its operator's window that it holds with nobody waiting for any of them.
    pub fn idle_share(&self) -> Units {
        let state = lock(&self.state);
        if state.callers == 0 { state.payer.calls_at_risk() } else { 0 }
    }

    pub fn retire(&self) {
        // Under the lock, so that no call is issued after this returns.
        let state = lock(&self.state);
        self.retired.cancel();
        drop(state);
        self.operator.changed.notify_waiters();
    }

    /// Gives its unused deposit back to the budget, once it has served the call that paid for it.
    pub fn yield_budget(&self) {
        let state = lock(&self.state);
        let promised = state.awaits_first_call && state.last_used.elapsed() < FIRST_CALL;
        drop(state);
        if !promised && self.record.try_lock().is_ok() {
            self.retire();
        }
    }

    pub fn payer<T>(&self, read: impl FnOnce(&Payer) -> T) -> T {
        read(&lock(&self.state).payer)
    }

    pub fn progress(&self) -> Progress {
        let state = lock(&self.state);
        let (tally, open) = (state.payer.tally(), state.payer.open_calls().collect());
        Progress { tally, experience: state.experience, open }
    }

    /// It grows with each change to the [progress](Self::progress).
    pub(super) fn revision(&self) -> u64 {
        lock(&self.state).revision
    }

    pub fn last_wait(&self) -> Duration {
        lock(&self.state).last_wait
    }

    pub(super) fn last_used(&self) -> Instant {
        lock(&self.state).last_used
    }

    pub(super) async fn callers_gone(&self) {
        self.until(|state| state.callers == 0).await;
    }

    /// Waits for `grace` at most until no call is open, and gives whether none is.
    pub(super) async fn drained(&self, grace: Duration) -> bool {
        let ended = self.until(|state| state.callers + state.payer.open_calls().len() == 0);
        tokio::time::timeout(grace, ended).await.is_ok()
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.operator.changed.notified();
            if holds(&lock(&self.state)) {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.session.state).callers -= 1;
        self.session.operator.changed.notify_waiters();
    }
}
