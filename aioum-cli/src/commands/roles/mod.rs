//! The commands of stakers, operators, challengers, jurors, validators and voters.

pub mod dispute;
mod filing;
pub mod gov;
pub mod juror;
pub mod service;
pub mod stake;
pub mod validation;
pub mod withdraw;

use std::sync::Arc;

use aioum_chain::{Chain, Sender, SenderOptions};
use aioum_core::Address;
use aioum_trust::{Account, Actor, Plan, Sent, Trust};
use serde::Serialize;

use crate::{Context, Failure, Kind, Result, args::KeyArgs, signals};

/// What every role's command takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sending")]
struct RoleArgs {
    /// Send without asking
    #[arg(short, long, global = true)]
    yes: bool,
    /// Try it and show the preview, but send nothing
    #[arg(long, global = true)]
    dry_run: bool,
    #[command(flatten)]
    key: KeyArgs,
}

/// How many entries a list has, newest first.
#[derive(Debug, clap::Args)]
struct Limit {
    /// How many of the newest to list
    #[arg(long, default_value_t = 20, value_name = "NUMBER")]
    limit: usize,
}

/// A role's connection to the chain.
struct Role<'a> {
    cx: &'a Context,
    args: RoleArgs,
    /// Who plays the role on the devnet, if no key is given.
    devnet_account: usize,
    chain: Chain,
    trust: Trust,
}

#[derive(Serialize)]
struct Report<'a> {
    sent: bool,
    #[serde(flatten)]
    plan: &'a Plan,
    #[serde(flatten)]
    outcome: Option<&'a Sent>,
}

impl RoleArgs {
    async fn connect(self, cx: &Context, devnet_account: usize) -> Result<Role<'_>> {
        let chain = cx.chain().await?;
        Ok(Role { cx, args: self, devnet_account, trust: Trust::new(chain.clone()), chain })
    }
}

impl Role<'_> {
    /// The account that was named, or else the key's.
    fn account(&self, named: Option<Account>) -> Result<Address> {
        match named {
            Some(account) => Ok(account.0),
            None => Ok(self.args.key.signer(self.chain.network(), self.devnet_account)?.address()),
        }
    }

    /// Plans a step for the key's account, previews it, and sends it once that is confirmed.
    async fn step(
        &self,
        plan: impl AsyncFnOnce(&Actor, Address) -> aioum_trust::Result<Plan>,
    ) -> Result {
        let (out, key) =
            (self.cx.out, self.args.key.signer(self.chain.network(), self.devnet_account)?);
        let (me, actor) = (key.address(), self.trust.actor(key.address()));
        if self.args.dry_run {
            let plan = plan(&actor, me).await?;
            let report = Report { sent: false, plan: &plan, outcome: None };
            return out.report(&report, format!("{plan}\nNothing was sent."));
        }

        let store = self.cx.home()?.join("transactions.sqlite");
        let sender =
            Sender::open(self.chain.clone(), Arc::new(key), &store, SenderOptions::default());
        let sender = sender.await?;
        // What an interrupted command left unfinished comes first, so that the preview is true.
        sender.flush().await?;
        let plan = plan(&actor, me).await?;
        if self.args.yes {
            out.note(&plan);
        } else {
            out.confirm(&plan)?;
        }
        let sent = signals::shutdown()?.run_until_cancelled(plan.send(&sender)).await;
        let sent = sent.ok_or_else(|| {
            let message =
                "interrupted; a transaction may still go through, so look before you repeat this";
            Failure::new(Kind::OutcomeUnknown, message)
        })??;
        let id = sent.id.map(|id| format!("Its id is {id}."));
        let done = sent.transactions.iter().map(|hash| format!("Done in transaction {hash}."));
        let words = done.chain(id).collect::<Vec<_>>().join("\n");
        out.report(&Report { sent: true, plan: &plan, outcome: Some(&sent) }, words)
    }
}
