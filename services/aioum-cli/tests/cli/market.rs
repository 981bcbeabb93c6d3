//! `aioum search` and `aioum index`, with the devnet's real node.

use aioum_devnet::testing::{Postgres, until};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{Aioum, home_with_anvil};

#[tokio::test]
async fn the_demo_node_is_found_as_soon_as_the_devnet_is_up() {
    let Some(home) = home_with_anvil() else { return };
    let aioum = Aioum::at(home.path());
    let devnet = aioum.json("devnet up --free-ports").await;

    let found = aioum.json("search counting words --asset usdc").await;
    let best = &found["listings"][0];
    assert_eq!([&best["tool"], &best["endpoint"]], [&json!("wordcount"), &devnet["nodeUrl"]]);
    assert_eq!(best["inputSchema"]["required"], json!(["text"]));
    let text = aioum.text("search --tool ECHO --asset eth").await;
    assert!(text.starts_with("echo  1 USDT or 0.001 ETH\n"), "{text}");
    assert_eq!(aioum.text("search zebra").await, "No listing matches.\n");
    aioum.run("search --limit 0").await.assert_failed(2, "from 1 to 100");

    let bad_store = aioum.run("index --store postgres://me:secret@localhost:port/db").await;
    bad_store.assert_failed(2, "write postgres://USER:PASSWORD@HOST:PORT/DATABASE");
    assert!(!bad_store.stderr.contains("secret"));

    let postgres = Postgres::start().await;
    for store in [String::new()].into_iter().chain(postgres.as_ref().map(Postgres::url)) {
        let mut command = aioum.command("index --listen 0 --json");
        let mut index = command.env("AIOUM_INDEX_STORE", &store).spawn().unwrap();
        let line = BufReader::new(index.stdout.as_mut().unwrap()).lines().next_line().await;
        let started: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        assert_eq!(started["store"] == "PostgreSQL", !store.is_empty());

        let second = aioum.with(&format!("--index-url {}", started["url"].as_str().unwrap()));
        until("a second indexer finds the same", async || {
            let ran = second.run("search counting words --asset usdc --json").await;
            serde_json::from_str::<Value>(&ran.stdout).unwrap()["listings"] == found["listings"]
        })
        .await;
    }
    aioum.text("devnet down").await;
}
