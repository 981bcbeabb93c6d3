//! `aioum validation`.

use std::path::PathBuf;

use aioum_chain::{CheckedFiling, keys, read_evidence};
use aioum_core::{B256, response_hash};
use aioum_trust::{Account, Id, validation_hash, warn_of_publishing};

use super::{Limit, Role, RoleArgs, filing::FilingArgs, juror::DEVNET_JUROR, validator};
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
    /// Show one validation, or the newest
    Show {
        id: Option<Id>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Ask staked validators to run the call in an evidence file again
    Submit(FilingArgs),
    /// Pay other operators for the calls that were submitted, and respond with what they give
    Run(validator::Args),
    /// Ask staked validators about a job of any other kind, which they check by their own means
    Request {
        /// Whose result it is
        operator: Account,
        #[command(flatten)]
        result: ResultArgs,
        #[command(flatten)]
        job: FilingArgs,
    },
    /// Say whether you got the same result
    Respond {
        id: Id,
        #[arg(ignore_case = true)]
        finding: Finding,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct ResultArgs {
    /// A file with the result; only its hash is published
    #[arg(long, value_name = "FILE")]
    result: Option<PathBuf>,
    /// The result's SHA-256 hash, as the node's receipt names it
    #[arg(long, value_name = "HASH")]
    result_hash: Option<B256>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Finding {
    Agree,
    Disagree,
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let is_validator = matches!(args.action, Action::Respond { .. } | Action::Run(_));
    let role =
        args.role.connect(cx, if is_validator { DEVNET_JUROR } else { keys::CLIENT }).await?;
    match args.action {
        Action::Show { id: Some(id), .. } => cx.out.show(&role.trust.validation(id).await?),
        Action::Show { id: None, limit } => {
            cx.out.show(&role.trust.validations(limit.limit).await?)
        }
        Action::Request { operator, result, job } => {
            let content = result.result.as_deref().map(read_evidence).transpose()?;
            let hash = content.map(|content| response_hash(&content)).or(result.result_hash);
            let hash = hash.expect("the parser requires one of them");
            request(&role, operator, hash, &job.check(&role).await?).await
        }
        Action::Submit(job) => {
            let job = job.check(&role).await?;
            let exhibit = job.exhibit.as_ref();
            let exhibit =
                exhibit.ok_or_else(|| Failure::usage("give an evidence file with --file"))?;
            request(
                &role,
                Account(exhibit.service.operator),
                validation_hash(&exhibit.evidence)?,
                &job,
            )
            .await
        }
        Action::Run(args) => validator::run(args, role).await,
        Action::Respond { id, finding } => {
            role.step(async |actor, _| actor.respond(id, finding == Finding::Agree).await).await
        }
    }
}

async fn request(role: &Role<'_>, operator: Account, hash: B256, job: &CheckedFiling) -> Result {
    role.step_once(&format!("validate {hash} of {operator}"), async |actor, _| {
        Ok(warn_of_publishing(job, actor.request_validation(operator.0, hash, &job.uri).await?))
    })
    .await
}
