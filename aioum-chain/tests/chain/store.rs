use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Barrier,
    thread,
};

use aioum_chain::{
    rusqlite::Connection,
    store::{Format, Store, StoreError, open},
};
use tempfile::TempDir;

const FORMAT: Format = Format {
    name: "test store",
    id: *b"TEST",
    version: 1,
    schema: "CREATE TABLE notes (body BLOB)",
};
const ADD: &str = "INSERT INTO notes VALUES (zeroblob(3000))";

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("state/notes.sqlite");
    (folder, path)
}

fn count(db: &Connection) -> aioum_chain::rusqlite::Result<u64> {
    db.query_row("SELECT count(*) FROM notes", [], |row| row.get(0))
}

/// The error of opening a file, which must be the same afterwards.
fn refusal(path: &Path, format: &Format) -> StoreError {
    let before = fs::read(path).unwrap();
    let error = open(path, format).unwrap_err();
    assert!(fs::read(path).unwrap() == before, "{error}: the file was changed");
    error
}

#[test]
fn a_store_is_durable_and_its_owners_alone() {
    let (_folder, path) = place();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let db = open(&path, &FORMAT).unwrap();
    db.execute(ADD, []).unwrap();
    let settings =
        "SELECT journal_mode || synchronous FROM pragma_journal_mode, pragma_synchronous";
    assert_eq!(db.query_row(settings, [], |row| row.get::<_, String>(0)).unwrap(), "wal2");
    assert_eq!(mode(path.parent().unwrap()), 0o700);
    let files = fs::read_dir(path.parent().unwrap()).unwrap();
    assert_eq!(files.map(|file| mode(&file.unwrap().path())).collect::<Vec<_>>(), [0o600; 3]);

    drop(db);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_eq!(count(&open(&path, &FORMAT).unwrap()), Ok(1));
    assert_eq!(mode(&path), 0o600);
}

#[test]
fn foreign_newer_and_damaged_files_are_refused_and_kept() {
    let (folder, path) = place();
    let db = open(&path, &Format { version: 2, ..FORMAT }).unwrap();
    db.execute_batch(&format!("{ADD};").repeat(20)).unwrap();
    drop(db);
    assert!(matches!(refusal(&path, &FORMAT), StoreError::Version { found: 2, supported: 1, .. }));
    let format = Format { version: 2, ..FORMAT };
    assert!(matches!(
        refusal(&path, &Format { id: *b"ELSE", ..format }),
        StoreError::Foreign { .. }
    ));
    let other = folder.path().join("other.sqlite");
    Connection::open(&other).unwrap().execute_batch("CREATE TABLE theirs (x)").unwrap();
    assert!(matches!(refusal(&other, &format), StoreError::Foreign { .. }));

    let whole = fs::read(&path).unwrap();
    let mut scribbled = whole.clone();
    scribbled[5 * 4096..6 * 4096].fill(0xab);
    let text = "not a database\n".repeat(100).into_bytes();
    for bytes in [&scribbled, &text, &whole[..whole.len() / 2], &whole[..1], &[]] {
        fs::write(&path, bytes).unwrap();
        let error = refusal(&path, &format);
        assert!(matches!(error, StoreError::Damaged { .. }), "{error}");
    }

    fs::remove_file(&path).unwrap();
    fs::write(path.with_extension("sqlite-wal"), "the last commits").unwrap();
    assert!(matches!(open(&path, &format), Err(StoreError::Damaged { .. })));
    assert!(!path.exists());
    assert!(matches!(open(folder.path(), &format), Err(StoreError::Failed { .. })));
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
                    open(&path, &FORMAT).unwrap().execute(ADD, []).unwrap();
                });
            }
        });
        assert_eq!(count(&open(&path, &FORMAT).unwrap()), Ok(8));
    }
}

#[tokio::test]
async fn a_full_disk_undoes_the_write_and_keeps_the_rest() {
    let (_folder, path) = place();
    let store = Store::open(&path, FORMAT).await.unwrap();
    store.write(|db| db.execute(ADD, [])).await.unwrap();
    // SQLite reports this limit with the code of a full disk.
    store.write(|db| db.pragma_update(None, "max_page_count", 8)).await.unwrap();
    let error = store.write(|db| db.execute_batch(&format!("{ADD};").repeat(20))).await;
    assert_eq!(error, Err(StoreError::Full { path }));
    assert_eq!(store.read(|db| count(db)).await, Ok(1));
}

#[tokio::test]
async fn an_unsynced_write_waits_its_turn_and_leaves_other_writes_synced() {
    let (_folder, path) = place();
    let store = Store::open(&path, FORMAT).await.unwrap();
    let level =
        |db: &Connection| db.pragma_query_value(None, "synchronous", |row| row.get::<_, u8>(0));
    assert_eq!(store.write_unsynced(move |db| level(db)).await, Ok(1));
    assert_eq!(store.write(move |db| level(db)).await, Ok(2));

    let other = open(&path, &FORMAT).unwrap();
    other.execute_batch(&format!("BEGIN IMMEDIATE; {ADD}")).unwrap();
    let commit = async { other.execute_batch("COMMIT").unwrap() };
    let (seen, ()) = tokio::join!(biased; store.write_unsynced(|db| count(db)), commit);
    assert_eq!(seen, Ok(1));
}

#[tokio::test]
async fn threads_that_meet_in_one_file_each_make_their_own_unsynced_writes() {
    let (_folder, path) = place();
    let runtime = tokio::runtime::Handle::current();
    let stores = [Store::open(&path, FORMAT).await, Store::open(&path, FORMAT).await];
    thread::scope(|scope| {
        for store in stores.iter().map(|store| store.as_ref().unwrap()) {
            scope.spawn(|| {
                for _ in 0..200 {
                    let job = store
                        .write_unsynced(|db| db.execute(ADD, []).map(|_| thread::current().id()));
                    assert_eq!(runtime.block_on(job), Ok(thread::current().id()));
                }
            });
        }
    });
}
