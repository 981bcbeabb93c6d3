//! Crashes, and ledgers that cannot be trusted.

use std::{fs, path::PathBuf};

use aioum_chain::{rusqlite::Connection, store::StoreError};
use aioum_core::{Answer, Outcome, wire::Reason};
use aioum_devnet::testing::{USDC, until};
use aioum_node::Error;
use reqwest::Method;

use crate::{
    buyer::{Bound, Plain, get, post, request, settle, tool_call},
    scene::{Scene, act, metric, scene},
};

pub fn ledger_path(scene: &Scene) -> PathBuf {
    let mut files = fs::read_dir(scene.state_dir()).unwrap().map(|file| file.unwrap().path());
    files.find(|path| path.extension().unwrap() == "lock").unwrap().with_extension("sqlite")
}

#[tokio::test]
async fn a_crash_keeps_what_was_answered_and_bills_nothing_else() {
    let scene = scene!();
    let (net, node) = (&scene.net, scene.start().await);
    let bound = Bound::open(net, &node, 10).await;
    let (_, first) = bound.call(&node, "act", &act("ok")).await;
    let (cut, body) = bound.prepare("act", &act("wait"));
    let running = tokio::spawn(request(&node, Method::POST, "/mcp").json(&body).send());
    until("the tool runs", async || scene.runs() == 2).await;
    node.kill().await;
    running.await.unwrap().unwrap_err();

    let node = scene.start().await;
    let (answer, stored) = bound.cancel(&node, first.receipt().receipt.call).await;
    assert_eq!((answer, stored.json()), (Answer::Delivered, first.json()["result"].take()));
    let retry = post(&node, "/mcp", &body).await;
    assert_eq!(
        bound.receive(aioum_core::Operation::Call, cut, &retry),
        Answer::Unbilled(Outcome::Interrupted)
    );
    assert_eq!(bound.call(&node, "act", &act("ok")).await.1.said(), "run 3");
    bound.assert_settles_at(net, &node, 2).await;
}

#[tokio::test]
async fn sessions_stay_on_disk_until_they_are_used() {
    let scene = scene!();
    let (net, node) = (&scene.net, scene.start().await);
    let public_url: aioum_chain::Url = node.url().parse().unwrap();
    let (plain, _other) = (Plain::open(net, &node, 5).await, Plain::open(net, &node, 5).await);
    plain.spend(&node, 1).await;
    node.kill().await;
    net.mine(20).await.unwrap();
    let start =
        async || scene.builder().await.public_url(public_url.clone()).start().await.unwrap();
    start().await.kill().await;

    let node = start().await;
    assert_eq!(metric(&node, "loaded_sessions").await, 0);
    assert_eq!(plain.act(&node, 2, "ok").await.status, 200);
    assert_eq!(metric(&node, "loaded_sessions").await, 1);
}

#[tokio::test]
async fn a_write_that_fails_stops_the_node_and_loses_nothing() {
    let scene = scene!();
    let (net, node) = (&scene.net, scene.start().await);
    let plain = Plain::open(net, &node, 10).await;
    plain.spend(&node, 2).await;
    let ledger = Connection::open(ledger_path(&scene)).unwrap();
    let refuse =
        "CREATE TRIGGER broken BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'no'); END";
    ledger.execute_batch(refuse).unwrap();

    plain.act(&node, 3, "ok").await.assert_refused(500, Reason::Internal);
    assert!(matches!(node.failed().await, Error::Store(_)));
    ledger.execute_batch("DROP TRIGGER broken").unwrap();
    plain.act(&node, 3, "ok").await.assert_refused(500, Reason::Internal);
    post(&node, "/mcp", &tool_call(1, "act", &act("ok"), ()))
        .await
        .assert_refused(500, Reason::Internal);
    settle(&node, plain.id).await.assert_refused(500, Reason::Internal);
    assert_eq!((get(&node, "/health").await.status, scene.runs()), (503, 2));
    assert!(matches!(node.shutdown().await, Err(Error::Store(_))));

    let node = scene.start().await;
    assert_eq!(plain.act(&node, 3, "ok").await.said(), "run 3");
    assert_eq!(settle(&node, plain.id).await.json()["cumulativeAmount"], "3000000");
}

#[tokio::test]
async fn a_ledger_that_is_busy_damaged_or_newer_is_left_alone() {
    let scene = scene!();
    let node = scene.start().await;
    Plain::open(&scene.net, &node, 5).await.spend(&node, 1).await;
    assert!(matches!(scene.builder().await.start().await, Err(Error::AlreadyRunning(_))));
    node.shutdown().await.unwrap();
    let path = ledger_path(&scene);
    let good = fs::read(&path).unwrap();
    let refusal = async |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let Err(Error::Store(error)) = scene.builder().await.start().await else {
            panic!("it started")
        };
        assert!(fs::read(&path).unwrap() == bytes);
        error
    };
    let (mut scrambled, mut newer) = (good.clone(), good.clone());
    scrambled[4096..8192].fill(0x55);
    // The last byte of SQLite's `user_version`.
    newer[63] += 1;
    for damaged in [&scrambled, &good[..good.len() / 2], &[]] {
        assert!(matches!(refusal(damaged).await, StoreError::Damaged { .. }));
    }
    assert!(matches!(refusal(&newer).await, StoreError::Version { .. }));
}

#[tokio::test]
async fn a_ledger_from_an_old_backup_closes_its_sessions() {
    let scene = scene!();
    let (net, node) = (&scene.net, scene.start().await);
    let plain = Plain::open(net, &node, 10).await;
    plain.spend(&node, 1).await;
    node.shutdown().await.unwrap();
    let backup = fs::read(ledger_path(&scene)).unwrap();
    let node = scene.start().await;
    assert_eq!(plain.act(&node, 2, "ok").await.status, 200);
    node.shutdown().await.unwrap();

    fs::write(ledger_path(&scene), backup).unwrap();
    let node = scene.start().await;
    plain.act(&node, 2, "a used voucher").await.assert_refused(402, Reason::Closed);
    assert_eq!(scene.settled(plain.id).await, 2 * USDC);
}
