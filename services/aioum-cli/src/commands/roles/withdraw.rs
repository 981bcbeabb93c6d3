//! `aioum withdraw`.

use aioum_chain::keys;
use aioum_trust::Account;

use super::RoleArgs;
use crate::{Context, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Who receives it [default: you]
    #[arg(long, value_name = "ADDRESS")]
    to: Option<Account>,
    #[command(flatten)]
    role: RoleArgs,
}

pub async fn run(Args { to, role }: Args, cx: &Context) -> Result {
    let role = role.connect(cx, keys::OPERATOR).await?;
    role.step(async |actor, me| actor.withdraw_owed(to.map_or(me, |to| to.0)).await).await
}
