//! Statements, alone and in batches.

use std::fmt::Write;

use crate::{Dialect, Error, Result, Row, Value, connection::Driver};

/// The most rows in one statement of a batch.
const LARGEST_CHUNK: usize = 256;

/// An open transaction. Its methods block.
///
/// Return every error from the job: PostgreSQL refuses whatever follows one.
#[derive(Debug)]
pub struct Transaction<'a> {
    pub(crate) driver: &'a Driver,
}

impl Transaction<'_> {
    /// For the rare statement that cannot be written once.
    pub fn dialect(&self) -> Dialect {
        self.driver.dialect()
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        check(params)?;
        match self.driver {
            Driver::Sqlite(connection) => connection.execute(sql, params),
            #[cfg(feature = "postgres")]
            Driver::Postgres(connection) => connection.execute(sql, params),
        }
    }

    /// Runs a statement, and reads each row that it gives.
    pub fn query<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        check(params)?;
        match self.driver {
            Driver::Sqlite(connection) => connection.query(sql, params, &mut read),
            #[cfg(feature = "postgres")]
            Driver::Postgres(connection) => connection.query(sql, params, &mut read),
        }
    }

    /// The same for a statement that gives one row at most.
    pub fn query_one<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.query(sql, params, read)?.pop())
    }

    /// [`execute`](Self::execute) for many rows in few statements.
    ///
    /// `$rows` stands for the rows, as in `INSERT INTO t VALUES $rows` or `WHERE id IN ($rows)`.
    /// `params` are the numbered ones. With no rows, nothing is run.
    pub fn execute_rows<const N: usize>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        rows: &[[Value<'_>; N]],
    ) -> Result<u64> {
        chunks(sql, params, rows).map(|(sql, params)| self.execute(&sql, &params)).sum()
    }

    /// [`query`](Self::query) for many rows, written as for [`execute_rows`](Self::execute_rows).
    /// An `ORDER BY` or a `LIMIT` holds within each statement only.
    pub fn query_rows<T, const N: usize>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        rows: &[[Value<'_>; N]],
        mut read: impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for (sql, params) in chunks(sql, params, rows) {
            all.extend(self.query(&sql, &params, &mut read)?);
        }
        Ok(all)
    }
}

fn check(params: &[Value<'_>]) -> Result<()> {
    params.iter().try_for_each(|value| match value {
        Value::TooLarge(number) => Err(Error::TooLarge(*number)),
        _ => Ok(()),
    })
}

/// Chunks have a power of two of rows, so that a few prepared statements serve every batch.
fn chunks<'a, const N: usize>(
    sql: &'a str,
    params: &'a [Value<'a>],
    mut rows: &'a [[Value<'a>; N]],
) -> impl Iterator<Item = (String, Vec<Value<'a>>)> {
    std::iter::from_fn(move || {
        let chunk = rows.split_off(..1 << rows.len().min(LARGEST_CHUNK).checked_ilog2()?)?;
        let mut tuples = String::new();
        for place in 0..chunk.len() * N {
            let before = if place % N > 0 {
                ","
            } else if place > 0 {
                "),("
            } else {
                "("
            };
            _ = write!(tuples, "{before}${}", params.len() + place + 1);
        }
        tuples.push(')');
        Some((sql.replace("$rows", &tuples), [params, chunk.as_flattened()].concat()))
    })
}
