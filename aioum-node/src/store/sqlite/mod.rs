//! The store as one SQLite file, which one process has at a time.

mod responses;
mod rows;

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::Mutex,
};

use aioum_chain::{
    Chain, create_private_dir,
    rusqlite::{self, Connection, OptionalExtension, TransactionBehavior, params},
    store::{self, Format, StoreError},
};
use aioum_core::{Address, Bytes, LocalSigner, SessionId, Timestamp, request_hash};

use self::responses::Responses;
use super::{Earnings, Resume, Selection, Store, Stored, Write};
use crate::{Error, Limits, exact::Sales, lock};

const FORMAT: Format =
    Format { name: "node ledger", id: *b"AInl", version: 1, schema: include_str!("schema.sql") };

/// A payer may open a session this many seconds after it checked the node's key.
const KEY_OVERLAP: u64 = 3600;

#[derive(Debug)]
pub(crate) struct Sqlite {
    path: PathBuf,
    response_ttl: u64,
    writer: Mutex<Option<Writer>>,
    /// Apart from the writer, so that no commit waits for a read.
    reader: Mutex<Option<Connection>>,
}

#[derive(Debug)]
struct Writer {
    connection: Connection,
    responses: Responses,
    _claim: Claim,
}

/// The sole right to write a ledger.
#[derive(Debug)]
struct Claim(File);

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the descriptor.
        drop(self.0.unlock());
    }
}

impl Sqlite {
    /// Each operator, chain and contract has a file of its own in `folder`.
    pub fn path(folder: &Path, chain: &Chain, operator: Address) -> PathBuf {
        folder.join(format!("{}{operator:x}.sqlite", prefix(chain)))
    }

    pub fn open(path: PathBuf, limits: &Limits) -> Result<Self, Error> {
        let claim = claim(&path)?;
        let connection = store::open(&path, &FORMAT)?;
        let sql = |error| StoreError::new(&path, error);
        let responses = Responses::count(&connection, limits).map_err(sql)?;
        let reader = Connection::open(connection.path().unwrap_or_default()).map_err(sql)?;
        Ok(Self {
            response_ttl: limits.response_ttl.as_secs(),
            writer: Some(Writer { connection, responses, _claim: claim }).into(),
            reader: Some(reader).into(),
            path,
        })
    }

    /// Reads every ledger of that chain in `folder`. Nodes may be using them.
    pub fn earnings(folder: &Path, chain: &Chain) -> Result<Vec<Earnings>, Error> {
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        let ledgers =
            names.filter(|name| name.starts_with(&prefix(chain)) && name.ends_with(".sqlite"));
        let read = |name| {
            let path = folder.join(name);
            let mut connection = store::open(&path, &FORMAT)?;
            let totals = connection.transaction().and_then(|snapshot| rows::earnings(&snapshot));
            let mut totals = totals.map_err(|error| StoreError::new(&path, error))?;
            Sales::add_earnings(&path, chain.deployments().usdc, &mut totals).map(|()| totals)
        };
        match ledgers.map(read).collect::<Result<Vec<_>, _>>()? {
            all if all.is_empty() => Err(Error::NoLedger(folder.to_owned())),
            all => Ok(all.concat()),
        }
    }

    fn read<T>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let reader = lock(&self.reader);
        job(reader.as_ref().ok_or_else(|| self.closed())?).map_err(|error| self.failed(error))
    }

    fn write<T>(
        &self,
        job: impl FnOnce(&Connection, &mut Responses) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let mut writer = lock(&self.writer);
        let Writer { connection, responses, .. } = writer.as_mut().ok_or_else(|| self.closed())?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate);
        let outcome = transaction.and_then(|transaction| {
            let value = job(&transaction, responses)?;
            transaction.commit().map(|()| value)
        });
        outcome.map_err(|error| self.failed(error))
    }

    fn failed(&self, error: rusqlite::Error) -> StoreError {
        StoreError::new(&self.path, error)
    }

    fn closed(&self) -> StoreError {
        StoreError::Failed { path: self.path.clone(), reason: "the node has stopped".into() }
    }
}

