//! The SQLite side.

mod file;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{CachedStatement, ErrorCode, OpenFlags, types::ValueRef};

pub(crate) use self::file::open;
use crate::{Error, Result, Row, Value, connection::Access};

/// How long to wait for another process's write.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const CACHED_STATEMENTS: usize = 256;

#[derive(Debug)]
pub(crate) struct Connection {
    inner: rusqlite::Connection,
    path: PathBuf,
}

impl Connection {
    pub fn connect(path: &Path, access: Access) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_NO_MUTEX
            | match access {
                Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
                Access::Write => OpenFlags::SQLITE_OPEN_READ_WRITE,
            };
        // The `.` keeps a path that starts with `file:` from being read as a URI.
        let inner = rusqlite::Connection::open_with_flags(Path::new(".").join(path), flags)
            .and_then(|inner| inner.busy_timeout(BUSY_TIMEOUT).map(|()| inner))
            .map_err(|error| explain(path, error))?;
        inner.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(Self { inner, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_in_transaction(&self) -> bool {
        !self.inner.is_autocommit()
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.inner.execute_batch(sql).map_err(|error| self.failed(error))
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
        let mut rows = statement.raw_query();
        let mut all = Vec::new();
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
        explain(&self.path, error)
    }
}

fn explain(path: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Error::DiskFull { path: path.to_owned() },
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Error::damaged_file(path, error)
        }
        _ => Error::File { path: path.to_owned(), reason: error.to_string() },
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
