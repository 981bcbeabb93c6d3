//! The explorer page in Chromium, over three weeks of real history.

use std::{path::Path, process::Stdio};

use aioum_chain::Call;
use aioum_core::{ETH, U256, Units};
use aioum_devnet::testing::{Fault, USDC, skip, until};
use serde_json::json;
use tokio::process::Command;

use crate::{
    scene::{DAY, ZAI, answerDisputeCall, delegateCall, scene},
    shop::tool,
};

/// It must reach the screen letter for letter.
const MARKUP: &str =
    "<img src=x onerror=\"window.hacked=1\"><script>window.hacked=1</script>'$(id)";

#[tokio::test]
#[ignore = "it needs the packages of tests/package.json; run `make explorer-test`"]
async fn the_page_works_in_chromium() {
    if Command::new("chromium").arg("--version").stdout(Stdio::null()).status().await.is_err() {
        return skip("Chromium is not installed; on Debian, install chromium").unwrap_or(());
    }
    let scene = scene!();
    let deployed = scene.deployments();
    let text = json!([
        tool("wordcount", "Counts the words, sentences and paragraphs in a text."),
        tool("translate", "Translates text between 40 languages, and keeps its Markdown."),
        tool("summarize", "Shortens an article or a transcript to its main points."),
    ]);
    let main = scene.seller(1, "mcp:text", text).await;
    let maps = json!([
        tool("geocode", "Finds the coordinates of a street address or a landmark."),
        tool("weather_forecast", "Gives the hourly forecast for any place, up to ten days ahead."),
    ]);
    let rival = scene.seller(4, "mcp:maps", maps).await;
    let hostile = scene
        .seller(6, "<b>odd</b>", json!([tool(MARKUP, &format!("{MARKUP} {}", "w".repeat(500)))]))
        .await;
    let dead =
        scene.seller(7, "mcp:images", json!([tool("resize_image", "Scales a picture.")])).await;
    scene.set_price(&main, deployed.usdc, USDC / 50).await;
    scene.set_price(&main, ETH, 10u128.pow(13)).await;
    scene.set_price(&rival, deployed.usdc, USDC / 200).await;
    scene.stake(5, 30_000).await;
    scene.send(8, Call::approve(deployed.aioum_token, deployed.staking_manager, Units::MAX)).await;

    let mut random = fastrand::Rng::with_seed(1);
    for day in 0..19 {
        let session = scene.deposit(&main, 50 * USDC).await;
        scene.redeem(&main, session, random.u128(2..12) * USDC + day * USDC, true).await;
        scene.rate(session, if day == 7 { 55 } else { random.u8(82..=100) }).await;
        if day % 6 == 3 {
            let delegate =
                delegateCall { operator: main.address, amount: U256::from(day * 900 * ZAI) };
            scene.call(8, deployed.staking_manager, delegate).await;
        }
        scene.advance_time(DAY).await.unwrap();
    }
    let disputed = scene.deposit(&rival, 20 * USDC).await;
    let dispute = scene.dispute(disputed).await;
    let answer =
        answerDisputeCall { disputeId: dispute, answerURI: "javascript:window.hacked=1".into() };
    scene.call(4, deployed.dispute_manager, answer).await;
    scene.judge(5, dispute, true).await;
    let demo = scene.deposit(&main, 10 * USDC).await;
    scene.redeem(&main, demo, USDC, false).await;
    scene.redeem(&main, demo, 3 * USDC, true).await;
    scene.rate(demo, 100).await;
    scene.deposit(&main, 5 * USDC).await;

    let index = scene.index(scene.home().join("index.sqlite").to_str().unwrap()).await;
    until("all is read", async || index.get("/status").await["listings"] == 7).await;
    dead.proxy.set_rule(|_| Fault::Reply(503, String::new()));
    index.complains(&dead, "HTTP 503").await;

    let facts = json!({
        "url": index.index.url(), "markup": MARKUP, "session": demo,
        "main": main.address, "hostile": hostile.address, "dead": dead.address,
    });
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/explorer.mjs");
    assert!(
        Command::new("node").arg(script).arg(facts.to_string()).status().await.unwrap().success()
    );
}
