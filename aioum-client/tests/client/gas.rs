//! What the default agent's session costs in gas, from the chain's receipts.

use serde_json::json;

use crate::scene::Scene;

/// The gas of each transaction that three calls and a close bring about.
async fn gas_of_a_session(scene: &Scene) -> Vec<u64> {
    let chain = scene.net.chain();
    let before = chain.head().await.unwrap().number;
    let agent = scene.agent("10 USDC").await;
    for _ in 0..3 {
        scene.echo(&agent).await.unwrap();
    }
    agent.close().await.unwrap();

    let mut gas = Vec::new();
    for block in before + 1..=chain.head().await.unwrap().number {
        let block = json!([format!("{block:#x}")]);
        let receipts: Vec<aioum_chain::Receipt> =
            chain.rpc().request("eth_getBlockReceipts", block).await.unwrap();
        gas.extend(receipts.iter().map(|receipt| receipt.gas_used));
    }
    gas
}

#[tokio::test]
async fn a_default_session_with_its_rating_is_two_transactions_of_at_most_400_000_gas() {
    let scene = scene!();
    // The first one pays for storage that every later one finds in place.
    let first = gas_of_a_session(&scene).await;
    let later = gas_of_a_session(&scene).await;
    println!("the first session: {first:?}; a later one: {later:?}");

    assert_eq!(scene.scores().await, [100, 100]);
    assert_eq!([first.len(), later.len()], [2, 2]);
    assert!(later.iter().sum::<u64>() <= 400_000);
}
