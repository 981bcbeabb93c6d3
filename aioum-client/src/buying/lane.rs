//! The queue of calls for one service at one node, and the session that pays for them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use aioum_core::{Call, ServiceId, wire::Offer};
use futures_util::future::OptionFuture;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::{Buyer, Deadline, funding::Step, trust::Trust};
use crate::{
    error::{Error, Result},
    keeping::{Session, Ticket, UNANSWERED_CALLS, Wait},
    lock,
    mcp::McpServer,
    target::Target,
};

/// Past this many, what is known of a node's tools, or of idle nodes, is asked for again.
const REMEMBERED: usize = 4096;
/// A call gives up after this many sessions that closed before they served anybody.
const UNUSED_SESSIONS: u32 = 2;
/// How often a full node is asked again.
const SLOT_POLL: Duration = Duration::from_secs(1);
/// A node from the market gets this long to free a slot, since another may have one.
const MARKET_SLOT_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Lane {
    pub target: Target,
    pub service_id: ServiceId,
    /// Only the first in the queue waits for the window or makes a deposit.
    turn: Arc<tokio::sync::Mutex<Option<Arc<Session>>>>,
    /// What it waits for, which is also why those behind it time out.
    obstacle: Mutex<Option<Error>>,
}

/// The head of a queue, with the session that was last used.
pub(super) type Turn = OwnedMutexGuard<Option<Arc<Session>>>;

/// What is known of one node.
#[derive(Default)]
pub(super) struct Lanes {
    /// How it is spoken to, if it is a stock MCP server.
    pub server: Option<McpServer>,
    by_service: HashMap<ServiceId, Arc<Lane>>,
    by_name: HashMap<String, Arc<Lane>>,
}

impl Buyer {
    /// The lane in which `name`, a tool or a path, was last paid for.
    pub(super) fn known_lane(&self, target: &Target, name: &str) -> Option<Arc<Lane>> {
        lock(&self.lanes).get(target)?.by_name.get(name).cloned()
    }

    pub(super) fn with_lanes<T>(&self, target: &Target, with: impl FnOnce(&mut Lanes) -> T) -> T {
        let mut nodes = lock(&self.lanes);
        if nodes.len() >= REMEMBERED {
            nodes.retain(|_, node| {
                node.by_service.values().any(|lane| lane.turn.try_lock().is_err())
            });
        }
        with(nodes.entry(target.clone()).or_default())
    }

    pub(super) fn lane(&self, target: &Target, service_id: ServiceId) -> Arc<Lane> {
        let (turn, obstacle) = Default::default();
        let new = || Arc::new(Lane { target: target.clone(), service_id, turn, obstacle });
        self.with_lanes(target, |lanes| {
            lanes.by_service.entry(service_id).or_insert_with(new).clone()
        })
    }

    pub(super) fn remember(&self, lane: &Arc<Lane>, name: &str) {
        self.with_lanes(&lane.target, |Lanes { by_name, .. }| {
            if by_name.len() >= REMEMBERED {
                by_name.clear();
            }
            by_name.insert(name.to_owned(), lane.clone());
        });
    }

    pub(super) fn forget(&self, target: &Target, name: &str) {
        lock(&self.lanes).get_mut(target).map(|lanes| lanes.by_name.remove(name));
    }

    /// Issues a call, once a session has room for it. Nothing is signed for it until then.
    pub(super) async fn issue(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        offer: Option<&Offer>,
        call: Call,
        deadline: Deadline,
    ) -> Result<Ticket> {
        let issued =
            tokio::time::timeout_at(deadline.give_up, self.queue(lane, offer, call, deadline))
                .await;
        issued.unwrap_or_else(|_| {
            let obstacle = lock(&lane.obstacle).clone();
            Err(obstacle.unwrap_or_else(|| self.queued_too_long()))
        })
    }

