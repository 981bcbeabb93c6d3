//! `aioum dispute`.

use aioum_chain::keys;
use aioum_core::SessionId;
use aioum_trust::{Account, Dispute, Id, warn_of_publishing};

use super::{Limit, RoleArgs, evidence::CheckArgs, filing::FilingArgs};
use crate::{Context, Result, output::columns};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    role: RoleArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show one dispute, or the newest
    Show {
        id: Option<Id>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Dispute a session of yours, for a bond and a jury fee
    Raise {
        /// As `aioum sessions` shows it
        session: SessionId,
        #[command(flatten)]
        evidence: FilingArgs,
    },
    /// Give the jury your side, as the disputed operator
    Answer {
        id: Id,
        #[command(flatten)]
        answer: FilingArgs,
    },
    /// Fetch a dispute's evidence and check it, or check your copy of it or of the answer
    Check(CheckArgs),
    /// Ask governance to overturn a verdict that went against you
    Appeal { id: Id },
    /// Carry out the jury's verdict, once the time to appeal is over
    Finalize { id: Id },
    /// Carry out a slash that waited for the cap, or slash a juror who was overturned
    Slash {
        id: Id,
        /// The juror to slash, in place of the node
        #[arg(long)]
        juror: Option<Account>,
    },
    /// Ask governance to rule, as a party, after a tie or too few votes
    Escalate { id: Id },
    /// Close a dispute that got no verdict in time, and unfreeze its session
    #[command(visible_alias = "close")]
    CloseStale { id: Id },
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let is_operator = matches!(args.action, Action::Answer { .. } | Action::Appeal { .. });
    let role =
        args.role.connect(cx, if is_operator { keys::OPERATOR } else { keys::CLIENT }).await?;
    match args.action {
        Action::Show { id: Some(id), .. } => cx.out.show(&role.trust.dispute(id).await?),
        Action::Show { id: None, limit } => {
            let disputes = role.trust.disputes(limit.limit).await?;
            cx.out.report(&disputes, table(&disputes))
        }
        Action::Raise { session, evidence } => {
            let filed = evidence.check(&role).await?;
            filed.check_session(session)?;
            role.step(async |actor, _| {
                Ok(warn_of_publishing(&filed, actor.raise(session, &filed.uri).await?))
            })
            .await
        }
        Action::Answer { id, answer } => {
            let filed = answer.check(&role).await?;
            role.step(async |actor, _| {
                Ok(warn_of_publishing(&filed, actor.answer(id, &filed.uri).await?))
            })
            .await
        }
        Action::Check(args) => args.run(&role.trust, cx).await,
        Action::Appeal { id } => role.step(async |actor, _| actor.appeal(id).await).await,
        Action::Slash { id, juror: None } => {
            role.step(async |actor, _| actor.execute_slash(id).await).await
        }
        Action::Slash { id, juror: Some(juror) } => {
            role.step(async |actor, _| actor.slash_juror(id, juror.0).await).await
        }
        Action::Finalize { id } => role.step(async |actor, _| actor.finalize(id).await).await,
        Action::Escalate { id } => role.step(async |actor, _| actor.escalate(id).await).await,
        Action::CloseStale { id } => role.step(async |actor, _| actor.close_stale(id).await).await,
    }
}

fn table(disputes: &[Dispute]) -> String {
    let row = |d: &Dispute| {
        let next = d.next.clone().unwrap_or_default();
        vec![d.id.to_string(), d.status.to_string(), d.operator.to_string(), next]
    };
    let head = ["Id", "Status", "Operator", "Next"].map(String::from).into();
    columns(&[head].into_iter().chain(disputes.iter().map(row)).collect::<Vec<_>>()).join("\n")
}
