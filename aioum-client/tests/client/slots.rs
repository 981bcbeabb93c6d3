//! An agent waits for a full node.

use std::{sync::Arc, time::Duration};

use aioum_chain::keys;
use aioum_client::Error;
use aioum_core::Redemption;
use aioum_devnet::testing::{Fault, USDC, until};

use crate::{
    liar::{self, Liar},
    scene::{SHORT, within},
};

/// The node is one that frees no slot by itself.
#[tokio::test]
async fn a_call_waits_for_a_slot_within_its_timeout_and_signs_nothing_until_then() {
    let scene = scene!();
    let liar = Liar::start(&scene.net).await;
    let service = liar.script.lock().unwrap().offer.service_id;
    let held = scene.net.fill_slots(service, scene.usdc(), 0).await;
    let agent = scene.agent("10 USDC").await;
    let call = async |timeout| liar.call(&agent, &within(timeout)).await;
    assert_error!(call(SHORT).await, Error::NotServed { reason } if reason.contains("all the 120"));
    assert!(scene.relay.requests("/open").is_empty());

    let evict = async {
        let knocks = || liar.script.lock().unwrap().hellos;
        let before = knocks();
        until("the call waits", async || knocks() > before + 2).await;
        let idle = Redemption { session_id: held[0], amount: 0, voucher: None, close: true };
        scene.net.send(liar::ACCOUNT, scene.net.chain().redeem_call(&[idle])).await;
    };
    tokio::join!(call(Duration::from_secs(60)), evict).0.unwrap();
}

#[tokio::test]
async fn an_open_that_loses_the_race_for_a_slot_is_tried_again_on_the_same_terms() {
    let scene = scene!();
    let full = r#"{"error": "the node is full", "revert": "NodeAtCapacity"}"#;
    scene.relay.fail("/open", 3, Fault::Reply(400, full.into()));
    let without_gas = keys::generate();
    scene.net.fund(scene.usdc(), without_gas.address(), 10 * USDC).await;
    let signer = Arc::new(without_gas);
    let agent = scene.agent_with("1 USDC", |options| options.signer = Some(signer)).await;
    scene.echo(&agent).await.unwrap();
    assert_eq!(scene.relay.requests("/open").len(), 4);
    assert_eq!(scene.sessions().await.len(), 1);
}
