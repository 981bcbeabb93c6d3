//! A server's open connections, and making room for one more.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use tokio::{
    task::{AbortHandle, Id, JoinSet},
    time,
};

use crate::activity::Activity;

const MAX_CONNECTIONS: u64 = 4096;
/// A request may hold an upstream's socket, the chain's and a file beside its own.
const DESCRIPTORS_PER_CONNECTION: u64 = 4;
/// How often a full server looks for connections that have become overdue.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// One sweep closes at most one connection in so many.
const SWEEP_SHARE: usize = 8;
/// A server on which no connection has closed for this long is making no room by itself.
const STUCK_AFTER: Duration = Duration::from_secs(5);

/// Raises the process's soft limit on file descriptors, which is often 1,024 or 256, as far as its
/// servers can use and its hard limit allows. Call it before any of them starts.
pub fn raise_descriptor_limit() {
    // Servers keep within whatever the limit is.
    drop(rlimit::increase_nofile_limit(MAX_CONNECTIONS * DESCRIPTORS_PER_CONNECTION));
}

/// How many connections a server may hold, so that the process keeps descriptors for its work.
pub(crate) fn limit() -> usize {
    #[cfg(unix)]
    let descriptors = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    #[cfg(not(unix))]
    let descriptors = u64::MAX;
    let limit = (descriptors / DESCRIPTORS_PER_CONNECTION).clamp(1, MAX_CONNECTIONS);
    limit.try_into().expect("the limit is small")
}

#[derive(Debug, Default)]
pub(crate) struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (Activity, AbortHandle)>,
    last_closed: Option<Instant>,
}

impl Connections {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn spawn(&mut self, activity: Activity, serve: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(serve);
        self.open.insert(task.id(), (activity, task));
    }

    /// Waits until a connection has closed. `None` if none is open.
    pub async fn next_closed(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        self.last_closed = Some(Instant::now());
        Some(())
    }

    /// Closes the connections that are most overdue, and waits a moment for any to close.
    ///
    /// A client that was about to use one sees it reset. So while others end by themselves, the
    /// overdue ones may keep half of the room.
    pub async fn make_room(&mut self) {
        let now = Instant::now();
        let due = self.open.values().filter_map(|(activity, task)| Some((activity.due()?, task)));
        let mut overdue: Vec<_> = due.filter(|(due, _)| *due <= now).collect();
        overdue.sort_unstable_by_key(|(due, _)| *due);
        let is_stuck = self.last_closed.is_none_or(|closed| now > closed + STUCK_AFTER);
        let excess = overdue.len().saturating_sub(if is_stuck { 0 } else { self.len() / 2 });
        for (_, task) in overdue.iter().take(excess.min(self.len().div_ceil(SWEEP_SHARE))) {
            task.abort();
        }
        tokio::select! {
            Some(()) = self.next_closed() => {}
            () = time::sleep(SWEEP_INTERVAL) => {}
        }
    }
}
