//! `aioum sessions`.

use std::{path::PathBuf, sync::Arc};

use aioum_chain::keys;
use aioum_client::{Debt, SessionReport, SessionState, StateFolder};
use aioum_core::{Address, Signer};
use aioum_trust::Time;
use serde::Serialize;

use crate::{Context, Result, args::KeyArgs};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// An agent's own state folder [default: $AIOUM_HOME/agent]
    #[arg(long, global = true, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// Show the sessions that are final too
    #[arg(long)]
    all: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Bring back the deposits that dead agents left; a key is needed only to pay for gas
    Recover(KeyArgs),
    /// Pay an operator again that took more than it delivered, or that you have disputed
    Forgive {
        /// The operator's address
        operator: Address,
    },
}

#[derive(Serialize)]
struct Report {
    sessions: Vec<SessionReport>,
    debts: Vec<Debt>,
}

pub async fn run(args: Args, cx: &Context) -> Result {
    let network = cx.network()?;
    let key = match &args.action {
        Some(Action::Recover(key)) if network.is_devnet() => {
            Some(key.signer(&network, keys::CLIENT)?)
        }
        Some(Action::Recover(key)) => key.given(&network)?,
        _ => None,
    };
    let signer = key.map(|key| Arc::new(key) as Arc<dyn Signer>);
    let folder = StateFolder::open(network, args.state_dir, signer).await?;
    let sessions = match args.action {
        Some(Action::Forgive { operator }) => {
            let forgiven = folder.forgive(operator).await?;
            return cx.out.show(&serde_json::json!({"forgiven": forgiven}));
        }
        Some(Action::Recover(_)) => folder.recover().await?,
        None => {
            let mut sessions = folder.sessions().await?;
            sessions.retain(|session| args.all || session.state != SessionState::Final);
            sessions
        }
    };
    let left = sessions.iter().filter(|session| !session.in_use);
    if let Some(deadline) = left.filter_map(|session| session.deadline).max() {
        cx.out
            .note(format_args!(
            "`aioum sessions recover` brings escrow back: now if its node settles, or else after {}.",
            Time(deadline)
        ));
    }
    cx.out.show(&Report { sessions, debts: folder.debts().await? })
}
