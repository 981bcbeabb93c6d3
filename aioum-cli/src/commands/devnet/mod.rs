//! `aioum devnet`.

use crate::{Context, Result};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_: Args, cx: &Context) -> Result {
    cx.out.show(cx.chain().await?.deployments())
}
