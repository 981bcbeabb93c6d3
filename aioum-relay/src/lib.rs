//! The AIOUM facilitator: it pays the gas for calls that payers have signed, and never holds funds.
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

mod facilitator;
mod gate;
mod refusal;
mod relay;

pub use aioum_serve::RateLimit;

pub use crate::{
    facilitator::{FACILITATOR_PORT, Facilitator, FacilitatorConfig, StartError},
    gate::Limits,
};