    async fn queue(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        offer: Option<&Offer>,
        call: Call,
        deadline: Deadline,
    ) -> Result<Ticket> {
        let mut turn = lane.turn.clone().lock_owned().await;
        let (mut listing, mut unused_sessions) = (None, 0);
        let mut place = Place(None);
        let mut full_since = None;
        loop {
            self.check_open()?;
            let session = (*turn).clone();
            if let Some(session) = &session {
                self.check_pace(session, deadline)?;
            }
            let changed = session.as_ref().map(|session| session.operator.changed.notified());
            let step = match session.as_ref().map(|session| (session, session.issue(call))) {
                Some((_, Ok(ticket))) => {
                    *lock(&lane.obstacle) = None;
                    return Ok(ticket);
                }
                Some((_, Err(Wait::WindowFull))) => Step::WaitForWindow,
                Some((_, Err(Wait::Unanswered(calls)))) => Step::Wait(Error::not_served(format!(
                    "the node has left {calls} earlier calls without an answer"
                ))),
                Some((session, Err(Wait::DepositShort { missing }))) => {
                    lane.await_deposit();
                    // Boxed, so that the path of most calls does not carry these large futures.
                    let step;
                    (turn, step) = Box::pin(self.refill(turn, session, missing)).await?;
                    step
                }
                Some((session, Err(Wait::Retired))) => {
                    unused_sessions += u32::from(session.payer(|payer| payer.tally().signed) == 0);
                    if unused_sessions > UNUSED_SESSIONS {
                        return Err(Error::not_served("the node closes each session as it opens"));
                    }
                    (*turn, listing) = (None, None);
                    Step::Again
                }
                None => {
                    lane.await_deposit();
                    let step;
                    (turn, step) =
                        Box::pin(self.open_session(turn, lane, offer, &mut listing)).await?;
                    step
                }
            };
            place.hold(session.as_ref().filter(|_| matches!(step, Step::WaitForWindow)));
            let (obstacle, poll) = match step {
                Step::Again => continue,
                Step::Wait(obstacle) => (Some(obstacle), false),
                Step::WaitForWindow => (None, true),
                Step::Poll(obstacle) => (Some(obstacle), true),
                Step::WaitForSlot(full) => {
                    let waited = full_since.get_or_insert_with(Instant::now).elapsed();
                    if lane.target.seller().is_some()
                        && waited >= MARKET_SLOT_WAIT.min(deadline.whole / 2)
                    {
                        return Err(full);
                    }
                    *lock(&lane.obstacle) = Some(full);
                    // An open that lost the race for a slot says nothing against the node.
                    turn.take_if(|session| session.retired.is_cancelled());
                    self.closed.run_until_cancelled(tokio::time::sleep(SLOT_POLL)).await;
                    continue;
                }
            };
            *lock(&lane.obstacle) = obstacle;
            let changed = OptionFuture::from(changed);
            tokio::select! {
                Some(()) = changed => {}
                () = tokio::time::sleep(self.keeper.chain.poll_interval()), if poll => {
                    if let Some(session) = &place.0 {
                        Box::pin(self.free_window(lane, session)).await?;
                    }
                }
                () = self.closed.cancelled() => {}
            }
        }
    }

    /// Refuses a call that would be paid for and then time out.
    fn check_pace(&self, session: &Session, deadline: Deadline) -> Result<()> {
        let (now, usual) = (Instant::now(), session.last_wait());
        let waited = deadline.whole.saturating_sub(deadline.end - now);
        // Only its wait in the queue may count against a call, since tools differ in speed.
        if now + usual > deadline.give_up && waited * 2 >= usual && !usual.is_zero() {
            return Err(self.queued_too_long());
        }
        let overdue = session.operator.overdue(deadline.whole);
        if overdue >= UNANSWERED_CALLS.min(self.options.window as usize) {
            return Err(Error::not_served(format!(
                "the last {overdue} calls to this operator outlasted a timeout of {:?} and may be \
                 billed, so this one was not sent; give it a longer timeout",
                deadline.whole
            )));
        }
        Ok(())
    }

    fn queued_too_long(&self) -> Error {
        Error::not_served(format!(
            "its time ran out in this agent's own queue, behind a window of {} calls, and it was \
             never sent; make fewer calls at once, or raise the timeout or the window",
            self.options.window
        ))
    }

    /// Nothing has moved for a while, so the window may be held by what will not end by itself.
    async fn free_window(&self, lane: &Lane, session: &Session) -> Result<()> {
        let operator = session.terms.operator;
        let own = session.payer(|payer| payer.calls_at_risk());
        for other in self.keeper.sessions() {
            if other.terms.operator == operator && other.idle_share() > own {
                other.retire();
            }
        }
        if let Trust::AfterSettling(obstacle) = self.trust(operator).await? {
            *lock(&lane.obstacle) = Some(obstacle);
        }
        Ok(())
    }
}

/// A session's place in the queue for its operator's window, for as long as a call waits there.
struct Place(Option<Arc<Session>>);

impl Place {
    fn hold(&mut self, session: Option<&Arc<Session>>) {
        if let Some(left) = std::mem::replace(&mut self.0, session.cloned())
            && session.is_none()
        {
            left.stop_waiting();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.hold(None);
    }
}

impl Lane {
    /// A shortage of budget that was met on the way stays the better explanation.
    pub fn await_deposit(&self) {
        let waiting = || Error::not_served("the timeout passed before the deposit was on chain");
        lock(&self.obstacle).get_or_insert_with(waiting);
    }
}
