//! The deposits that are on their way to a block, and what they will take when they get there.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use aioum_chain::{Chain, Error, Pending};
use aioum_core::{Address, SessionId, Units};
use axum::http::StatusCode;
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::refusal::Refusal;

/// How long a deposit waits to learn whether those before it leave it room.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// What a deposit reverts without.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub session: SessionId,
    /// The operator of whose slots an open takes one.
    pub slot_at: Option<Address>,
    pub payer: Address,
    pub asset: Address,
    /// The deposit and the fee.
    pub units: Units,
}

#[derive(Debug)]
struct Entry {
    key: String,
    needs: Needs,
}

/// Deposits in the order of their arrival.
#[derive(Debug, Default)]
pub(super) struct InFlight {
    entries: watch::Sender<BTreeMap<u64, Entry>>,
    arrivals: AtomicU64,
    /// Each keeps the place of a deposit that was sent, whether or not its caller still waits.
    keepers: Mutex<JoinSet<()>>,
}

/// A deposit counts against later ones until this is dropped.
#[derive(Debug)]
pub(super) struct Place {
    entries: watch::Sender<BTreeMap<u64, Entry>>,
    number: u64,
    needs: Needs,
}

impl InFlight {
    pub fn join(&self, key: &str, needs: Needs) -> Place {
        let mut number = 0;
        // Numbered under the lock, so that no earlier deposit can appear later.
        self.entries.send_modify(|entries| {
            number = self.arrivals.fetch_add(1, Ordering::Relaxed);
            entries.insert(number, Entry { key: key.to_owned(), needs });
        });
        Place { entries: self.entries.clone(), number, needs }
    }

    pub fn keep_until_mined(&self, place: Place, pending: Pending) {
        let mut keepers = self.keepers.lock().expect("nothing panics under this lock");
        while keepers.try_join_next().is_some() {}
        keepers.spawn(async move {
            while let Err(Error::Unconfirmed { .. }) = pending.mined().await {}
            drop(place);
        });
    }
}

impl Place {
    /// Returns once the deposit fits beside all earlier ones, or none of them is left. From then
    /// on its simulation tells the truth.
    pub async fn await_room(&self, chain: &Chain) -> Result<(), Refusal> {
        let mut entries = self.entries.subscribe();
        let room = async {
            loop {
                // Noted before the chain is read, so that none is missed as it gets mined.
                let rivals = self.rivals(&entries.borrow());
                if self.fits(chain, &rivals).await? {
                    return Ok(());
                }
                let alone = entries.wait_for(|entries| self.rivals(entries).is_empty());
                drop(timeout(chain.poll_interval(), alone).await);
            }
        };
        timeout(LONGEST_WAIT, room).await.unwrap_or_else(|_| {
            let words = "earlier deposits that are not mined yet take the node's last slots or the \
                         payer's balance; nothing was sent, so repeat the request";
            Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, words).retry_after(Duration::ZERO))
        })
    }

    /// The earlier deposits that want any of the same things. A repeat of this one is no rival.
    fn rivals(&self, entries: &BTreeMap<u64, Entry>) -> Vec<Needs> {
        let key = &entries[&self.number].key;
        let earlier = entries.range(..self.number).map(|(_, entry)| entry);
        let others = earlier.filter(|entry| entry.key != *key).map(|entry| entry.needs);
        others
            .filter(|other| self.needs.shares_node(other) || self.needs.shares_funds(other))
            .collect()
    }

    async fn fits(&self, chain: &Chain, rivals: &[Needs]) -> Result<bool, Error> {
        let needs = &self.needs;
        // Each deposit changes the total that the session's next one has to name.
        if rivals.iter().any(|rival| rival.session == needs.session) {
            return Ok(false);
        }
        let opens = rivals.iter().filter(|rival| needs.shares_node(rival)).count() as u64;
        if let Some(operator) = needs.slot_at.filter(|_| opens > 0) {
            let (open, most) =
                tokio::try_join!(chain.open_sessions(operator), chain.max_sessions(operator))?;
            if open + opens >= most {
                return Ok(false);
            }
        }
        let spenders = rivals.iter().filter(|rival| needs.shares_funds(rival));
        Ok(match spenders.map(|rival| rival.units).reduce(Units::saturating_add) {
            Some(leaving) => {
                leaving.saturating_add(needs.units)
                    <= chain.balance(needs.asset, needs.payer).await?
            }
            None => true,
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.entries.send_modify(|entries| drop(entries.remove(&self.number)));
    }
}

impl Needs {
    fn shares_node(&self, other: &Self) -> bool {
        self.slot_at.is_some() && self.slot_at == other.slot_at
    }

    fn shares_funds(&self, other: &Self) -> bool {
        self.payer == other.payer && self.asset == other.asset
    }
}
