//! `aioum gov`.

use aioum_chain::keys;
use aioum_trust::{self as trust, Account, Id, Support};
use serde_json::json;

use super::{Limit, RoleArgs};
use crate::{Context, Failure, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    role: RoleArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show one proposal, by its id or number, or the newest
    Show {
        proposal: Option<Id>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show an account's votes
    Votes {
        /// [default: your key's]
        address: Option<Account>,
    },
    /// Read a setting, such as "DisputeManager.params()"
    Read { call: String },
    /// Let yourself or another vote with the ZAI in your wallet
    Delegate {
        /// [default: you]
        to: Option<Account>,
    },
    /// Put calls to the vote
    Propose {
        /// Each such as "PaymentManager.setFees(3%, 10%)"
        #[arg(required = true, value_name = "CALL")]
        calls: Vec<String>,
        /// Why, for the voters
        #[arg(long, value_name = "TEXT")]
        description: String,
    },
    /// Vote on a proposal
    Vote {
        proposal: Id,
        #[arg(ignore_case = true)]
        side: Side,
        /// Why, for the record
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Hand a proposal that passed to the timelock
    Queue { proposal: Id },
    /// Carry out a queued proposal, once its delay is over
    Execute { proposal: Id },
    /// Take back your proposal, before voting starts
    Cancel { proposal: Id },
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Side {
    For,
    Against,
    Abstain,
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let role = args.role.connect(cx, keys::DEPLOYER).await?;
    match args.action {
        Action::Show { proposal: Some(id), .. } => cx.out.show(&role.trust.proposal(id).await?),
        Action::Show { proposal: None, limit } => {
            cx.out.show(&role.trust.proposals(limit.limit).await?)
        }
        Action::Votes { address } => cx.out.show(&role.trust.votes(role.account(address)?).await?),
        Action::Read { call } => {
            let value = role.trust.view(&call).await?;
            cx.out.report(&json!({"value": value}), value)
        }
        Action::Delegate { to } => {
            role.step(async |actor, me| actor.delegate_votes(to.map_or(me, |to| to.0)).await).await
        }
        Action::Propose { calls, description } => {
            let parse = |call: &String| {
                trust::Action::parse(role.chain.deployments(), call).map_err(Failure::usage)
            };
            let actions = calls.iter().map(parse).collect::<Result<Vec<_>>>()?;
            role.step(async |actor, _| actor.propose(&actions, &description).await).await
        }
        Action::Vote { proposal, side, reason } => {
            let support = match side {
                Side::For => Support::For,
                Side::Against => Support::Against,
                Side::Abstain => Support::Abstain,
            };
            role.step(async |actor, _| actor.cast_vote(proposal, support, &reason).await).await
        }
        Action::Queue { proposal } => role.step(async |actor, _| actor.queue(proposal).await).await,
        Action::Execute { proposal } => {
            role.step(async |actor, _| actor.execute(proposal).await).await
        }
        Action::Cancel { proposal } => {
            role.step(async |actor, _| actor.cancel(proposal).await).await
        }
    }
}
