//! What a node has earned.

use std::{collections::BTreeMap, path::Path};

use aioum_chain::Chain;
use aioum_core::{Address, ServiceId, Session, SessionId, SessionStatus, Units, decimal, split};
use aioum_sql::{Database, Location, Result, Row, Server, Transaction, params};
use serde::{Deserialize, Serialize};

use super::{
    Commit, FORMAT, Sighting, chain_prefix, file, progress,
    rows::{from_json, key, to_json},
};
use crate::Error;

/// Each session with the number of its billed calls.
const ALL_BILLED: &str = "SELECT sighting, coalesce(calls, 0) FROM sessions LEFT JOIN
    (SELECT session, count(*) AS calls FROM records WHERE outcome = 0 GROUP BY session) AS billed
    ON session = id";
const ONE_BILLED: &str = "SELECT sighting,
    (SELECT count(*) FROM records WHERE session = $1 AND outcome = 0) FROM sessions WHERE id = $1";

/// The totals of one service in one asset, in that asset's smallest unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Earnings {
    /// The listing.
    pub service_id: ServiceId,
    /// The token, or [`ETH`](aioum_core::ETH).
    pub asset: Address,
    /// All sessions so far.
    pub sessions: u64,
    /// Those that still hold a deposit.
    pub open_sessions: u64,
    /// The calls that were billed.
    pub calls: u64,
    /// What has been paid out on chain, before the protocol's fee and the stakers' share.
    #[serde(with = "decimal")]
    pub collected: Units,
    /// The operator's part of that.
    #[serde(with = "decimal")]
    pub net: Units,
    /// What is billed and can still be collected.
    #[serde(with = "decimal")]
    pub uncollected: Units,
    /// What was billed on sessions that a dispute, a deadline or a reorg ended first.
    #[serde(with = "decimal")]
    pub lost: Units,
}

/// What the nodes that keep their ledgers in `state_dir` have earned, running or not.
pub async fn earnings(chain: &Chain, state_dir: &Path) -> Result<Vec<Earnings>, Error> {
    let files = file::find(state_dir, &chain_prefix(chain)).into_iter().map(Location::Sqlite);
    read(chain, files, state_dir.display().to_string()).await
}

/// What the replicas that keep their ledger in that database have earned, running or not.
pub async fn earnings_in(chain: &Chain, database: Server) -> Result<Vec<Earnings>, Error> {
    read(chain, [Location::Postgres(database.into())], "that database".into()).await
}

async fn read(
    chain: &Chain,
    ledgers: impl IntoIterator<Item = Location>,
    place: String,
) -> Result<Vec<Earnings>, Error> {
    let mut all = Vec::new();
    for ledger in ledgers {
        let ledger = Database::open(&ledger, FORMAT).await?;
        let (owner, totals) = ledger.read(|db| Ok((progress::owner(db)?, totals(db)?))).await?;
        all.extend(owner.filter(|owner| owner.starts_with(&chain_prefix(chain))).map(|_| totals));
        ledger.close().await;
    }
    if all.is_empty() { Err(Error::NoLedger(place)) } else { Ok(all.concat()) }
}

fn totals(db: &mut Transaction<'_>) -> Result<Vec<Earnings>> {
    let kept = db.query("SELECT totals FROM earnings", &[], from_json::<Earnings>)?;
    let mut all: BTreeMap<_, _> = kept.into_iter().map(|e| ((e.service_id, e.asset), e)).collect();
    db.query(ALL_BILLED, &[], |row| {
        let (session @ Session { service_id, asset, .. }, calls) = billed(row)?;
        let totals = all.entry((service_id, asset)).or_insert(Earnings::none(service_id, asset));
        totals.add(&session, calls);
        Ok(())
    })?;
    Ok(all.into_values().collect())
}

/// Counts a session that is about to be deleted.
pub(super) fn add_session(db: &mut Transaction<'_>, id: SessionId) -> Result<()> {
    let found = db.query_one(ONE_BILLED, params![&key(id)], billed)?;
    let Some((session, calls)) = found else { return Ok(()) };
    update(db, Earnings::none(session.service_id, session.asset), |e| e.add(&session, calls))
}

impl Commit<'_, '_> {
    /// Counts a call that was paid by a transfer, from which nothing is taken off.
    pub fn add_sale(&mut self, service: ServiceId, asset: Address, price: Units) -> Result<()> {
        update(self.db, Earnings::none(service, asset), |totals| {
            totals.calls += 1;
            totals.collected += price;
            totals.net += price;
        })
    }
}

fn update(db: &mut Transaction<'_>, none: Earnings, add: impl FnOnce(&mut Earnings)) -> Result<()> {
    // The update that changes nothing holds other replicas off.
    let hold = "INSERT INTO earnings VALUES ($1, $2, $3)
        ON CONFLICT (service, asset) DO UPDATE SET service = $1 RETURNING totals";
    let (service, asset) = (none.service_id, none.asset.as_slice());
    let kept = db.query_one(hold, params![service, asset, &to_json(&none)], from_json)?;
    let mut totals = kept.unwrap_or(none);
    add(&mut totals);
    let store = "UPDATE earnings SET totals = $3 WHERE service = $1 AND asset = $2";
    db.execute(store, params![service, asset, &to_json(&totals)]).map(drop)
}

fn billed(row: Row<'_>) -> Result<(Session, u64)> {
    Ok((from_json::<Sighting>(row)?.session, row.get(1)?))
}

impl Earnings {
    fn none(service_id: ServiceId, asset: Address) -> Self {
        Self { service_id, asset, ..Self::default() }
    }

    /// Counts a session on which `calls` were billed.
    fn add(&mut self, session: &Session, calls: u64) {
        let Session { status, price, spent, protocol_fee_bps, delegator_share_bps, .. } = *session;
        // What the chain has paid beyond this ledger's bill was billed by an earlier ledger.
        let billed = price.saturating_mul(calls.into());
        let (spent, unpaid) = (spent.min(billed), billed.saturating_sub(spent));
        self.sessions += 1;
        self.calls += calls;
        self.collected += spent;
        self.net += split(spent, protocol_fee_bps, delegator_share_bps).map_or(0, |s| s.operator);
        if matches!(status, SessionStatus::Open | SessionStatus::Disputed) {
            self.open_sessions += 1;
            self.uncollected += unpaid;
        } else {
            self.lost += unpaid;
        }
    }
}
