//! `aioum index`.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use aioum_index::{Index, IndexConfig, Location};
use serde_json::json;

use crate::{Context, Failure, Result, args::listen_address, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A port on loopback, or an address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "8549", value_parser = listen_address)]
    listen: SocketAddr,
    /// An SQLite file or a postgres:// URL; use the variable if the URL holds a password
    /// [default: a file in $AIOUM_HOME/index]
    #[arg(long, env = "AIOUM_INDEX_STORE", hide_env_values = true, value_name = "FILE_OR_URL")]
    store: Option<String>,
    /// How often each node is asked for its catalogue [default: 30s, and 2s on the devnet]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    crawl_interval: Option<Duration>,
    /// Requests a minute from each address but loopback; 0 sets no limit [default: 1200]
    #[arg(long, value_name = "NUMBER")]
    rate_limit: Option<u32>,
}

/// Without the store, whose URL may hold a password.
impl std::fmt::Debug for Args {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Args").field("listen", &self.listen).finish_non_exhaustive()
    }
}

pub async fn run(args: Args, cx: &Context) -> Result {
    if args.crawl_interval.is_some_and(|interval| interval < Duration::from_secs(1)) {
        return Err(Failure::usage("--crawl-interval must be at least 1s"));
    }
    // Not parsed by clap, whose complaint would repeat the URL.
    let store = args.store.filter(|store| !store.trim().is_empty());
    let store = store.map(|store| store.parse::<Location>()).transpose().map_err(Failure::usage)?;
    let chain = cx.chain().await?;
    let file =
        format!("{}-{:#x}.sqlite", chain.network().chain_id(), chain.deployments().payment_manager);
    let store = match store {
        Some(store) => store,
        None => Location::Sqlite(cx.home()?.join("index").join(file)),
    };
    let shown = store.to_string();
    let mut config = IndexConfig { listen: args.listen, ..IndexConfig::new(chain, store) };
    config.crawl_interval = args.crawl_interval.unwrap_or(config.crawl_interval);
    config.rate_limit = args.rate_limit.map_or(config.rate_limit, NonZeroU32::new);

    let stop = signals::shutdown()?;
    let index = Index::start(config).await?;
    cx.out.show(&json!({"url": index.url(), "store": shown}))?;
    stop.cancelled().await;
    index.shutdown().await;
    Ok(())
}
