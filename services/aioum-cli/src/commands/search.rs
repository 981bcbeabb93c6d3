//! `aioum search`.

use aioum_client::{SearchError, search};
use aioum_core::{
    Address, Asset,
    market::{Api, Listing, Query},
};
use aioum_io::http;

use crate::{Context, Failure, Result, output::escape};

const DESCRIPTION_CHARS: usize = 200;
const ZAI: u128 = 10u128.pow(18);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What you need, in plain words; with none, the best of everything is listed
    words: Vec<String>,
    /// Only this category, such as mcp:demo-tools
    #[arg(long)]
    category: Option<String>,
    /// Only tools of this name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only listings that accept USDC, USDT or ETH
    #[arg(long)]
    asset: Option<Asset>,
    /// Only this operator's listings
    #[arg(long, value_name = "ADDRESS")]
    operator: Option<Address>,
    /// The most listings to show, up to 100 [default: 20]
    #[arg(long, value_name = "NUMBER")]
    limit: Option<usize>,
    /// Also show nodes that do not answer now
    #[arg(long)]
    offline: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let Args { words, category, tool, asset, operator, limit, offline } = args;
    let query = Query { text: words.join(" "), category, tool, asset, operator, limit, offline };
    let results =
        search(&http::client(), &cx.network()?, &query).await.map_err(|error| match error {
            SearchError::Query(_) => Failure::usage(error),
            _ => error.into(),
        })?;
    let entries: Vec<_> = results.listings.iter().map(entry).collect();
    let words =
        if entries.is_empty() { "No listing matches.".into() } else { entries.join("\n\n") };
    cx.out.report(&results, words)
}

/// Each line is escaped apart, so that a listing's text cannot pass for another line.
fn entry(listing: &Listing) -> String {
    let Listing { endpoint, service_id, category, rating, ratings, .. } = listing;
    let prices: Vec<_> = listing.prices.iter().map(ToString::to_string).collect();
    let words = listing.description.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut description: String = words.chars().take(DESCRIPTION_CHARS).collect();
    description.extend((description.len() < words.len()).then_some('…'));
    let state = if listing.live {
        format!("{:.0}% headroom", listing.headroom * 100.0)
    } else {
        "offline".into()
    };
    let api = |Api { path, model }: &Api| {
        model.as_ref().map_or(path.clone(), |model| format!("{model} at {path}"))
    };
    let lines = [
        format!("{}  {}", listing.tool.as_ref().unwrap_or(category), prices.join(" or ")),
        format!("  {description}"),
        format!("  {}", Vec::from_iter(listing.apis.iter().map(api)).join(", ")),
        format!("  {endpoint}  service {service_id}, {category}"),
        format!(
            "  {}  rating {rating} ({ratings} rated), {} ZAI staked, {state}",
            listing.operator,
            listing.stake / ZAI
        ),
    ];
    lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| escape::line(line))
        .collect::<Vec<_>>()
        .join("\n")
}