fn prefix(chain: &Chain) -> String {
    let (instance, manager) = (chain.instance(), chain.domain().payment_manager());
    let name = request_hash("ledger", &[&instance[..], &manager[..]]);
    format!("ledger-{}-", &format!("{name:x}")[..12])
}

fn claim(ledger: &Path) -> Result<Claim, Error> {
    let path = ledger.with_extension("lock");
    let failed = |source| Error::File { path: path.clone(), source };
    create_private_dir(path.parent().unwrap_or(&path)).map_err(failed)?;
    let file = File::create(&path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Claim(file)),
        Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(ledger.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

impl Store for Sqlite {
    fn commit(&self, writes: &[Write]) -> Result<(), StoreError> {
        self.write(|db, responses| {
            for write in writes {
                match write {
                    Write::Session(sighting, schedule) => rows::put(db, sighting, *schedule)?,
                    Write::Schedule(id, schedule) => rows::reschedule(db, *id, *schedule)?,
                    Write::Record { session, index, key, record } => {
                        let response = responses.keep(db, *key, record)?;
                        rows::append(db, *session, *index, record, response)?;
                    }
                    Write::Forget(id) => rows::forget(db, *id)?,
                    Write::Cursor(block) => {
                        db.prepare_cached("UPDATE progress SET final_block = ?")?
                            .execute([block])?;
                    }
                    Write::Expire => responses.expire(db)?,
                }
            }
            Ok(())
        })
    }

    fn load(&self, session: SessionId) -> Result<Option<Stored>, StoreError> {
        self.read(|db| rows::load(db, session))
    }

    fn response(&self, key: u64) -> Result<Option<Bytes>, StoreError> {
        let oldest = aioum_chain::now().saturating_sub(self.response_ttl);
        self.read(|db| {
            let query = "SELECT body FROM responses WHERE key = ? AND stored_at >= ?";
            let body = |row: &rusqlite::Row<'_>| row.get::<_, Vec<u8>>(0).map(Bytes::from);
            db.prepare_cached(query)?.query_row([key, oldest], body).optional()
        })
    }

    fn select(&self, selection: &Selection) -> Result<Vec<SessionId>, StoreError> {
        self.read(|db| rows::select(db, selection))
    }

    fn resume(&self) -> Result<Resume, StoreError> {
        let query =
            "SELECT final_block, (SELECT coalesce(max(key), 0) FROM responses) FROM progress";
        self.read(|db| {
            db.query_row(query, [], |row| {
                Ok(Resume { cursor: row.get(0)?, last_response_key: row.get(1)? })
            })
        })
    }

    fn rotate_keys(
        &self,
        current: Option<&LocalSigner>,
        now: Timestamp,
    ) -> Result<Vec<LocalSigner>, StoreError> {
        self.write(|db, _| {
            db.execute("UPDATE node_keys SET retired_at = ? WHERE retired_at IS NULL", [now])?;
            if let Some(key) = current {
                db.execute("REPLACE INTO node_keys VALUES (?, NULL)", [key.expose_secret()])?;
            }
            db.execute(
                "DELETE FROM node_keys WHERE retired_at + ?1 < ?2
                AND retired_at + ?1 < (SELECT coalesce(min(first_seen), ?2) FROM sessions)",
                params![KEY_OVERLAP, now],
            )?;
            let mut retired =
                db.prepare("SELECT secret FROM node_keys WHERE retired_at NOTNULL")?;
            let key = |secret: [u8; 32]| LocalSigner::from_slice(&secret).map_err(rows::damaged);
            retired.query_map([], |row| key(row.get(0)?))?.collect()
        })
    }

    fn close(&self) {
        drop(lock(&self.reader).take());
        drop(lock(&self.writer).take());
    }
}
