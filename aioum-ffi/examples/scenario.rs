//! The tour of `examples/python/tour.py` on the Rust client itself, which the bindings must match.

use std::{env, error::Error, sync::Arc};

use aioum_chain::Network;
use aioum_client::{Agent, AgentOptions};
use futures_util::future::try_join_all;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, node, state_dir, part] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: scenario NODE STATE_DIR first|second".into());
    };
    let key: aioum_core::LocalSigner = env::var("AIOUM_PRIVATE_KEY")?.parse()?;
    let mut options = AgentOptions::new(Network::named("devnet")?, "7.5 USDC".parse()?);
    options.signer = Some(Arc::new(key));
    options.deposit = Some("7 USDC".parse()?);
    options.state_dir = Some(state_dir.into());
    let agent = Agent::open(options).await?;
    let echo = async |text: &str| {
        agent.call(node, "echo", &json!({"text": text})).await.map(|result| result.text())
    };

    if part == "first" {
        println!("paid: {}", echo("hello").await?);
        println!("parallel: {}", try_join_all(["a", "b", "c", "d"].map(&echo)).await?.join(" "));
        if let Err(aioum_client::Error::ToolFailed { .. }) =
            agent.call(node, "echo", &json!({})).await
        {
            println!("failed tool: spent {}", agent.spent().await?);
        }
        println!("paid: {}", echo("suspend me").await?);
        echo("kill me").await?;
    } else {
        println!("paid: {}", echo("again").await?);
        if let Err(aioum_client::Error::BudgetExceeded { price, .. }) = echo("one too many").await {
            println!("refused: {price} with {} left", agent.remaining().await?);
        }
        agent.close().await?;
        println!("closed: spent {}", agent.spent().await?);
    }
    Ok(())
}
