//! Each transfer that a call has run for, so that none runs a second.

use std::sync::Arc;

use aioum_chain::now;
use aioum_core::{
    Address, B256, Bytes, ServiceId,
    exact::{SignedTransfer, Transfer},
    request_hash, response_hash,
};
use aioum_sql::{Result, Row, params};
use tokio::time::sleep;

use crate::{
    Error, Limits,
    store::{Commit, NEVER, Store, replicas},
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
    /// The run that serves or settles it, or 0.
    run: u64,
}

#[derive(Debug)]
pub(super) struct Sales {
    pub store: Arc<Store>,
    pub limits: Limits,
}

impl Sale {
    pub fn new(signed: &SignedTransfer, request: B256, since_block: u64) -> Self {
        Self {
            fingerprint: fingerprint(signed, request),
            since_block,
            state: State::Running,
            run: 0,
        }
    }

    pub fn is_for(&self, signed: &SignedTransfer, request: B256) -> bool {
        self.fingerprint == fingerprint(signed, request)
    }
}

impl Sales {
    /// The sale under this payer and nonce, with its response if that is still stored. It waits
    /// while another replica runs the call or settles it.
    pub async fn find(&self, transfer: &Transfer) -> Result<Option<(Sale, Option<Bytes>)>, Error> {
        const QUERY: &str =
            "SELECT fingerprint, since_block, state, transaction_hash, run, response,
            response_hash FROM sales WHERE id = $1";
        loop {
            let (id, store) = (id_of(transfer), self.store.clone());
            let found = self.store.read(move |db| {
                let Some((sale, kept)) = db.query_one(QUERY, params![&id[..]], read)? else {
                    return Ok((None, false));
                };
                let elsewhere = matches!(sale.state, State::Running | State::Served)
                    && sale.run != store.run()
                    && replicas::is_alive(db, sale.run)?;
                let response =
                    kept.map_or(Ok(None), |(key, hash)| store.responses.find(db, key, hash))?;
                Ok((Some((sale, response)), elsewhere))
            });
            match found.await? {
                (_, true) => sleep(replicas::POLL).await,
                (found, false) => return Ok(found),
            }
        }
    }

    /// Makes a new sale durable, and says false if another replica has made it first.
    pub async fn begin(&self, transfer: &Transfer, sale: &Sale) -> Result<bool, Error> {
        let (id, forget_at) = (id_of(transfer), self.forget_at(transfer));
        let Sale { fingerprint, since_block, .. } = *sale;
        let insert = "INSERT INTO sales (id, fingerprint, since_block, forget_at, run, state)
            VALUES ($1, $2, $3, $4, $5, 'running') ON CONFLICT DO NOTHING";
        let job = move |commit: &mut Commit<'_, '_>| {
            let row = params![&id[..], &fingerprint.0, since_block, forget_at, commit.run];
            commit.db.execute(insert, row)
        };
        Ok(self.store.change(job).await? == 1)
    }

    /// Makes a call's outcome durable, with its response unless that is too long.
    pub async fn end(
        &self,
        transfer: &Transfer,
        succeeded: bool,
        response: Option<Bytes>,
    ) -> Result<(), Error> {
        let (id, forget_at) = (id_of(transfer), self.forget_at(transfer));
        let response = response.filter(|body| body.len() <= self.limits.max_stored_response_bytes);
        let hash = response.as_ref().map(|body| response_hash(body).0);
        // Once a replica is taken for dead, its buyer may be told that the payment is not taken.
        let update =
            "UPDATE sales SET state = $2, forget_at = $3, response = $4, response_hash = $5
            WHERE id = $1 AND run = $6";
        let job = move |commit: &mut Commit<'_, '_>| {
            let placed = response.as_ref().map(|body| commit.responses.place(body));
            let key = placed.as_ref().map(|placed| placed.key);
            commit.responses.keep(commit.db, placed.as_slice())?;
            let state = if succeeded { "served" } else { "failed" };
            let row = params![&id[..], state, forget_at, key, hash.as_ref(), commit.run];
            commit.db.execute(update, row)
        };
        (self.store.change(job).await? == 1).then_some(()).ok_or(Error::Overtaken)
    }

    /// Takes up a settlement that was left open, and says false if another replica has first. A
    /// facilitator may reject the second of two requests, though the first is going through.
    pub async fn resume(&self, transfer: &Transfer, sale: &Sale) -> Result<bool, Error> {
        let (id, run) = (id_of(transfer), sale.run);
        let update = "UPDATE sales SET run = $1 WHERE id = $2 AND run = $3 AND state = 'served'";
        let job = move |commit: &mut Commit<'_, '_>| {
            commit.db.execute(update, params![commit.run, &id[..], run])
        };
        Ok(self.store.change(job).await? == 1)
    }

    /// Leaves an open settlement to whichever replica gets its repeat.
    pub async fn leave(&self, transfer: &Transfer) -> Result<(), Error> {
        let (id, update) = (id_of(transfer), "UPDATE sales SET run = 0 WHERE id = $1 AND run = $2");
        self.store
            .change(move |commit| commit.db.execute(update, params![&id[..], commit.run]))
            .await
            .map(drop)
    }

    pub async fn mark_paid(
        &self,
        transfer: &Transfer,
        (service, asset): (ServiceId, Address),
        transaction: &str,
    ) -> Result<(), Error> {
        let (id, transaction, price) = (id_of(transfer), transaction.to_owned(), transfer.value);
        let update = "UPDATE sales SET state = 'paid', transaction_hash = $2
            WHERE id = $1 AND state <> 'paid'";
        let job = move |commit: &mut Commit<'_, '_>| match commit
            .db
            .execute(update, params![&id[..], &transaction])?
        {
            0 => Ok(()),
            _ => commit.add_sale(service, asset, price),
        };
        self.store.change(job).await
    }

    fn forget_at(&self, transfer: &Transfer) -> u64 {
        let expires_at = now().saturating_add(self.limits.response_ttl.as_secs());
        expires_at.max(transfer.valid_before.saturating_to()).min(NEVER)
    }
}

/// A sale, and the key and hash of its response.
fn read(row: Row<'_>) -> Result<(Sale, Option<(u64, B256)>)> {
    let state = match row.get(2)? {
        "paid" => State::Paid(row.get(3)?),
        "served" => State::Served,
        "failed" => State::Failed,
        _ => State::Running,
    };
    let sale = Sale {
        fingerprint: B256::new(row.get(0)?),
        since_block: row.get(1)?,
        state,
        run: row.get(4)?,
    };
    let hash = row.get::<Option<[u8; 32]>>(6)?.map(B256::new);
    Ok((sale, row.get::<Option<u64>>(5)?.zip(hash)))
}

fn id_of(transfer: &Transfer) -> Vec<u8> {
    [transfer.from.as_slice(), transfer.nonce.as_slice()].concat()
}

/// With the signature in it, a repeat needs no new check of that.
fn fingerprint(signed: &SignedTransfer, request: B256) -> B256 {
    let transfer = signed.authorization.hash();
    request_hash("exact", &[transfer.as_slice(), &signed.signature, request.as_slice()])
}
