//! Bringing a session's deposit back, one step at a time.

use std::{sync::Arc, time::Duration};

use aioum_chain::{At, now};
use aioum_core::{
    Experience, SessionId, SessionStatus,
    relay::{Reclaim, Relayed, SettlementRating},
    wire::SettleRequest,
};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::{Keeper, Session};
use crate::{
    error::{Error, Result},
    lock,
    report::{Debt, SessionReport},
    store::{Phase, Record},
    tasks::Pauses,
    transport,
};

/// A session without a call for this long is closed.
const IDLE: Duration = Duration::from_secs(30 * 60);
/// How long a close waits for the node to end calls whose callers have left.
const GRACE: Duration = Duration::from_secs(3);
/// How long a node that has failed to settle is waited for on each later try.
const LATER_TRY: Duration = Duration::from_secs(3);
/// How long after a close the node is asked for results that it billed. It keeps them so long.
const RESULT_SECONDS: u64 = 3600;
/// An operator's first score. A rating below it is one that a node would rather put off.
const NEUTRAL_SCORE: u8 = 50;

impl Keeper {
    /// Closes a session once it has retired, and follows it until that is final.
    pub(super) async fn tend(self: Arc<Self>, session: Arc<Session>) {
        let (longest_pause, mut landed) = (self.chain.poll_interval() * 20, false);
        while !session.retired.is_cancelled() {
            let wake = match landed {
                true => session.last_used() + IDLE,
                false => Instant::now() + longest_pause,
            };
            if session.retired.run_until_cancelled(sleep_until(wake)).await.is_some() && !landed {
                landed = self.has_landed(&session).await.unwrap_or(false);
            }
            if session.last_used().elapsed() >= IDLE {
                session.retire();
            }
        }
        let (mut pauses, mut warned) = (Pauses::up_to(longest_pause), false);
        while !session.finished.is_cancelled() {
            if let Err(error) = self.advance(&session).await {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!(session = %session.id, %error, "a session is not closed yet");
                }
                if matches!(error, Error::SignerFailed(_) | Error::DepositFailed { .. }) {
                    // Each try may ask a person to sign.
                    tokio::time::sleep(IDLE).await;
                }
            }
            pauses.next().await;
        }
    }

    /// Follows a deposit that no call waits for any more, since it holds budget either way.
    async fn has_landed(&self, session: &Session) -> Result<bool> {
        let record = &mut *session.record.lock().await;
        // It may have been discarded during the wait for the lock, and its row given to another.
        if session.finished.is_cancelled() {
            return Ok(false);
        } else if !matches!(record.phase, Phase::Opening | Phase::Unconfirmed) {
            return Ok(true);
        }
        match self.chain.session(session.id, At::Latest).await? {
            Some(seen) => self.change(session, record, |r| r.enter(Phase::Open, &seen)).await?,
            None => self.await_expiry(session, record).await?,
        }
        Ok(record.phase == Phase::Open)
    }

    /// Takes every session as far as it can go now. Only the `reported` ones can make it fail.
    pub async fn close_all(
        self: &Arc<Self>,
        reported: fn(&Session) -> bool,
    ) -> Result<Vec<SessionReport>> {
        let mut sessions = self.sessions();
        sessions.sort_by_key(|session| session.number);
        let steps = sessions.into_iter().map(|session| {
            session.retire();
            let this = self.clone();
            self.tasks.see_through(async move {
                let report = this.advance(&session).await;
                if reported(&session) { report } else { Ok(None) }
            })
        });
        let (reports, reviewed) = tokio::join!(join_all(steps), self.review_transfers());
        reviewed.and(reports.into_iter().filter_map(Result::transpose).collect())
    }

    /// Gives an operator that is back the chance to settle these sessions and show their results.
    pub async fn catch_up(self: &Arc<Self>, sessions: &[SessionId]) {
        let steps = sessions.iter().filter_map(|id| self.session(*id)).map(|session| {
            let this = self.clone();
            self.tasks.see_through(async move {
                session.drained(GRACE).await;
                this.advance(&session).await
            })
        });
        join_all(steps).await;
    }

    /// Gives no report for a session that never opened and now never can.
    async fn advance(&self, session: &Session) -> Result<Option<SessionReport>> {
        let record = &mut *session.record.lock().await;
        if !session.finished.is_cancelled() && !self.await_finality(session, record).await? {
            self.close(session, record).await?;
        }
        let never_opened = session.finished.is_cancelled() && record.phase != Phase::Final;
        Ok((!never_opened).then(|| SessionReport::new(record, &session.progress(), false)))
    }

    /// False if the session is not closed, which a reorg can make so again.
    async fn await_finality(&self, session: &Session, record: &mut Record) -> Result<bool> {
        if record.phase != Phase::Closed {
            return Ok(false);
        }
        if self.final_block().await?.number < record.closed_by_block {
            return self.conclude(session, record, |_| ()).await.map(|()| true);
        }
        let Some(seen) = self.chain.session(session.id, At::Final).await?.filter(is_closed) else {
            return Ok(false);
        };
        self.conclude(session, record, |record| record.observe(&seen)).await?;
        if !record.awaits_results(&session.progress()) || now() > record.closed_at + RESULT_SECONDS
        {
            self.change(session, record, |record| record.phase = Phase::Final).await?;
            self.finish(session);
        }
        Ok(true)
    }

    async fn close(&self, session: &Session, record: &mut Record) -> Result<()> {
        if matches!(record.phase, Phase::Opening | Phase::Open) {
            self.change(session, record, |record| record.phase = Phase::Closing).await?;
            if !session.drained(GRACE).await {
                self.change(session, record, |record| record.seal(&session.progress())).await?;
                session.callers_gone().await;
            }
        }
        let Some(mut seen) = self.chain.session(session.id, At::Latest).await? else {
            return self.await_expiry(session, record).await;
        };
        seen = self.ask_to_settle(session, record.phase, seen).await;
        if !is_closed(&seen) {
            self.change(session, record, |record| {
                record.enter(Phase::Leaving, &seen);
                record.seal(&session.progress());
            })
            .await?;
            seen = self.leave(session, seen).await?;
        }
        if !is_closed(&seen) {
            let score = session.progress().experience.score();
            if let Some(score) =
                score.filter(|score| *score < NEUTRAL_SCORE && seen.close_requested)
            {
                self.rate(session, record, score).await?;
            }
            return Ok(());
        }
        session.closed.cancel();
        if seen.spent > session.payer(|payer| payer.tally().paid) {
            // A node that is back may yet show what it was paid for.
            session.drained(GRACE).await;
        }
        let head = self.chain.head().await?.number;
        self.conclude(session, record, |record| {
            record.enter(Phase::Closed, &seen);
            record.closed_by_block = head;
            record.closed_at = now();
        })
        .await
    }

    async fn ask_to_settle(
        &self,
        session: &Session,
        phase: Phase,
        seen: aioum_core::Session,
    ) -> aioum_core::Session {
        if seen.status != SessionStatus::Open {
            return seen;
        }
        let score = session.progress().experience.score();
        let request = session.payer(|payer| SettleRequest {
            rating: score.map(|score| SettlementRating::new(payer, score)),
            ..payer.close_request().into()
        });
        let timeout = if phase == Phase::Leaving { LATER_TRY } else { self.block_wait() };
        let ask = async {
            let (client, url) = (self.http_for(&session.target)?, session.target.route("settle"));
            Self::ask(client, url, transport::to_json(&request), timeout).await
        };
        let settled = self.watch(session.id, &is_closed, ask).await;
        settled.unwrap_or_else(|error| {
            tracing::debug!(session = %session.id, %error, "the node did not settle");
            seen
        })
    }

    /// The way out that needs no node: stop the deadline from moving, and reclaim after it.
    async fn leave(
        &self,
        session: &Session,
        seen: aioum_core::Session,
    ) -> Result<aioum_core::Session> {
        let id = session.id;
        if seen.status != SessionStatus::Open {
            Ok(seen)
        } else if self.chain.head().await?.timestamp > seen.deadline {
            self.relay(id, &Relayed::Reclaim(Reclaim { session_id: id }), is_closed).await
        } else if !seen.close_requested {
            let (url, deadline) = (&session.target, seen.deadline);
            tracing::warn!(%url, deadline, "the node did not settle, so the refund waits");
            let request = Relayed::RequestClose(session.payer(|payer| payer.close_request()));
            self.relay(id, &request, |seen| seen.close_requested || is_closed(seen)).await
        } else {
            Ok(seen)
        }
    }

    /// Makes a change to a closed session, holds what its operator took against what it
    /// delivered, and rates it.
    async fn conclude(
        &self,
        session: &Session,
        record: &mut Record,
        change: impl FnOnce(&mut Record),
    ) -> Result<()> {
        let progress = session.progress();
        self.change(session, record, |record| {
            change(record);
            record.judge(&progress);
        })
        .await?;
        session.operator.window().settle(session.id, record.shortfall_in_calls());
        session.operator.changed.notify_waiters();
        if record.clears_open_calls(&progress) {
            session.cleared.cancel();
        }
        match (Experience { overcharged: record.overcharged, ..progress.experience }).score() {
            Some(score) => self.rate(session, record, score).await,
            None => Ok(()),
        }
    }

    /// Rates the operator by a transaction of its own, unless the settlement carried the rating.
    async fn rate(&self, session: &Session, record: &mut Record, score: u8) -> Result<()> {
        if record.rated {
            return Ok(());
        }
        if !self.chain.is_rated(session.id).await.unwrap_or(false) {
            let rating = Relayed::Rate(session.payer(|payer| payer.rating(score)));
            if let Err(error) = self.relay_unwatched(&rating).await {
                tracing::debug!(session = %session.id, %error, "the operator was not rated");
            }
        }
        self.change(session, record, |record| record.rated = true).await
    }

    /// Forgets a session that is not on chain, once nothing can put it there.
    async fn await_expiry(&self, session: &Session, record: &mut Record) -> Result<()> {
        if !self.can_still_open(record).await? {
            return self.discard(session).await;
        }
        self.change(session, record, |record| {
            (record.phase, record.status) = (Phase::Unconfirmed, SessionStatus::None);
            (record.deposited, record.taken) = (0, 0);
        })
        .await
    }

    pub async fn can_still_open(&self, record: &Record) -> Result<bool> {
        if record.sent_directly {
            let is_ours = self.signer.as_ref().is_some_and(|s| s.address() == record.terms.client);
            if !is_ours || self.sender().await?.find(&record.open_key()).await?.is_some() {
                return Ok(true);
            }
        }
        // The block first: an open that it does not hold can then never be mined.
        let unexpired = record.authorized_until != 0
            && self.final_block().await?.timestamp <= record.authorized_until;
        Ok(unexpired || self.chain.session(record.id, At::Latest).await?.is_some())
    }

    /// Gives back the reservation of a session that can never open.
    pub async fn discard(&self, session: &Session) -> Result<()> {
        session.retire();
        self.records.remove(session.number).await?;
        session.operator.window().settle(session.id, 0);
        session.cleared.cancel();
        self.finish(session);
        Ok(())
    }

    fn finish(&self, session: &Session) {
        session.finished.cancel();
        lock(&self.sessions).remove(&session.id);
    }

    /// Changes a record on disk, and only then in memory.
    pub async fn change(
        &self,
        session: &Session,
        record: &mut Record,
        change: impl FnOnce(&mut Record),
    ) -> Result<()> {
        let mut draft = record.clone();
        change(&mut draft);
        if transport::to_json(&draft) == transport::to_json(record) {
            return Ok(());
        }
        let progress = session.progress();
        let verdict = |record: &Record| (record.shortfall, record.overcharged);
        let debt = (verdict(&draft) != verdict(record)).then(|| Debt {
            operator: draft.terms.operator,
            session: draft.id,
            shortfall: draft.asset.amount(draft.shortfall),
            certain: draft.overcharged,
        });
        self.records.save(session.number, draft.clone(), progress, debt).await?;
        *record = draft;
        if let Some(debt) = debt.filter(|debt| debt.certain) {
            let Debt { operator, shortfall, .. } = debt;
            tracing::warn!(%operator, %shortfall, "an operator took more than it delivered");
            let sessions = self.sessions().into_iter();
            sessions.filter(|other| other.terms.operator == operator).for_each(|s| s.retire());
        }
        Ok(())
    }
}

fn is_closed(session: &aioum_core::Session) -> bool {
    session.status.is_closed()
}
