//! A facilitator's fee comes out of the budget.

use std::sync::Arc;

use aioum_chain::keys;
use aioum_client::Error;
use aioum_core::{Asset, Units, relay::MAX_RELAY_FEE};
use aioum_devnet::{
    testing::{Fault, USDC, key, until},
    testnet,
};

use crate::scene::{Scene, WEALTH, usdc};

const FEE: Units = 10_000;

async fn earned(scene: &Scene) -> Units {
    scene.net.balance(scene.usdc(), key(keys::FACILITATOR).address()).await - WEALTH
}

#[tokio::test]
async fn each_deposit_pays_it_and_the_budget_bounds_calls_and_fees_together() {
    let scene = Scene::with_relay_fee(testnet!(), FEE).await;
    let start = || {
        scene.agent_with("4 USDC", |options| {
            options.deposit = Some(usdc(2));
            options.state_dir = Some(scene.folder());
        })
    };
    let agent = start().await;
    for _ in 0..3 {
        scene.echo(&agent).await.unwrap();
    }
    assert_error!(scene.echo(&agent).await, Error::BudgetExceeded { .. });
    let fees = Asset::Usdc.amount(2 * FEE);
    assert_eq!(agent.close().await.unwrap()[0].relay_fees, Some(fees));
    assert_eq!(earned(&scene).await, fees.units);
    let outlay = scene.outlay().await;
    assert_eq!(outlay.units, 3 * USDC + fees.units);
    assert_eq!(agent.spent().await.unwrap(), outlay);

    // They still count once the session's record is finished.
    drop(agent);
    scene.net.finalize().await.unwrap();
    let is_final = async || {
        let sessions = scene.state().await.recover().await.unwrap();
        sessions.iter().all(|session| session.state == aioum_client::SessionState::Final)
    };
    until("the session is final", is_final).await;
    assert_eq!(start().await.spent().await.unwrap(), outlay);
}

#[tokio::test]
async fn a_budget_that_covers_the_call_and_not_the_fee_signs_nothing() {
    let scene = Scene::with_relay_fee(testnet!(), FEE).await;
    let agent = scene.agent("1 USDC").await;
    assert_error!(scene.echo(&agent).await, Error::BudgetExceeded { price, .. } if price.units == USDC + FEE);
    assert!(scene.relay.requests("/open").is_empty());
}

#[tokio::test]
async fn a_facilitator_that_fails_is_not_paid() {
    let scene = Scene::with_relay_fee(testnet!(), FEE).await;
    scene.relay.fail("/open", usize::MAX, Fault::Cut);
    let agent = scene.agent("10 USDC").await;
    scene.echo(&agent).await.unwrap();
    agent.close().await.unwrap();
    assert!(scene.relay.requests("/open")[0].contains("relayFee"));
    assert_eq!(scene.outlay().await, usdc(1));
    assert_eq!(agent.spent().await.unwrap(), usdc(1));
}

#[tokio::test]
async fn a_fee_above_the_limit_is_never_signed() {
    let scene = Scene::with_relay_fee(testnet!(), MAX_RELAY_FEE + 1).await;
    let without_gas = keys::generate();
    scene.net.fund(scene.usdc(), without_gas.address(), 10 * USDC).await;
    let signer = Arc::new(without_gas);
    let agent = scene.agent_with("10 USDC", |options| options.signer = Some(signer)).await;
    assert_error!(scene.echo(&agent).await, Error::DepositFailed { reason } if reason.contains("above the limit"));

    scene.echo(&scene.agent("10 USDC").await).await.unwrap();
    assert_eq!(earned(&scene).await, 0);
}
