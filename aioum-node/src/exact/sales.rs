//! Each transfer that a call has run for, so that none runs a second.

use std::path::Path;

use aioum_chain::{
    now,
    rusqlite::{self, Connection, OptionalExtension, Row, Transaction, params},
    store::{self, Format, Store, StoreError},
};
use aioum_core::{
    Address, B256, Bytes, ServiceId, Units,
    exact::{SignedTransfer, Transfer},
    request_hash,
};

use crate::{Earnings, Limits};

const EXTENSION: &str = "x402";
const FORMAT: Format = Format {
    name: "store of x402 sales",
    id: *b"AIOX",
    version: 1,
    schema: "
        CREATE TABLE sales (
            id BLOB PRIMARY KEY,            -- the payer, then the nonce
            fingerprint BLOB NOT NULL,      -- of the signed transfer and the request
            since_block INTEGER NOT NULL,
            state TEXT NOT NULL,
            transaction_hash TEXT,
            forget_at INTEGER NOT NULL
        ) STRICT, WITHOUT ROWID;
        CREATE INDEX sales_by_age ON sales (forget_at);
        CREATE TABLE responses (
            position INTEGER PRIMARY KEY,   -- where it would start, were they all in one file
            id BLOB NOT NULL UNIQUE,
            expires_at INTEGER NOT NULL,
            body BLOB NOT NULL
        ) STRICT;
        CREATE INDEX responses_by_age ON responses (expires_at);
        CREATE TABLE totals (
            service_id INTEGER PRIMARY KEY,
            calls INTEGER NOT NULL,
            units INTEGER NOT NULL
        ) STRICT",
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Found in the store, it means that the node stopped in the call.
    Running,
    Failed,
    /// The call has succeeded, and the money is not known to have moved.
    Served,
    Paid(String),
}

#[derive(Clone, Debug)]
pub(super) struct Sale {
    fingerprint: B256,
    /// The transfer is in no earlier block.
    pub since_block: u64,
    pub state: State,
}

#[derive(Debug)]
pub(crate) struct Sales {
    store: Store,
    limits: Limits,
}

impl Sale {
    pub fn new(signed: &SignedTransfer, request: B256, since_block: u64) -> Self {
        Self { fingerprint: fingerprint(signed, request), since_block, state: State::Running }
    }

    pub fn is_for(&self, signed: &SignedTransfer, request: B256) -> bool {
        self.fingerprint == fingerprint(signed, request)
    }
}

impl Sales {
    /// Opens the store that stands beside the sessions' `ledger`.
    pub(super) async fn open(ledger: &Path, limits: Limits) -> Result<Self, StoreError> {
        Ok(Self { store: Store::open(&ledger.with_extension(EXTENSION), FORMAT).await?, limits })
    }

    /// Adds what was paid this way to the `earnings` of that ledger. It blocks.
    pub fn add_earnings(
        ledger: &Path,
        usdc: Address,
        earnings: &mut Vec<Earnings>,
    ) -> Result<(), StoreError> {
        let path = ledger.with_extension(EXTENSION);
        if !path.exists() {
            return Ok(());
        }
        let read = |db: Connection| -> rusqlite::Result<Vec<(ServiceId, u64, u64)>> {
            let mut totals = db.prepare("SELECT service_id, calls, units FROM totals")?;
            totals.query_map([], |row| row.try_into())?.collect()
        };
        let totals =
            read(store::open(&path, &FORMAT)?).map_err(|error| StoreError::new(&path, error))?;
        for (service_id, calls, units) in totals {
            let known = earnings.iter().position(|e| (e.service_id, e.asset) == (service_id, usdc));
            let total = match known {
                Some(index) => &mut earnings[index],
                None => {
                    earnings.push_mut(Earnings { service_id, asset: usdc, ..Earnings::default() })
                }
            };
            total.calls += calls;
            total.collected += Units::from(units);
            total.net += Units::from(units);
        }
        Ok(())
    }

    /// The sale under this payer and nonce, with its response if that is still stored.
    pub(super) async fn find(
        &self,
        transfer: &Transfer,
    ) -> Result<Option<(Sale, Option<Bytes>)>, StoreError> {
        let query = "SELECT fingerprint, since_block, state, transaction_hash, body FROM sales
            LEFT JOIN responses ON responses.id = sales.id AND expires_at > ? WHERE sales.id = ?";
        let id = id_of(transfer);
        self.store
            .read(move |db| {
                db.prepare_cached(query)?.query_row(params![now(), id], sale).optional()
            })
            .await
    }

