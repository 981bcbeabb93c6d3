//! Disputing a session, and ending the trade with its operator.
//!
//! The chain says whom an account has disputed, so it does not matter which agent, folder or
//! command raised the dispute.

mod forgiven;

use std::{collections::HashMap, sync::Arc, time::Duration};

use aioum_chain::{EvidenceSource, FilingError};
use aioum_core::{Address, Asset, SessionId};

pub(crate) use self::forgiven::forgive;
use crate::{
    buying::Buyer,
    error::{Error, Result},
};

/// Calls on an open session read no chain, so a dispute from elsewhere is looked for this often.
const WATCH_INTERVAL: Duration = Duration::from_secs(10);

/// Nothing is sent unless the evidence passes the checks that `aioum dispute raise` makes.
pub(crate) async fn raise(
    buyer: &Buyer,
    session: SessionId,
    evidence: EvidenceSource,
) -> Result<u64> {
    let keeper = &buyer.keeper;
    let filing = keeper.chain.check_filing(evidence).await.map_err(unusable)?;
    filing.check_session(session).map_err(unusable)?;
    let raised = keeper.sender().await?.raise_dispute(session, &filing.uri).await;
    let dispute = raised.map_err(name_shortfall)?;
    // The bond is paid, so the number is given whatever becomes of this read. `watch` repeats it.
    _ = refusals(buyer).await;
    Ok(dispute)
}

/// The error for each operator that the account has disputed. Their sessions take no more calls.
pub(crate) async fn refusals(buyer: &Buyer) -> Result<HashMap<Address, Error>> {
    let keeper = &buyer.keeper;
    let mut refusals = HashMap::new();
    for (dispute, operator) in keeper.chain.disputes_of(buyer.client).await? {
        if !forgiven::is_forgiven(keeper, operator, dispute).await? {
            let shortfall = buyer.options.amount(0);
            let refusal = Error::OperatorRefused { operator, shortfall, dispute: Some(dispute) };
            refusals.insert(operator, refusal);
        }
    }
    let sessions = keeper.sessions().into_iter();
    sessions
        .filter(|session| refusals.contains_key(&session.terms.operator))
        .for_each(|s| s.retire());
    Ok(refusals)
}

pub(crate) async fn watch(buyer: Arc<Buyer>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if buyer.keeper.sessions().iter().any(|session| !session.retired.is_cancelled()) {
            // A chain that fails is reported by the next deposit.
            _ = refusals(&buyer).await;
        }
    }
}

fn unusable(error: FilingError) -> Error {
    match error {
        FilingError::Chain(error) => error.into(),
        other => Error::invalid(format!("no dispute was raised: {other}")),
    }
}

/// Bonds are in USDC, whose error has the figures but not the asset.
fn name_shortfall(error: aioum_chain::Error) -> Error {
    let shortfall = || {
        let revert = error.revert().filter(|_| error.reverted_with("ERC20InsufficientBalance"))?;
        let sum = |field| Some(Asset::Usdc.amount(revert.field(field)?.parse().ok()?));
        let account = revert.field("sender")?.parse().ok()?;
        Some(Error::InsufficientBalance {
            account,
            balance: sum("balance")?,
            needed: sum("needed")?,
        })
    };
    shortfall().unwrap_or_else(|| error.into())
}
