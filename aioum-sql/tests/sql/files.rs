//! What is promised of an SQLite file.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Barrier,
    thread,
};

use aioum_sql::{Connection, Error, Format, LocalDatabase, Location, Result, Transaction};
use tempfile::TempDir;

use crate::NOTES;

const ADD: &str = "INSERT INTO notes (data) VALUES (zeroblob(3000))";

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("state/notes.sqlite");
    (folder, path)
}

fn open(path: &Path, format: &Format) -> Result<Connection> {
    Connection::open(&Location::Sqlite(path.to_owned()), format)
}

fn number(tx: &Transaction<'_>, query: &str) -> Result<u64> {
    Ok(tx.query_one(query, &[], |row| row.get(0))?.unwrap())
}

fn count(tx: &Transaction<'_>) -> Result<u64> {
    number(tx, "SELECT count(*) FROM notes")
}

/// The error of opening a file, which must be the same afterwards.
fn refusal(path: &Path, format: &Format) -> Error {
    let before = fs::read(path).unwrap();
    let error = open(path, format).unwrap_err();
    assert!(fs::read(path).unwrap() == before, "{error}: the file was changed");
    error
}

#[test]
fn a_store_is_durable_and_its_owners_alone() {
    let (_folder, path) = place();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let mut db = open(&path, &NOTES).unwrap();
    db.script(ADD).unwrap();
    let settings = "SELECT journal_mode || synchronous || foreign_keys
        FROM pragma_journal_mode, pragma_synchronous, pragma_foreign_keys";
    let settings = db.write(|tx| tx.query(settings, &[], |row| row.get::<String>(0)));
    assert_eq!(settings.unwrap(), ["wal21"]);
    assert_eq!(mode(path.parent().unwrap()), 0o700);
    let files = fs::read_dir(path.parent().unwrap()).unwrap();
    assert_eq!(files.map(|file| mode(&file.unwrap().path())).collect::<Vec<_>>(), [0o600; 3]);

    drop(db);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_eq!(open(&path, &NOTES).unwrap().write(|tx| count(tx)), Ok(1));
    assert_eq!(mode(&path), 0o600);
}

#[test]
fn foreign_newer_and_damaged_files_are_refused_and_kept() {
    let (folder, path) = place();
    let format = Format { first_version: 2, ..NOTES };
    open(&path, &format).unwrap().script(&format!("{ADD};").repeat(20)).unwrap();
    assert!(matches!(refusal(&path, &NOTES), Error::Version { found: 2, supported: 1, .. }));
    assert!(matches!(refusal(&path, &Format { id: *b"ELSE", ..format }), Error::Foreign { .. }));
    let other = folder.path().join("other.sqlite");
    fs::write(&other, "").unwrap();
    let theirs = Connection::unchecked(&Location::Sqlite(other.clone())).unwrap();
    theirs.script("CREATE TABLE theirs (x)").unwrap();
    assert!(matches!(refusal(&other, &format), Error::Foreign { .. }));

    // Damage is found before a migration, too.
    let format = Format { steps: crate::migrations::TAGGED.steps, ..format };
    let whole = fs::read(&path).unwrap();
    let mut scribbled = whole.clone();
    scribbled[5 * 4096..6 * 4096].fill(0xab);
    let text = "not a database\n".repeat(100).into_bytes();
    for bytes in [&scribbled, &text, &whole[..whole.len() / 2], &whole[..1], &[]] {
        fs::write(&path, bytes).unwrap();
        let error = refusal(&path, &format);
        assert!(matches!(error, Error::DamagedFile { .. }), "{error}");
    }

    fs::remove_file(&path).unwrap();
    fs::write(path.with_extension("sqlite-wal"), "the last commits").unwrap();
    assert!(matches!(open(&path, &format), Err(Error::DamagedFile { .. })));
    assert!(!path.exists());
    assert!(matches!(open(folder.path(), &format), Err(Error::File { .. })));
}

#[test]
fn many_create_one_store_at_once() {
    for _ in 0..10 {
        let (_folder, path) = place();
        let start = Barrier::new(8);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    start.wait();
                    open(&path, &NOTES).unwrap().script(ADD).unwrap();
                });
            }
        });
        assert_eq!(open(&path, &NOTES).unwrap().write(|tx| count(tx)), Ok(8));
    }
}

#[tokio::test]
async fn a_full_disk_undoes_the_write_and_keeps_the_rest() {
    let (_folder, path) = place();
    let store = LocalDatabase::open(&path, NOTES).await.unwrap();
    store.write(|tx| tx.execute(ADD, &[])).await.unwrap();
    let error = store.write(|tx| {
        // SQLite reports this limit with the code of a full disk.
        number(tx, "PRAGMA max_page_count = 8")?;
        (0..20).try_for_each(|_| tx.execute(ADD, &[]).map(drop))
    });
    assert_eq!(error.await, Err(Error::DiskFull { path }));
    assert_eq!(store.read(count).await, Ok(1));
}

#[tokio::test]
async fn a_job_that_panics_is_undone_and_holds_no_lock() {
    let (_folder, path) = place();
    let store = LocalDatabase::open(&path, NOTES).await.unwrap();
    let doomed = store.clone();
    let job = tokio::spawn(async move {
        doomed.write_unsynced::<()>(|tx| tx.execute(ADD, &[]).map(|_| panic!("on purpose"))).await
    });
    assert!(job.await.unwrap_err().is_panic());
    open(&path, &NOTES).unwrap().script(ADD).unwrap();
    assert_eq!(store.read(count).await, Ok(1));
}

#[tokio::test]
async fn an_unsynced_write_waits_its_turn_and_leaves_other_writes_synced() {
    let (_folder, path) = place();
    let store = LocalDatabase::open(&path, NOTES).await.unwrap();
    let level = "SELECT synchronous FROM pragma_synchronous";
    assert_eq!(store.write_unsynced(|tx| number(tx, level)).await, Ok(1));
    assert_eq!(store.write(|tx| number(tx, level)).await, Ok(2));

    let other = open(&path, &NOTES).unwrap();
    other.script(&format!("BEGIN IMMEDIATE; {ADD}")).unwrap();
    let commit = async { other.script("COMMIT").unwrap() };
    let (seen, ()) = tokio::join!(biased; store.write_unsynced(count), commit);
    assert_eq!(seen, Ok(1));
}

#[tokio::test]
async fn threads_that_meet_in_one_file_each_make_their_own_unsynced_writes() {
    let (_folder, path) = place();
    let runtime = tokio::runtime::Handle::current();
    let stores = [LocalDatabase::open(&path, NOTES).await, LocalDatabase::open(&path, NOTES).await];
    thread::scope(|scope| {
        for store in stores.iter().map(|store| store.as_ref().unwrap()) {
            scope.spawn(|| {
                for _ in 0..200 {
                    let job = store
                        .write_unsynced(|tx| tx.execute(ADD, &[]).map(|_| thread::current().id()));
                    assert_eq!(runtime.block_on(job), Ok(thread::current().id()));
                }
            });
        }
    });
}
