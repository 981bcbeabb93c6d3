//! Sessions and their ledgers, to and from rows.

use std::{collections::BTreeMap, error};

use aioum_chain::rusqlite::{
    Connection, Error, OptionalExtension, Params, Result, Row, params, types::Type,
};
use aioum_core::{
    B256, Bytes, Call, Outcome, Receipt, Session, SessionId, Signature, Units, Voucher,
    node::Record,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::store::{Earnings, NEVER, Schedule, Selection, Sighting, Stored};

/// Each session with the number of its billed calls.
const BILLED: &str = "SELECT sighting,
    (SELECT count(*) FROM records WHERE session = id AND outcome = 0) FROM sessions";

pub(super) fn put(db: &Connection, sighting: &Sighting, schedule: Schedule) -> Result<()> {
    let mut upsert = db.prepare_cached(
        "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT (id) DO UPDATE SET wake_at = ?2, owed = ?3, block = ?4, sighting = ?6",
    )?;
    let Sighting { session, block, first_seen, .. } = sighting;
    let (id, wake_at) = (key(session.id), schedule.wake_at.min(NEVER));
    let row = params![id, wake_at, schedule.owed, block, first_seen, to_json(sighting)];
    upsert.execute(row).map(drop)
}

pub(super) fn reschedule(db: &Connection, id: SessionId, schedule: Schedule) -> Result<()> {
    let mut update = db.prepare_cached("UPDATE sessions SET wake_at = ?, owed = ? WHERE id = ?")?;
    update.execute(params![schedule.wake_at.min(NEVER), schedule.owed, key(id)]).map(drop)
}

pub(super) fn append(
    db: &Connection,
    session: SessionId,
    index: u64,
    record: &Record,
    response: Option<u64>,
) -> Result<()> {
    let (call, time, voucher, receipt) = match record {
        Record::Admitted { call, voucher, time } => (Some(call), Some(time), *voucher, None),
        Record::Finished { receipt, .. } => {
            (Some(&receipt.call), Some(&receipt.time), None, Some(receipt))
        }
        Record::Closing => (None, None, None, None),
    };
    let mut insert =
        db.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let row = params![
        key(session),
        index,
        call.map(|call| call.id.0),
        call.map(|call| call.request_hash.0),
        time,
        voucher.map(|voucher| voucher.cumulative_amount.to_be_bytes()),
        voucher.map(|voucher| voucher.signature.to_bytes()),
        receipt.map(|receipt| receipt.outcome as u8),
        receipt.map(|receipt| receipt.response_hash.0),
        response,
    ];
    insert.execute(row).map(drop)
}

pub(super) fn load(db: &Connection, id: SessionId) -> Result<Option<Stored>> {
    let mut query =
        db.prepare_cached("SELECT sighting, wake_at, owed FROM sessions WHERE id = ?")?;
    let read = |row: &Row<'_>| {
        let schedule = Schedule { wake_at: row.get(1)?, owed: row.get(2)? };
        Ok((from_json::<Sighting>(row)?, schedule))
    };
    let Some((sighting, schedule)) = query.query_row([key(id)], read).optional()? else {
        return Ok(None);
    };
    let mut query = db.prepare_cached(
        "SELECT call, request_hash, time, amount, signature, outcome, response_hash, response
        FROM records WHERE session = ? ORDER BY number",
    )?;
    let read = |row: &Row<'_>| Ok((record(row, &sighting.session)?, row.get(7)?));
    let records = query.query_map([key(id)], read)?.collect::<Result<_>>()?;
    Ok(Some(Stored { sighting, schedule, records }))
}

