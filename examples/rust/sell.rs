//! A node inside a program, with a tool of its own. Start the devnet first, with `aioum devnet up`.

use aioum_chain::{Chain, Network, home, keys};
use aioum_node::{Node, Service, Tool, ToolError, ToolResult};
use aioum_serve::{bind, loopback};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Division {
    dividend: i64,
    divisor: i64,
}

async fn divide(Division { dividend, divisor }: Division) -> Result<ToolResult, ToolError> {
    // An error costs the buyer nothing.
    let quotient = dividend.checked_div(divisor).ok_or(ToolError::new("there is no quotient"))?;
    Ok(ToolResult::text(quotient.to_string()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tool =
        Tool::new("divide", divide).description("Divides whole numbers").input_schema(json!({
            "type": "object",
            "properties": {"dividend": {"type": "integer"}, "divisor": {"type": "integer"}},
            "required": ["dividend", "divisor"],
        }));
    let service = Service::new("mcp:arithmetic").price("0.001 USDC".parse()?).tool(tool.pure());

    let chain = Chain::connect(Network::named("devnet")?).await?;
    let builder = Node::builder(chain, keys::devnet(5)?, home()?.join("arithmetic"));
    let node = builder.service(service).listener(bind(loopback(0)).await?).start().await?;
    println!("{}", node.url());

    tokio::select! {
        stopped = tokio::signal::ctrl_c() => stopped?,
        failure = node.failed() => return Err(failure.into()),
    }
    // Lets running calls end, and claims what is owed.
    Ok(node.shutdown().await?)
}
