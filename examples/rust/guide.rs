//! Limits, calls at once, idempotency keys, errors and HTTP.
//!
//! Run `guide NODE STATE_DIR` with a funded key in `AIOUM_PRIVATE_KEY`.

use std::{env, sync::Arc, time::Duration};

use aioum_client::{Agent, AgentOptions, CallOptions, Error, LocalSigner, Network};
use futures_util::future::try_join_all;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, node, state_dir] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: guide NODE STATE_DIR".into());
    };

    let key: LocalSigner = env::var("AIOUM_PRIVATE_KEY")?.parse()?;
    let agent = Agent::open(AgentOptions {
        signer: Some(Arc::new(key)),
        state_dir: Some(state_dir.into()),
        max_price: Some("1 USDC".parse()?),
        timeout: Duration::from_secs(90),
        ..AgentOptions::new(Network::named("devnet")?, "4 USDC".parse()?)
    })
    .await?;

    let words = ["one", "two", "three"].map(|text| json!({"text": text}));
    let results = try_join_all(words.iter().map(|word| agent.call(node, "echo", word))).await?;
    println!("{} results", results.len());

    let order = CallOptions::keyed("order 17");
    let first = agent.call_json(node, "echo", r#"{"text": "once"}"#, &order).await?;
    let again = agent.call_json(node, "echo", r#"{"text": "once"}"#, &order).await?;
    assert_eq!(first.receipt, again.receipt);

    match agent.call(node, "echo", &json!({"text": "one too many"})).await {
        Ok(result) => println!("{}", result.text()),
        Err(Error::BudgetExceeded { spent, .. }) => println!("stopped at {spent}"),
        Err(Error::ToolFailed { message, .. }) => println!("not billed: {message}"),
        Err(other) => return Err(other.into()),
    }

    let mut response = agent.request("GET", &format!("{node}/health"), &[], "").await?;
    println!("HTTP {} for {}", response.status, response.price);
    while let Some(piece) = response.chunk().await? {
        eprint!("{}", String::from_utf8_lossy(&piece));
    }

    for session in agent.close().await? {
        println!("{}: {} spent, {} refunded", session.state, session.spent, session.refunded);
    }
    Ok(())
}
