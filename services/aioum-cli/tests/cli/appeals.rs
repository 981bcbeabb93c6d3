//! Appeals, and the cap on slashes.

use aioum_chain::keys::{CLIENT, OPERATOR};
use aioum_devnet::{testing::USDC, testnet};
use serde_json::json;

use crate::scene::{JURORS, Scene, address};

async fn raise(scene: &Scene) {
    scene.send(&format!("dispute raise {} --statement 'wrong answer'", scene.open().await)).await;
}

#[tokio::test]
async fn an_operator_wins_its_appeal_and_the_jurors_pay() {
    let scene = Scene::with_jury(testnet!()).await;
    scene.enfranchise().await;
    raise(&scene).await;
    scene.judge(1, &["uphold", "uphold"]).await;
    let juror = scene.by(JURORS[0]);
    juror.send("stake unbond all").await;

    assert!(scene.text("dispute show").await.contains("operator may run `aioum dispute appeal 1`"));
    scene.by(CLIENT).refuses("dispute appeal 1", "the party that the verdict went against").await;
    scene.by(OPERATOR).send("dispute appeal 1").await;
    let shown = scene.json("dispute show 1").await;
    assert_eq!([&shown["escalatedBy"], &shown["stakeAtRisk"]], ["operator", "2200 ZAI"]);
    scene.send("gov propose 'CommitRevealArbitrator.rule(1, false)' --description Reject").await;
    scene.pass("1").await;
    assert_eq!(scene.json("dispute show 1").await["status"], "rejected");

    juror.refuses("stake withdraw", "for a case that it judged").await;
    assert_eq!(juror.json("juror show").await[0]["step"], "overturned");
    let slash = format!("dispute slash 1 --juror {}", address(JURORS[0]));
    scene.send(&slash).await;
    scene.refuses(&slash, "has been slashed for it already").await;
    assert_eq!(juror.send("stake withdraw").await["receives"], json!(["9000 ZAI"]));
}

#[tokio::test]
async fn a_client_whose_appeal_gets_no_ruling_loses_two_bonds() {
    let scene = Scene::with_jury(testnet!()).await;
    let before = scene.usdc(OPERATOR).await;
    raise(&scene).await;
    scene.judge(1, &["reject", "reject"]).await;

    let client = scene.by(CLIENT);
    assert_eq!(client.send("dispute appeal 1").await["locks"], json!(["10 USDC"]));
    client.refuses("dispute appeal 1", "is before governance already").await;
    scene.wait("15days").await;
    scene.send("dispute finalize 1").await;
    assert_eq!(scene.usdc(OPERATOR).await, before + 20 * USDC);
}

#[tokio::test]
async fn a_juror_carries_out_a_verdict_that_the_parties_have_left_for_a_day() {
    let scene = Scene::with_jury(testnet!()).await;
    raise(&scene).await;
    scene.judge(1, &["uphold", "uphold"]).await;
    for status in ["open", "upheld"] {
        scene.wait("1day").await;
        scene.by(JURORS[0]).text("juror run --once").await;
        assert_eq!(scene.json("dispute show 1").await["status"], status);
    }
}

#[tokio::test]
async fn slashes_past_the_cap_wait_and_are_cut_together() {
    let scene = Scene::with_jury(testnet!()).await;
    for id in 1..=4 {
        raise(&scene).await;
        scene.judge(id, &["uphold", "uphold"]).await;
    }
    scene.wait("1day").await;
    for id in 1..=4 {
        scene.send(&format!("dispute finalize {id}")).await;
    }
    let shown = scene.json("dispute show 3").await;
    assert_eq!(shown["outcome"]["slashWaiting"], "1620 ZAI");
    assert!(shown["next"].as_str().unwrap().contains("`aioum dispute slash 3` from 20"));
    scene.refuses("dispute slash 3", "waits for the cap until 20").await;

    scene.wait("14days").await;
    scene.send("dispute slash 3").await;
    assert_eq!(scene.json("stake show").await["node"]["totalStake"], "12960 ZAI");
    let next = &scene.json("dispute show 4").await["next"];
    assert_eq!(next, "anyone may run `aioum dispute slash 4`");
    scene.send("dispute slash 4").await;
    assert_eq!(
        scene.json("dispute show 4").await["outcome"],
        json!({"refund": "10 USDC", "slashed": "1620 ZAI", "reward": "194.4 ZAI"})
    );
}

#[tokio::test]
async fn a_delegator_is_told_when_its_stake_would_not_count() {
    let scene = Scene::with_node(testnet!()).await;
    let delegate = format!("stake delegate {} 200000 --dry-run", address(OPERATOR));
    let preview = scene.by(JURORS[0]).text(&delegate).await;
    assert!(preview.contains("only 120000 ZAI counts"), "{preview}");
}
