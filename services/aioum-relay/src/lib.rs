//! The AIOUM facilitator and bundler: they pay the gas for what others have signed, and never hold
//! funds.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use aioum_chain::{Chain, Network, home, keys};
//! use aioum_relay::{Facilitator, FacilitatorConfig};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let chain = Chain::connect(Network::named("devnet")?).await?;
//! let key = Arc::new(keys::devnet(keys::FACILITATOR)?);
//! let config = FacilitatorConfig::new(chain, key, home()?.join("facilitator"));
//! let facilitator = Facilitator::start(config).await?;
//! println!("listening on {}", facilitator.url());
//! # Ok(())
//! # }
//! ```

mod bundler;
mod facilitator;
mod gate;
mod refusal;
mod service;

pub use aioum_serve::RateLimit;

pub use crate::{
    bundler::{
        BUNDLER_PORT, Bundler, BundlerConfig, BundlerRules, ENTRY_POINT, SIMPLE_ACCOUNT_FACTORY,
    },
    facilitator::{FACILITATOR_PORT, Facilitator, FacilitatorConfig, FacilitatorRules},
    gate::Limits,
    service::{Relay, RelayConfig, StartError},
};
