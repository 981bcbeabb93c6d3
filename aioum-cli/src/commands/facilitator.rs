//! `aioum facilitator`.

use std::{net::SocketAddr, num::NonZeroU32, path::PathBuf, sync::Arc};

use aioum_chain::keys;
use aioum_core::{Amount, Asset};
use aioum_relay::{Facilitator, FacilitatorConfig};
use serde_json::json;

use crate::{
    Context, Failure, Result,
    args::{KeyArgs, listen_address},
    signals,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A port on loopback, or an address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "8547", value_parser = listen_address)]
    listen: SocketAddr,
    /// The most that gas may cost in any 24 hours [default: 0.05 ETH, and 100 ETH on the devnet]
    #[arg(long, value_name = "AMOUNT")]
    gas_budget: Option<Amount>,
    /// The tokens whose deposits it carries
    #[arg(long, value_delimiter = ',', default_value = "USDC,USDT")]
    assets: Vec<Asset>,
    /// Requests a minute from one address [default: 600]
    #[arg(long, value_name = "NUMBER")]
    rate_limit: Option<NonZeroU32>,
    /// Take each caller's address from X-Forwarded-For, which your proxy must append to
    #[arg(long)]
    behind_proxy: bool,
    /// The folder for its store [default: $AIOUM_HOME/facilitator]
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    key: KeyArgs,
}

pub async fn run(args: Args, cx: &Context) -> Result {
    if args.gas_budget.is_some_and(|budget| budget.asset != Asset::Eth) {
        return Err(Failure::usage("gas is paid in ETH; write --gas-budget as \"0.05 ETH\""));
    }
    let chain = cx.chain().await?;
    let key = args.key.signer(chain.network(), keys::FACILITATOR)?;
    let state_dir = args.state_dir.map_or_else(|| cx.home().map(|h| h.join("facilitator")), Ok)?;
    let mut config = FacilitatorConfig::new(chain, Arc::new(key), state_dir);
    (config.listen, config.assets) = (args.listen, args.assets);
    config.limits.behind_proxy = args.behind_proxy;
    if let Some(budget) = args.gas_budget {
        config.gas.daily_gas_budget = Some(budget.units);
    }
    if let Some(per_minute) = args.rate_limit {
        let rate = &mut config.limits.rate;
        (rate.per_minute, rate.burst) = (per_minute, rate.burst.min(per_minute));
    }

    let stop = signals::shutdown()?;
    let facilitator = Facilitator::start(config).await?;
    cx.out
        .show(&json!({"url": facilitator.url(), "relayer": facilitator.relayer().to_string()}))?;
    stop.cancelled().await;
    facilitator.shutdown().await;
    Ok(())
}