fn record(row: &Row<'_>, session: &Session) -> Result<Record> {
    let Some(id) = row.get::<_, Option<[u8; 16]>>(0)? else { return Ok(Record::Closing) };
    let call = Call { id: id.into(), request_hash: B256::new(row.get(1)?) };
    let time = row.get(2)?;
    let Some(code) = row.get::<_, Option<u8>>(5)? else {
        let voucher = row.get::<_, Option<[u8; 16]>>(3)?.map(|amount| -> Result<Voucher> {
            let signature = Signature::from_slice(&row.get::<_, [u8; 65]>(4)?).map_err(damaged)?;
            Ok(Voucher { cumulative_amount: Units::from_be_bytes(amount), signature })
        });
        return Ok(Record::Admitted { call, voucher: voucher.transpose()?, time });
    };
    let receipt = Receipt {
        session_id: session.id,
        call,
        response_hash: B256::new(row.get(6)?),
        outcome: Outcome::from_code(code).ok_or(Error::IntegralValueOutOfRange(5, code.into()))?,
        price: session.price,
        time,
    };
    Ok(Record::Finished { receipt, response: Bytes::new() })
}

pub(super) fn select(db: &Connection, selection: &Selection) -> Result<Vec<SessionId>> {
    match selection {
        Selection::Due { now, limit } => {
            let query = "SELECT id FROM sessions WHERE wake_at <= ? ORDER BY wake_at LIMIT ?";
            ids(db, query, params![now, limit])
        }
        Selection::Owed => ids(db, "SELECT id FROM sessions WHERE owed", []),
        Selection::ReadAfter(block) => ids(db, "SELECT id FROM sessions WHERE block > ?", [block]),
        Selection::Among(wanted) => {
            let find = |id: &SessionId| ids(db, "SELECT id FROM sessions WHERE id = ?", [key(*id)]);
            Ok(wanted.iter().map(find).collect::<Result<Vec<_>>>()?.concat())
        }
    }
}

fn ids(db: &Connection, query: &str, params: impl Params) -> Result<Vec<SessionId>> {
    let id = |row: &Row<'_>| Ok(B256::new(row.get(0)?).into());
    db.prepare_cached(query)?.query_map(params, id)?.collect()
}

pub(super) fn forget(db: &Connection, id: SessionId) -> Result<()> {
    let mut query = db.prepare_cached(&format!("{BILLED} WHERE id = ?"))?;
    let Some((session, calls)) = query.query_row([key(id)], billed).optional()? else {
        return Ok(());
    };
    let (service, asset) = (session.service_id, session.asset.into_array());
    let mut query =
        db.prepare_cached("SELECT totals FROM earnings WHERE service = ? AND asset = ?")?;
    let totals = query.query_row(params![service, asset], from_json).optional()?;
    let mut totals = totals.unwrap_or_else(|| Earnings::none_for(&session));
    totals.add(&session, calls);
    let mut replace = db.prepare_cached("REPLACE INTO earnings VALUES (?, ?, ?)")?;
    replace.execute(params![service, asset, to_json(&totals)])?;
    db.prepare_cached("DELETE FROM records WHERE session = ?")?.execute([key(id)])?;
    db.prepare_cached("DELETE FROM sessions WHERE id = ?")?.execute([key(id)]).map(drop)
}

pub(super) fn earnings(db: &Connection) -> Result<Vec<Earnings>> {
    let mut all = BTreeMap::new();
    for totals in db.prepare("SELECT totals FROM earnings")?.query_map([], from_json)? {
        let totals: Earnings = totals?;
        all.insert((totals.service_id, totals.asset), totals);
    }
    for row in db.prepare(BILLED)?.query_map([], billed)? {
        let (session, calls) = row?;
        let totals = all.entry((session.service_id, session.asset));
        totals.or_insert_with(|| Earnings::none_for(&session)).add(&session, calls);
    }
    Ok(all.into_values().collect())
}

fn billed(row: &Row<'_>) -> Result<(Session, u64)> {
    Ok((from_json::<Sighting>(row)?.session, row.get(1)?))
}

fn key(id: SessionId) -> [u8; 32] {
    B256::from(id).0
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

/// Reads the first column.
fn from_json<T: DeserializeOwned>(row: &Row<'_>) -> Result<T> {
    serde_json::from_str(&row.get::<_, String>(0)?).map_err(damaged)
}

pub(super) fn damaged(error: impl error::Error + Send + Sync + 'static) -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, Box::new(error))
}
