//! Takes the payment for a call, whatever is being sold.

use std::{sync::Arc, time::Instant};

use aioum_core::{
    Address, B256, Bytes, Call, Outcome, Payment, Receipt, ServiceId, SessionId, SessionStatus,
    SignedReceipt,
    node::{Admission, Context, Gated, Position, Refusal, Request},
    response_hash,
    wire::{Reason, Refused, SettleReply, SettleRequest},
};
use tokio::sync::watch;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{Book, account::Account};
use crate::{Limits, lock, metrics::Metrics};

#[derive(Debug)]
pub(crate) struct Till {
    pub book: Arc<Book>,
    /// The calls that have been let in. Once it is closed, no more are.
    pub running: TaskTracker,
    pub limits: Limits,
    pub metrics: Arc<Metrics>,
    pub collect_failures: watch::Receiver<()>,
}

/// A paid request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order<'a> {
    pub payment: &'a Payment,
    pub request_hash: B256,
    /// Whether nobody can have read it on its way.
    pub private: bool,
}

#[derive(Debug)]
pub(crate) enum Start {
    Run(Ticket),
    Ended(Ended),
}

/// A call with its outcome.
#[derive(Debug)]
pub(crate) struct Ended {
    pub receipt: SignedReceipt,
    /// `None` if it is no longer stored.
    pub response: Option<Bytes>,
}

/// The right to serve one call. Dropped unfinished, it ends the call unbilled.
#[derive(Debug)]
pub(crate) struct Ticket {
    till: Arc<Till>,
    account: Arc<Account>,
    call: Option<Gated<Call>>,
    started: Instant,
    _running: TaskTrackerToken,
}

impl Till {
    /// Lets a call in, or gives the outcome that it already has.
    pub async fn begin(
        self: &Arc<Self>,
        order: Order<'_>,
        sold_under: &[(ServiceId, Address)],
    ) -> Result<Start, Refused> {
        self.decide(order, Some(sold_under)).await
    }

    /// Gives a call's outcome, and makes sure that one which has not started never does.
    pub async fn cancel(self: &Arc<Self>, order: Order<'_>) -> Result<Ended, Refused> {
        match self.decide(order, None).await? {
            Start::Ended(ended) => Ok(ended),
            Start::Run(_) => unreachable!("a cancel admits nothing"),
        }
    }

    async fn decide(
        self: &Arc<Self>,
        order: Order<'_>,
        sold_under: Option<&[(ServiceId, Address)]>,
    ) -> Result<Start, Refused> {
        let (Order { payment, request_hash, private }, book) = (order, &self.book);
        book.journal.check()?;
        let account = self.account(payment.session_id).await?;
        if !private && !account.session().bound {
            let words = "anyone who sees a plain voucher can spend it, so this node takes one only \
                over TLS; open a session that is bound to a key";
            return Err(Refused::new(Reason::Forbidden, words));
        }
        let mut refreshed = false;
        loop {
            let changed = account.changed.notified();
            let room = self.running.len() < self.limits.max_running_calls;
            let accepting = room && !self.running.is_closed() && book.view.is_fresh();
            let context =
                Context { now: book.view.now(), accepting, node_keys: book.journal.keys() };
            let Gated { value, after } = book.update(&account, |ledger, pen| match sold_under {
                Some(sold_under) => {
                    ledger.admit(&Request { payment, request_hash, sold_under }, &context, pen)
                }
                None => ledger.cancel(payment, request_hash, &context, pen),
            });
            match value {
                Admission::Run(call) => {
                    return Ok(Start::Run(Ticket {
                        till: self.clone(),
                        account: account.clone(),
                        call: Some(Gated { value: call, after }),
                        started: Instant::now(),
                        _running: self.running.token(),
                    }));
                }
                Admission::Wait(_) => changed.await,
                Admission::Replay(receipt) => {
                    return self.replay(&account, receipt, after).await.map(Start::Ended);
                }
                // The payer may have seen its deposit mined before the follower has.
                Admission::Refuse(Refusal::OverDeposit { .. } | Refusal::UnknownSession)
                    if !refreshed =>
                {
                    book.view.refresh(Some(payment.session_id)).await?;
                    refreshed = true;
                }
                Admission::Refuse(refusal) => {
                    book.journal.flush(after, false).await?;
                    return Err(refusal.into());
                }
            }
        }
    }

    async fn account(&self, id: SessionId) -> Result<Arc<Account>, Refused> {
        if let Some(account) = self.book.find(id).await? {
            return Ok(account);
        }
        let turned_down = self.book.view.refresh(Some(id)).await?.turned_down;
        let reason = turned_down.into_iter().find(|(session, _)| *session == id);
        let refusal = reason.map_or(Refusal::UnknownSession, |(_, refusal)| refusal);
        self.book.find(id).await?.ok_or_else(|| refusal.into())
    }

