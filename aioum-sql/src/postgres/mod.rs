//! The PostgreSQL side.

mod server;
mod types;

use std::{cell::RefCell, collections::HashMap, error, iter, pin::pin, time::Duration};

use futures_util::{
    TryStreamExt,
    future::{Either, select},
};
use tokio::{runtime::Handle, time::sleep};
use tokio_postgres::{Client, Statement, error::SqlState};
use tokio_util::task::AbortOnDropHandle;

pub use self::server::Server;
use crate::{Error, Format, Result, Row, Value};

type Answer<T> = std::result::Result<T, tokio_postgres::Error>;

/// How long any one answer is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a server says while it stops or starts, or has no room.
const PASSING: [SqlState; 4] = [
    SqlState::ADMIN_SHUTDOWN,
    SqlState::CRASH_SHUTDOWN,
    SqlState::CANNOT_CONNECT_NOW,
    SqlState::TOO_MANY_CONNECTIONS,
];

/// A commit must be on disk when it returns, and a client that hangs must not keep its locks.
const SETTINGS: &str = "SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '60s'";

#[derive(Debug)]
pub(crate) struct Connection {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
}

impl Connection {
    pub fn connect(server: &Server) -> Result<Self> {
        let config = server.config().clone();
        let tls = server.tls()?;
        let connecting =
            AbortOnDropHandle::new(tokio::spawn(async move { config.connect(tls).await }));
        let connected = wait(async { Ok(connecting.await) })?.map_err(|_| stopping())?;
        let (client, driver) = explain(connected)?;
        // It ends when the client is dropped. Its failure reaches the client's next request.
        tokio::spawn(driver);
        let connection = Self { client, statements: RefCell::default() };
        connection.script(SETTINGS).map(|()| connection)
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        wait(self.client.batch_execute(sql))
    }

    pub fn execute(&self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        let statement = self.prepared(sql)?;
        wait(self.client.execute_raw(&statement, params))
    }

    pub fn query<T>(
        &self,
        sql: &str,
        params: &[Value<'_>],
        read: &mut impl FnMut(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let statement = self.prepared(sql)?;
        let rows: Vec<_> = wait(async {
            pin!(self.client.query_raw(&statement, params).await?).try_collect().await
        })?;
        rows.iter().map(|row| read(Row::Postgres(row))).collect()
    }

    fn prepared(&self, sql: &str) -> Result<Statement> {
        let mut statements = self.statements.borrow_mut();
        if !statements.contains_key(sql) {
            statements.insert(sql.to_owned(), wait(self.client.prepare(sql))?);
        }
        Ok(statements[sql].clone())
    }

    /// Creates the store's schema or migrates it, in one transaction and while no other process does.
    pub fn enter_schema(&self, format: &Format) -> Result<()> {
        let schema = format!("aioum_{}", format.name.replace(' ', "_"));
        self.script(&format!(
            "SET search_path = {schema}; BEGIN ISOLATION LEVEL READ COMMITTED;
            SELECT pg_advisory_xact_lock({})",
            format.number()
        ))?;
        let listing = "SELECT relname::text FROM pg_namespace
            LEFT JOIN pg_class ON relnamespace = pg_namespace.oid WHERE nspname = $1::text";
        let tables =
            self.query(listing, &[(&schema).into()], &mut |row| row.get::<Option<String>>(0))?;
        if tables.is_empty() {
            self.script(&format!("CREATE SCHEMA {schema}"))?;
        }
        let store = format!("the schema {schema}");
        // An empty schema is taken over: a role that may create none is given one.
        let steps = if tables.iter().all(Option::is_none) {
            self.script(
                "CREATE TABLE store_format (version BIGINT NOT NULL);
                INSERT INTO store_format VALUES (0)",
            )?;
            format.steps
        } else if tables.iter().flatten().any(|table| table == "store_format") {
            let versions = "SELECT version FROM store_format";
            let [found] = self.query(versions, &[], &mut |row| row.get(0))?[..] else {
                return Err(Error::Damaged(format!("{store} does not state one format")));
            };
            format.steps_after(found, &store)?
        } else {
            return Err(Error::Foreign { store, name: format.name });
        };
        if !steps.is_empty() {
            steps.iter().try_for_each(|step| self.script(step.postgres))?;
            self.script(&format!("UPDATE store_format SET version = {}", format.version()))?;
        }
        self.script("COMMIT")
    }
}

/// Blocks this thread while the runtime's own threads do the IO.
///
/// Timers run in tasks, because one that is polled here would panic if the runtime shut down.
fn wait<T>(request: impl Future<Output = Answer<T>>) -> Result<T> {
    let timer = AbortOnDropHandle::new(tokio::spawn(async { sleep(PATIENCE).await }));
    match Handle::current().block_on(select(pin!(request), timer)) {
        Either::Left((answer, _)) => explain(answer),
        Either::Right((Ok(()), _)) => {
            Err(Error::Unreachable(format!("no answer came in {PATIENCE:?}")))
        }
        Either::Right((Err(_), _)) => Err(stopping()),
    }
}

fn stopping() -> Error {
    Error::Unreachable("the program is stopping".into())
}

fn explain<T>(answer: Answer<T>) -> Result<T> {
    answer.map_err(|error| match error.as_db_error() {
        Some(refusal) if PASSING.contains(refusal.code()) => {
            Error::Unreachable(refusal.message().to_owned())
        }
        // Without its detail, which can repeat a row's values.
        Some(refusal) => Error::Refused {
            code: refusal.code().code().to_owned(),
            message: refusal.message().to_owned(),
        },
        None => Error::Unreachable(describe(&error)),
    })
}

fn describe(error: &dyn error::Error) -> String {
    let causes = iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
