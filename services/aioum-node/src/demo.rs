//! The tools that the devnet's node sells.

use aioum_core::{Amount, Asset};
use serde::Deserialize;
use serde_json::json;

use crate::{Service, Tool, ToolResult};

/// The demo's category.
pub const CATEGORY: &str = "mcp:demo-tools";
/// What the demo says of itself.
pub const DESCRIPTION: &str = "Counts words and echoes text";
/// The price of a call of [`service`].
pub const PRICE: Amount = Asset::Usdc.amount(1_000_000);

#[derive(Deserialize)]
struct Text {
    text: String,
}

/// `wordcount` and `echo` at 1 USDC a call.
pub fn service() -> Service {
    unpriced().price(PRICE)
}

/// The same tools at 1 USDT or 0.001 ETH a call.
pub fn other_assets() -> Service {
    unpriced().price(Asset::Usdt.amount(1_000_000)).price(Asset::Eth.amount(10u128.pow(15)))
}

/// `wordcount` and `echo`, which each take `text`.
pub fn tools() -> [Tool; 2] {
    let wordcount = Tool::new("wordcount", |Text { text }| async move {
        Ok(ToolResult::text(text.split_whitespace().count().to_string()))
    });
    let echo = Tool::new("echo", |Text { text }| async move { Ok(ToolResult::text(text)) });
    let schema =
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    [wordcount.description("Counts the words in a text"), echo.description("Returns its text")]
        .map(|tool| tool.input_schema(schema.clone()).pure())
}

fn unpriced() -> Service {
    Service::new(CATEGORY).description(DESCRIPTION).tools(tools())
}