    /// Makes a sale's state durable, with its response unless that is too long.
    pub(super) async fn save(
        &self,
        transfer: &Transfer,
        sale: &Sale,
        response: Option<Bytes>,
    ) -> Result<(), StoreError> {
        let (id, sale, limits, time) = (id_of(transfer), sale.clone(), self.limits, now());
        let expires_at =
            time.saturating_add(limits.response_ttl.as_secs()).min(i64::MAX.cast_unsigned());
        let forget_at = expires_at.max(transfer.valid_before.saturating_to());
        let response = response.filter(|body| body.len() <= limits.max_stored_response_bytes);
        let job = move |db: &Transaction<'_>| {
            db.execute("DELETE FROM responses WHERE expires_at <= ?", [time])?;
            db.execute("DELETE FROM sales WHERE forget_at < ?", [time])?;
            db.execute(
                "INSERT INTO sales VALUES (?1, ?2, ?3, ?4, NULL, ?5)
                 ON CONFLICT DO UPDATE SET state = ?4, forget_at = ?5",
                params![id, sale.fingerprint.0, sale.since_block, sale.state.name(), forget_at],
            )?;
            response
                .map_or(Ok(()), |body| keep(db, &id, &body, expires_at, limits.max_stored_bytes))
        };
        self.store.write(job).await
    }

    pub(super) async fn mark_paid(
        &self,
        transfer: &Transfer,
        service_id: ServiceId,
        transaction: &str,
    ) -> Result<(), StoreError> {
        let (id, transaction, price) = (id_of(transfer), transaction.to_owned(), transfer.value);
        let job = move |db: &Transaction<'_>| {
            db.execute(
                "UPDATE sales SET state = 'paid', transaction_hash = ? WHERE id = ?",
                params![transaction, id],
            )?;
            db.execute(
                "INSERT INTO totals VALUES (?1, 1, ?2)
                 ON CONFLICT DO UPDATE SET calls = calls + 1, units = units + ?2",
                params![service_id, u64::try_from(price).unwrap_or(u64::MAX)],
            )
        };
        self.store.write(job).await.map(drop)
    }
}

impl State {
    fn name(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Served => "served",
            Self::Paid(_) => "paid",
        }
    }
}

/// Stores a response, and drops the oldest ones until all fit in `room` bytes.
fn keep(
    db: &Transaction<'_>,
    id: &[u8],
    body: &[u8],
    expires_at: u64,
    room: u64,
) -> rusqlite::Result<()> {
    let last = "SELECT position + length(body) + 1 FROM responses ORDER BY position DESC LIMIT 1";
    let position: u64 = db.query_row(last, [], |row| row.get(0)).optional()?.unwrap_or(0);
    db.execute(
        "INSERT INTO responses VALUES (?, ?, ?, ?)",
        params![position, id, expires_at, body],
    )?;
    let oldest = (position + body.len() as u64).saturating_sub(room);
    db.execute("DELETE FROM responses WHERE position < ?", [oldest]).map(drop)
}

fn sale(row: &Row<'_>) -> rusqlite::Result<(Sale, Option<Bytes>)> {
    let state = match row.get_ref(2)?.as_str()? {
        "paid" => State::Paid(row.get(3)?),
        "served" => State::Served,
        "failed" => State::Failed,
        _ => State::Running,
    };
    let sale = Sale { fingerprint: B256::new(row.get(0)?), since_block: row.get(1)?, state };
    Ok((sale, row.get::<_, Option<Vec<u8>>>(4)?.map(Bytes::from)))
}

fn id_of(transfer: &Transfer) -> Vec<u8> {
    [transfer.from.as_slice(), transfer.nonce.as_slice()].concat()
}

/// With the signature in it, a repeat needs no new check of that.
fn fingerprint(signed: &SignedTransfer, request: B256) -> B256 {
    let transfer = signed.authorization.hash();
    request_hash("exact", &[transfer.as_slice(), &signed.signature, request.as_slice()])
}