    async fn replay(
        &self,
        account: &Account,
        receipt: Receipt,
        after: Position,
    ) -> Result<Ended, Refused> {
        let signed = self.sign(account, Gated { value: receipt, after }).await?;
        let key = lock(&account.state).log.responses.get(&receipt.call.id).copied();
        let response = match key {
            _ if !receipt.outcome.has_response() => Some(Bytes::new()),
            None => None,
            Some(key) => {
                // Keys start again once every response has expired, so the hash has the last word.
                let is_it = move |body: &Bytes| response_hash(body) == receipt.response_hash;
                self.book.journal.read(move |store| Ok(store.response(key)?.filter(is_it))).await?
            }
        };
        Ok(Ended { receipt: signed, response })
    }

    async fn sign(
        &self,
        account: &Account,
        receipt: Gated<Receipt>,
    ) -> Result<SignedReceipt, Refused> {
        let key = lock(&account.state).ledger.node_key();
        Ok(self.book.journal.sign(receipt, key, self.running.len() <= 1).await?)
    }

    /// Closes a session, and returns when that is mined. `trusted` needs no proof.
    pub async fn settle(
        &self,
        request: SettleRequest,
        trusted: bool,
    ) -> Result<SettleReply, Refused> {
        self.book.journal.check()?;
        let (book, account) = (&self.book, self.account(request.session_id).await?);
        let session = account.session();
        let digest = book.journal.domain().close_digest(session.id);
        let node_key = book.journal.keys()[0].address();
        let parties = [session.signer, session.client, session.operator, node_key];
        let proven = request.signature.map_or(trusted, |signature| {
            signature.recover(&digest).is_ok_and(|key| parties.contains(&key.address()))
        });
        if !proven {
            let words = "settling needs the payer's or the operator's CloseSession signature";
            return Err(Refused::new(Reason::Forbidden, words));
        }
        let mut failures = self.collect_failures.clone();
        failures.mark_unchanged();
        if session.status == SessionStatus::Open {
            book.update(&account, |ledger, pen| ledger.close(pen));
            // It may have been put off after a refusal.
            book.reschedule(&account, 0);
        }
        loop {
            let changed = account.changed.notified();
            let (session, closed_by) = {
                let state = lock(&account.state);
                (*state.ledger.session(), state.closed_by)
            };
            match (session.status, closed_by) {
                (_, Some(tx_hash)) => {
                    return Ok(SettleReply { tx_hash, cumulative_amount: session.spent });
                }
                (SessionStatus::None, _) => return Err(Refusal::UnknownSession.into()),
                (SessionStatus::Disputed, _) => {
                    return Err(Refused::new(Reason::Conflict, "a dispute has frozen the session"));
                }
                _ => book.due.notify_one(),
            }
            tokio::select! {
                biased;
                () = changed => {}
                _ = failures.changed() => {
                    let words = "the node cannot settle now, and will keep trying";
                    return Err(Refused::new(Reason::Busy, words));
                }
            }
        }
    }
}

impl Ticket {
    pub fn service_id(&self) -> ServiceId {
        self.account.session().service_id
    }

    /// Returns when a crash can no longer lose the call. Work with side effects waits for that.
    pub async fn secure(&self) -> Result<(), Refused> {
        let (till, after) = (&self.till, self.call.map_or(Position(0), |call| call.after));
        Ok(till.book.journal.flush(after, till.running.len() <= 1).await?)
    }

    /// Ends the call, and gives its receipt once that is durable.
    ///
    /// `response` is kept for retries, unless it is empty or too long.
    pub async fn finish(
        mut self,
        outcome: Outcome,
        response_hash: B256,
        response: Bytes,
    ) -> Result<SignedReceipt, Refused> {
        let fits = response.len() <= self.till.limits.max_stored_response_bytes;
        let receipt = self.end(outcome, response_hash, if fits { response } else { Bytes::new() });
        self.till.sign(&self.account, receipt.expect("only its ticket ends a call")).await
    }

    fn end(&mut self, outcome: Outcome, hash: B256, response: Bytes) -> Option<Gated<Receipt>> {
        let (call, book) = (self.call.take()?.value, &self.till.book);
        let (receipt, session) = book.update(&self.account, |ledger, pen| {
            (ledger.finish(call, outcome, hash, response, book.view.now(), pen), *ledger.session())
        });
        self.account.changed.notify_waiters();
        let took = self.started.elapsed();
        tracing::debug!(session = %session.id, call = %call.id, ?outcome, ?took, "a call ended");
        self.till.metrics.call_ended(session.service_id, outcome, took);
        receipt
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.call.is_some() {
            self.end(Outcome::Interrupted, response_hash(&[]), Bytes::new());
        }
    }
}
