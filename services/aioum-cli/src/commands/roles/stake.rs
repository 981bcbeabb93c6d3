//! `aioum stake`.

use std::str::FromStr;

use aioum_chain::keys;
use aioum_trust::{Account, Id, Percent, ValueError, Zai};

use super::RoleArgs;
use crate::{Context, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    role: RoleArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show an account's ZAI, node, delegations, rewards and unbondings
    Show {
        /// [default: your key's]
        address: Option<Account>,
    },
    /// Bond ZAI to your own node
    #[command(visible_alias = "add")]
    Stake {
        /// Such as 12000 or "12000 ZAI"
        amount: Zai,
    },
    /// Bond ZAI to another's node, to share its rewards and its slashes
    Delegate {
        /// The node's operator
        operator: Account,
        /// Such as 500 or "500 ZAI"
        amount: Zai,
    },
    /// Start to take stake back
    Unbond {
        /// An amount of ZAI, or "all"
        amount: Portion,
        /// The node that you delegated to [default: your own]
        #[arg(long, value_name = "ADDRESS")]
        operator: Option<Account>,
    },
    /// Take out stake that has finished unbonding
    Withdraw {
        /// One unbonding [default: all that are ready]
        id: Option<Id>,
    },
    /// Claim your rewards, in every asset
    Rewards {
        /// Only those from this node
        #[arg(long, value_name = "ADDRESS")]
        operator: Option<Account>,
        /// Who receives them [default: you]
        #[arg(long, value_name = "ADDRESS")]
        to: Option<Account>,
    },
    /// Set your cut of your stakers' rewards
    Commission {
        /// Such as 5%
        share: Percent,
    },
}

/// `None` is all of it.
#[derive(Clone, Debug)]
struct Portion(Option<Zai>);

impl FromStr for Portion {
    type Err = ValueError;

    fn from_str(text: &str) -> std::result::Result<Self, ValueError> {
        (!text.trim().eq_ignore_ascii_case("all")).then(|| text.parse()).transpose().map(Self)
    }
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let role = args.role.connect(cx, keys::OPERATOR).await?;
    match args.action {
        Action::Show { address } => {
            cx.out.show(&role.trust.holdings(role.account(address)?).await?)
        }
        Action::Stake { amount } => {
            let name = format!("stake {amount}");
            role.step_once(&name, async |actor, _| actor.stake(amount).await).await
        }
        Action::Delegate { operator, amount } => {
            let name = format!("delegate {amount} to {operator}");
            role.step_once(&name, async |actor, _| actor.delegate(operator.0, amount).await).await
        }
        Action::Unbond { amount: Portion(amount), operator } => {
            let name = format!("unbond {amount:?} from {operator:?}");
            role.step_once(&name, async |actor, me| {
                actor.unbond(operator.map_or(me, |operator| operator.0), amount).await
            })
            .await
        }
        Action::Withdraw { id } => role.step(async |actor, _| actor.withdraw_stake(id).await).await,
        Action::Rewards { operator, to } => {
            let operator = operator.map(|operator| operator.0);
            role.step(async |actor, me| {
                actor.claim_rewards(operator, to.map_or(me, |to| to.0)).await
            })
            .await
        }
        Action::Commission { share } => {
            role.step(async |actor, _| actor.set_commission(share).await).await
        }
    }
}
