//! What a crash leaves in the ledger.

use aioum_core::{Answer, Outcome};
use aioum_devnet::testing::until;
use reqwest::Method;

use crate::{
    buyer::{Bound, Plain, post, request},
    scene::{act, metric, scene},
};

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
