//! The SQLite side.

use std::path::{Path, PathBuf};

use aioum_chain::store::{self, StoreError};
use rusqlite::{CachedStatement, OpenFlags, types::ValueRef};

use crate::{Error, Format, Result, Row, Value, connection::Access};

const CACHED_STATEMENTS: usize = 256;
/// Up to 32 MB of pages for each connection, in place of 2.
const CACHE_SIZE: &str = "PRAGMA cache_size = -32000";

#[derive(Debug)]
pub(crate) struct Connection {
    inner: rusqlite::Connection,
    path: PathBuf,
}

impl Connection {
    /// The writer is opened first and checks the file, so readers need not.
    pub fn open(path: &Path, format: &Format, access: Access) -> Result<Self> {
        let Format { name, id, version, sqlite: schema, .. } = *format;
        let inner = match access {
            Access::Write => store::open(path, &store::Format { name, id, version, schema })?,
            Access::Read => {
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
                // The `.` keeps a path that starts with `file:` from being read as a URI.
                rusqlite::Connection::open_with_flags(Path::new(".").join(path), flags)
                    .map_err(|error| StoreError::new(path, error))?
            }
        };
        inner.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        inner.execute_batch(CACHE_SIZE).map_err(|error| StoreError::new(path, error))?;
        Ok(Self { inner, path: path.to_owned() })
    }

    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        let changed = self.bound(sql, params).and_then(|mut statement| statement.raw_execute());
        Ok(changed.map_err(|error| self.failed(error))? as u64)
    }

    pub fn query<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        read: &mut impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.bound(sql, params).map_err(|error| self.failed(error))?;
        let (mut rows, mut all) = (statement.raw_query(), Vec::new());
        while let Some(row) = rows.next().map_err(|error| self.failed(error))? {
            all.push(read(Row::Sqlite(row))?);
        }
        Ok(all)
    }

    fn bound(&self, sql: &str, params: &[Value<'_>]) -> rusqlite::Result<CachedStatement<'_>> {
        // SQLite takes `$2` for a name, and would number it by where it first stands.
        let mut statement = self.inner.prepare_cached(&sql.replace('$', "?"))?;
        let expected = statement.parameter_count();
        if params.len() != expected {
            return Err(rusqlite::Error::InvalidParameterCount(params.len(), expected));
        }
        for (index, value) in params.iter().enumerate() {
            let value = match *value {
                Value::Null | Value::TooLarge(_) => ValueRef::Null,
                Value::Int(number) => ValueRef::Integer(number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                Value::Bytes(bytes) => ValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }

    fn failed(&self, error: rusqlite::Error) -> Error {
        StoreError::new(&self.path, error).into()
    }
}

pub(crate) fn column<'a>(row: &'a rusqlite::Row<'_>, place: usize) -> Option<Value<'a>> {
    match row.get_ref(place).ok()? {
        ValueRef::Null => Some(Value::Null),
        ValueRef::Integer(number) => Some(Value::Int(number)),
        ValueRef::Text(text) => str::from_utf8(text).ok().map(Value::Text),
        ValueRef::Blob(bytes) => Some(Value::Bytes(bytes)),
        ValueRef::Real(_) => None,
    }
}
