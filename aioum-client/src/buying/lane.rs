//! The queue of calls for one service at one node, and the session that pays for them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use aioum_core::{Call, ServiceId, wire::Offer};
use futures_util::future::OptionFuture;
use tokio::sync::OwnedMutexGuard;

use super::{Buyer, Deadline, funding::Step};
use crate::{
    error::{Error, Result},
    keeping::{Session, Ticket, Wait},
    lock,
    mcp::McpServer,
    target::Target,
};

/// Past this many, what is known of a node's tools, or of idle nodes, is asked for again.
const REMEMBERED: usize = 4096;
/// A call gives up after this many sessions that closed before they served anybody.
const UNUSED_SESSIONS: u32 = 2;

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
        let issued = tokio::time::timeout_at(deadline.give_up, self.queue(lane, offer, call)).await;
        issued.unwrap_or_else(|_| {
            let obstacle = lock(&lane.obstacle).clone();
            Err(obstacle.unwrap_or_else(|| Error::not_served("the timeout passed in the queue")))
        })
    }

    async fn queue(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        offer: Option<&Offer>,
        call: Call,
    ) -> Result<Ticket> {
        let mut turn = lane.turn.clone().lock_owned().await;
        let (mut listing, mut unused_sessions) = (None, 0);
        loop {
            self.check_open()?;
            let session = (*turn).clone();
            let changed = session.as_ref().map(|session| session.changed.notified());
            let step = match session.as_ref().map(|session| (session, session.issue(call))) {
                Some((_, Ok(ticket))) => {
                    *lock(&lane.obstacle) = None;
                    return Ok(ticket);
                }
                Some((_, Err(Wait::WindowFull))) => Step::Wait(Error::not_served(
                    "the timeout passed while earlier calls filled the window",
                )),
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
            let (obstacle, poll) = match step {
                Step::Again => continue,
                Step::Wait(obstacle) => (obstacle, false),
                Step::Poll(obstacle) => (obstacle, true),
            };
            *lock(&lane.obstacle) = Some(obstacle);
            let changed = OptionFuture::from(changed);
            tokio::select! {
                Some(()) = changed => {}
                () = tokio::time::sleep(self.keeper.chain.poll_interval()), if poll => {}
                () = self.closed.cancelled() => {}
            }
        }
    }
}

impl Lane {
    /// A shortage of budget that was met on the way stays the better explanation.
    pub fn await_deposit(&self) {
        let waiting = || Error::not_served("the timeout passed before the deposit was on chain");
        lock(&self.obstacle).get_or_insert_with(waiting);
    }
}
