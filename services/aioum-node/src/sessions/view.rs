//! How current the node's knowledge of the chain is, and how to ask for newer.

use std::{
    mem,
    sync::{
        Mutex,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use aioum_chain::Block;
use aioum_core::{SessionId, Timestamp, node::Refusal};
use tokio::{
    sync::{Notify, watch},
    time,
};

use crate::{Error, lock};

/// The most sessions that one pass reads by name. Others are found by their events.
const MAX_LOOKUPS: usize = 4;
const REFRESH_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(crate) struct ChainView {
    /// The chain's time less this machine's.
    offset: AtomicI64,
    synced_at: AtomicU64,
    max_lag: u64,
    requests: Mutex<Requests>,
    pub(super) requested: Notify,
    last_pass: watch::Sender<Pass>,
}

#[derive(Debug, Default)]
struct Requests {
    passes_begun: u64,
    sessions: Vec<SessionId>,
}

/// One look at the chain.
#[derive(Clone, Debug, Default)]
pub(super) struct Pass {
    pub number: u64,
    /// The block that it reached, or `None` if it failed.
    pub head: Option<u64>,
    /// The sessions that were asked for, and that the chain has but this node cannot serve.
    pub turned_down: Vec<(SessionId, Refusal)>,
}

impl ChainView {
    pub fn new(head: &Block, max_lag: Duration) -> Self {
        let (offset, synced_at, requests, requested, last_pass) = Default::default();
        let view =
            Self { offset, synced_at, max_lag: max_lag.as_secs(), requests, requested, last_pass };
        view.set_time(head);
        view
    }

    /// The chain's time, which goes on between blocks.
    pub fn now(&self) -> Timestamp {
        aioum_io::now().saturating_add_signed(self.offset.load(Relaxed))
    }

    /// The seconds since the node last knew all that the chain showed.
    pub fn lag(&self) -> u64 {
        aioum_io::now().saturating_sub(self.synced_at.load(Relaxed))
    }

    pub fn is_fresh(&self) -> bool {
        self.lag() <= self.max_lag
    }

    /// Waits for a pass that begins after now. All who wait share it.
    pub(super) async fn refresh(&self, session: Option<SessionId>) -> Result<Pass, Error> {
        let begun = {
            let mut requests = lock(&self.requests);
            let room = requests.sessions.len() < MAX_LOOKUPS;
            let session = session.filter(|id| room && !requests.sessions.contains(id));
            requests.sessions.extend(session);
            requests.passes_begun
        };
        self.requested.notify_one();
        let mut passes = self.last_pass.subscribe();
        match time::timeout(REFRESH_TIMEOUT, passes.wait_for(|pass| pass.number > begun)).await {
            Ok(Ok(pass)) if pass.head.is_some() => Ok(pass.clone()),
            _ => Err(Error::ChainUnseen),
        }
    }

    /// The new pass, and the sessions that it should read.
    pub(super) fn begin_pass(&self) -> (Pass, Vec<SessionId>) {
        let mut requests = lock(&self.requests);
        requests.passes_begun += 1;
        let pass = Pass { number: requests.passes_begun, ..Pass::default() };
        (pass, mem::take(&mut requests.sessions))
    }

    pub(super) fn end_pass(&self, pass: Pass) {
        if pass.head.is_some() {
            self.synced_at.store(aioum_io::now(), Relaxed);
        }
        self.last_pass.send_replace(pass);
    }

    pub(super) fn set_time(&self, head: &Block) {
        self.offset.store(head.timestamp.wrapping_sub(aioum_io::now()).cast_signed(), Relaxed);
    }

    /// A provider that has stopped following its chain still answers, with an old block.
    pub(super) fn check_age(&self, head: &Block) -> Result<(), Error> {
        let age = aioum_io::now().saturating_sub(head.timestamp);
        if age > self.max_lag { Err(Error::OldHead { age }) } else { Ok(()) }
    }
}
