//! Bringing an older store up to date.

use std::{
    env, fs,
    process::{Command, Stdio},
};

use aioum_devnet::{on_both_stores, testing::until};
use aioum_io::unblock;
use aioum_sql::{Connection, Database, Error, Format, Location, Result, Step, params};
use futures_util::future::try_join_all;

use crate::{CREATE, NOTES, add, ids, open};

on_both_stores! {
    an_older_store_takes_only_the_steps_that_it_lacks,
    many_may_migrate_it_at_once,
    a_step_that_fails_undoes_those_before_it,
    a_later_or_an_unreleased_format_is_refused_and_kept,
    a_migration_that_is_killed_loses_nothing,
}

/// Neither of these can be taken twice unnoticed.
const TAG: Step = Step::new("ALTER TABLE notes ADD tag TEXT; UPDATE notes SET tag = 'old'");
const SHIFT: Step = Step::new("UPDATE notes SET id = id + 1000000");
pub const TAGGED: Format = Format { steps: &[CREATE, TAG], ..NOTES };
const SHIFTED: Format = Format { steps: &[CREATE, TAG, SHIFT], ..NOTES };

/// On SQLite it writes more than the cache holds and never ends. On PostgreSQL it waits for the test.
const STALL: Step = Step {
    sqlite: "UPDATE notes SET data = zeroblob(3000000);
        WITH RECURSIVE endless (n) AS (SELECT 1 UNION ALL SELECT n FROM endless)
        SELECT count(*) FROM endless",
    postgres: "SELECT pg_advisory_xact_lock(7)",
};
const STORE_TO_STALL: &str = "STORE_TO_STALL";

async fn open_as(url: &str, format: Format) -> Result<Database> {
    Database::open(&url.parse()?, format).await
}

async fn write_format_1(url: &str) {
    let notes = open(url).await.unwrap();
    for id in [1, 2] {
        add(&notes, id).await.unwrap();
    }
    notes.close().await;
}

async fn assert_is_format_1(url: &str) {
    let notes = open(url).await.unwrap();
    assert_eq!(ids(&notes).await, [1, 2]);
    notes.read(|tx| tx.query("SELECT tag FROM notes", &[], |_| Ok(()))).await.unwrap_err();
    notes.close().await;
}

async fn assert_migrates(url: &str) {
    let notes = open_as(url, SHIFTED).await.unwrap();
    let query = "SELECT id FROM notes WHERE tag = $1 AND data IS NULL ORDER BY id";
    let found = notes.read(move |tx| tx.query(query, params!["old"], |row| row.get::<u64>(0)));
    assert_eq!(found.await.unwrap(), [1_000_001, 1_000_002]);
}

async fn an_older_store_takes_only_the_steps_that_it_lacks(url: &str) {
    write_format_1(url).await;
    open_as(url, TAGGED).await.unwrap();
    assert_migrates(url).await;
    assert_migrates(url).await;
}

async fn many_may_migrate_it_at_once(url: &str) {
    write_format_1(url).await;
    try_join_all((0..6).map(|_| open_as(url, SHIFTED))).await.unwrap();
    assert_migrates(url).await;
}

async fn a_step_that_fails_undoes_those_before_it(url: &str) {
    const BROKEN: Format =
        Format { steps: &[CREATE, TAG, SHIFT, Step::new("UPDATE notes SET id = 0")], ..NOTES };
    write_format_1(url).await;
    open_as(url, BROKEN).await.unwrap_err();
    assert_is_format_1(url).await;
    assert_migrates(url).await;
}

async fn a_later_or_an_unreleased_format_is_refused_and_kept(url: &str) {
    write_format_1(url).await;
    let too_old = open_as(url, Format { first_version: 2, ..NOTES }).await;
    assert!(matches!(too_old, Err(Error::Version { found: 1, supported: 2, .. })));
    assert_migrates(url).await;
    let too_new = open_as(url, TAGGED).await;
    assert!(matches!(too_new, Err(Error::Version { found: 3, supported: 2, .. })));
    assert_migrates(url).await;
}

async fn a_migration_that_is_killed_loses_nothing(url: &str) {
    write_format_1(url).await;
    let location: Location = url.parse().unwrap();
    let lock_holder = match location.clone() {
        Location::Sqlite(_) => None,
        server => Some(unblock(move || hold_lock(&server)).await),
    };
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--ignored", "migrations::stall"]).env(STORE_TO_STALL, url).stdout(Stdio::null());
    let mut child = child.spawn().unwrap();

    until("the migration is under way", async || {
        let location = location.clone();
        unblock(move || is_stalled(&location)).await
    })
    .await;
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None, "it ended by the signal");
    drop(lock_holder);

    assert_is_format_1(url).await;
    assert_migrates(url).await;
}

fn hold_lock(server: &Location) -> Connection {
    let connection = Connection::unchecked(server).unwrap();
    connection.script("SELECT pg_advisory_lock(7)").unwrap();
    connection
}

/// Whether the other steps are taken and not committed.
fn is_stalled(location: &Location) -> bool {
    if let Location::Sqlite(path) = location {
        let log = fs::metadata(path.with_extension("sqlite-wal"));
        return log.is_ok_and(|log| log.len() > 1 << 20);
    }
    let waiting = "SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted";
    let mut connection = Connection::unchecked(location).unwrap();
    connection.write(|tx| tx.query_one(waiting, &[], |_| Ok(()))).unwrap().is_some()
}

#[tokio::test]
#[ignore = "the process that another test starts and kills"]
async fn stall() {
    if let Ok(url) = env::var(STORE_TO_STALL) {
        open_as(&url, Format { steps: &[CREATE, TAG, SHIFT, STALL], ..NOTES }).await.unwrap();
    }
}

#[tokio::test]
async fn rebuilding_a_table_on_sqlite_keeps_the_rows_that_refer_to_it() {
    const LINKS: Step = Step::new(
        "CREATE TABLE links (note REFERENCES notes ON DELETE CASCADE);
        INSERT INTO notes (id) VALUES (1); INSERT INTO links VALUES (1)",
    );
    const REBUILD: Step = Step::new(
        "CREATE TABLE new (id BIGINT PRIMARY KEY); INSERT INTO new SELECT id FROM notes;
        DROP TABLE notes; ALTER TABLE new RENAME TO notes",
    );
    let folder = tempfile::tempdir().unwrap();
    let file = Location::Sqlite(folder.path().join("notes.sqlite"));
    Database::open(&file, Format { steps: &[CREATE, LINKS], ..NOTES }).await.unwrap();
    let notes = Database::open(&file, Format { steps: &[CREATE, LINKS, REBUILD], ..NOTES }).await;
    let notes = notes.unwrap();
    let links = notes.read(|tx| tx.query("SELECT note FROM links", &[], |row| row.get::<u64>(0)));
    assert_eq!(links.await.unwrap(), [1]);
}
