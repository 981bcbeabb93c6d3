use aioum_devnet::on_both_stores;
use aioum_sql::{Error, Value, params};
use futures_util::future::try_join_all;

use crate::{add, ids, open};

on_both_stores! {
    values_come_back_as_they_went_in,
    batches_of_any_size_are_whole,
    a_failed_or_panicking_job_leaves_nothing,
    a_read_sees_one_state_and_cannot_write,
    many_may_create_it_at_once,
}

async fn values_come_back_as_they_went_in(url: &str) {
    const TEXT: &str = "'); DROP TABLE notes; -- $1 $rows ? 世界";
    let notes = open(url).await.unwrap();
    let row = notes.write(|tx| {
        let insert = "INSERT INTO notes (data, id, body) VALUES ($3, $1, $2)";
        tx.execute(insert, params![i64::MAX, TEXT, &[0u8, 255][..]])?;
        tx.execute(insert, params![-1i64, None::<&str>, None::<&[u8]>])?;
        tx.query("SELECT id, body, data FROM notes ORDER BY id", &[], |row| {
            let data = row.get::<Option<&[u8]>>(2)?.map(Vec::from);
            Ok((row.get::<i64>(0)?, row.get::<Option<String>>(1)?, data))
        })
    });
    let expected = [(-1, None, None), (i64::MAX, Some(TEXT.into()), Some(vec![0, 255]))];
    assert_eq!(row.await.unwrap(), expected);

    assert_eq!(add(&notes, u64::MAX).await, Err(Error::TooLarge(u64::MAX)));
    let unsigned = notes.read(|tx| tx.query("SELECT id FROM notes", &[], |row| row.get::<u64>(0)));
    assert!(matches!(unsigned.await, Err(Error::Damaged(_) | Error::DamagedFile { .. })));
}

async fn batches_of_any_size_are_whole(url: &str) {
    let notes = open(url).await.unwrap();
    let job = notes.write(|tx| {
        for count in [0u64, 1, 3, 256, 257, 1000] {
            let rows: Vec<_> = (0..count).map(|id| [id.into(), Value::from("note")]).collect();
            assert_eq!(
                tx.execute_rows("INSERT INTO notes (id, body) VALUES $rows", &[], &rows)?,
                count
            );

            let wanted: Vec<_> = (0..count + 5).map(|id| [id.into()]).collect();
            let select = "SELECT id FROM notes WHERE id IN ($rows) AND body = $1 ORDER BY id";
            let found = tx.query_rows(select, params!["note"], &wanted, |row| row.get::<u64>(0))?;
            assert_eq!(found, Vec::from_iter(0..count));
            tx.execute("DELETE FROM notes", &[])?;
        }
        Ok(())
    });
    job.await.unwrap();
}

async fn a_failed_or_panicking_job_leaves_nothing(url: &str) {
    const INSERT: &str = "INSERT INTO notes (id) VALUES (1)";
    let notes = open(url).await.unwrap();
    notes
        .write(|tx| tx.execute(INSERT, &[]).and_then(|_| tx.execute(INSERT, &[])))
        .await
        .unwrap_err();

    let doomed = notes.clone();
    let job = tokio::spawn(async move {
        doomed.write::<()>(|tx| tx.execute(INSERT, &[]).map(|_| panic!("on purpose"))).await
    });
    assert!(job.await.unwrap_err().is_panic());

    add(&notes, 2).await.unwrap();
    assert_eq!(ids(&notes).await, [2]);
}

async fn a_read_sees_one_state_and_cannot_write(url: &str) {
    let notes = open(url).await.unwrap();
    let writer = notes.clone();
    let counts = notes.read(move |tx| {
        let count = || tx.query("SELECT count(*) FROM notes", &[], |row| row.get::<u64>(0));
        let before = count()?;
        tokio::runtime::Handle::current().block_on(add(&writer, 1))?;
        Ok([before, count()?].concat())
    });
    assert_eq!(counts.await.unwrap(), [0, 0]);

    notes.read(|tx| tx.execute("DELETE FROM notes", &[])).await.unwrap_err();
    assert_eq!(ids(&notes).await, [1]);
}

async fn many_may_create_it_at_once(url: &str) {
    try_join_all((0..6).map(async |id| add(&open(url).await?, id).await)).await.unwrap();
    assert_eq!(ids(&open(url).await.unwrap()).await, [0, 1, 2, 3, 4, 5]);
}
