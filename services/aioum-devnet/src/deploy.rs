//! Putting the contracts on a fresh Anvil.

use std::{
    collections::BTreeMap,
    fs,
    path::{self, Path, PathBuf},
    process::Command,
};

use aioum_chain::{Receipt, Rpc};
use aioum_core::Deployments;
use aioum_io::unblock;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{DevnetError, error::run};

/// What the deploy script broadcast on a fresh Anvil.
const RECORDING: &str = include_str!("../deployment.json");
/// More than any of its transactions needs, given so that Anvil does not estimate each.
const GAS: &str = "0x1000000";

/// How the contracts get on the chain. Both ways give the same addresses and state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Deploy {
    /// Replays what the deploy script broadcast, which this crate carries.
    #[default]
    Recorded,
    /// Compiles the contracts and runs `script/Deploy.s.sol`.
    Script {
        /// The Foundry project.
        contracts: PathBuf,
        /// The forge program: a path, or a name on `PATH`.
        forge: PathBuf,
    },
}

#[derive(Deserialize)]
struct Recording {
    deployments: Deployments,
    code: BTreeMap<String, String>,
    transactions: Vec<Value>,
}

impl Deploy {
    pub(crate) async fn run(
        self,
        rpc: &Rpc,
        rpc_url: String,
        folder: PathBuf,
    ) -> Result<Deployments, DevnetError> {
        match self {
            Self::Recorded => replay(rpc).await,
            Self::Script { contracts, forge } => {
                unblock(move || run_script(&contracts, forge, &rpc_url, &folder)).await
            }
        }
    }
}

async fn replay(rpc: &Rpc) -> Result<Deployments, DevnetError> {
    let recording: Recording = serde_json::from_str(RECORDING).map_err(failed)?;
    for (address, code) in recording.code {
        rpc.request::<Value>("anvil_setCode", (address, code)).await?;
    }
    for transaction in recording.transactions {
        transact(rpc, transaction).await?;
    }
    Ok(recording.deployments)
}

/// Has Anvil sign and mine a transaction of one of its accounts.
pub(crate) async fn transact(rpc: &Rpc, mut transaction: Value) -> Result<(), DevnetError> {
    transaction["gas"] = json!(GAS);
    let receipt: Receipt =
        rpc.request_once("eth_sendTransactionSync", &json!([transaction])).await?;
    let reverted = || failed(format!("the transaction in block {} reverted", receipt.block_number));
    receipt.succeeded().then_some(()).ok_or_else(reverted)
}

fn run_script(
    contracts: &Path,
    mut forge: PathBuf,
    rpc_url: &str,
    folder: &Path,
) -> Result<Deployments, DevnetError> {
    let script = contracts.join("script/Deploy.s.sol");
    fs::metadata(&script).map_err(DevnetError::file(&script))?;
    if forge.components().count() > 1 {
        forge = path::absolute(&forge).map_err(DevnetError::file(&forge))?;
    }
    let folder = path::absolute(folder).map_err(DevnetError::file(folder))?;
    // The project lets its script write under `../.build` alone.
    let writable = contracts.join("../.build");
    let writable = fs::create_dir_all(&writable).and_then(|()| writable.canonicalize());
    let scratch = writable.and_then(tempfile::tempdir_in).map_err(DevnetError::file(contracts))?;
    let written = scratch.path().join("deployments.json");
    run(Command::new(forge)
        .args(["script", "script/Deploy.s.sol", "--broadcast", "--slow", "--rpc-url", rpc_url])
        .env("AIOUM_DEPLOYMENTS", &written)
        .env("FOUNDRY_BROADCAST", scratch.path())
        // Where forge keeps caches of its own.
        .env("HOME", folder)
        .current_dir(contracts))?;
    let text = fs::read_to_string(&written).map_err(DevnetError::file(&written))?;
    Deployments::from_json(&text).map_err(failed)
}

fn failed(reason: impl ToString) -> DevnetError {
    DevnetError::Deploy(reason.to_string())
}
