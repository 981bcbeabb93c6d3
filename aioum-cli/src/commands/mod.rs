//! One module for each command, with its `Args` and its `run`.

mod devnet;
mod facilitator;

use crate::{Context, Result};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run a local chain with the contracts, a demo node and a facilitator
    Devnet(devnet::Args),
    /// Pay the gas for deposits that others have signed
    Facilitator(facilitator::Args),
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result {
        match self {
            Self::Devnet(args) => devnet::run(args, cx).await,
            Self::Facilitator(args) => facilitator::run(args, cx).await,
        }
    }

    /// Whether it runs until it is stopped, and so logs what it does.
    pub fn is_service(&self) -> bool {
        match self {
            Self::Devnet(args) => args.is_service(),
            other => matches!(other, Self::Facilitator(_)),
        }
    }
}
