//! From a payer's signed request to one mined transaction.

use aioum_chain::{At, Chain, Error};
use aioum_core::{
    Address, Bytes, ETH, SessionId,
    relay::{Eip3009TopUp, Permit2TopUp, Relayed, RelayedReply},
};

use super::{FacilitatorRules, payer::signature_hint};
use crate::{refusal::Refusal, service::App};

/// Who a deposit is pulled from.
struct Payer {
    account: Address,
    asset: Address,
    signature: Bytes,
}

pub(super) async fn send(
    app: &App<FacilitatorRules>,
    relayed: &Relayed,
) -> Result<RelayedReply, Refusal> {
    let chain = app.sender.chain();
    let (session_id, call) = chain.relayed_call(relayed).await?;
    let key = key_of(session_id, relayed);
    let pending = match app.sender.find(&key).await? {
        Some(first) => first,
        None => {
            let payer = payer_of(chain, session_id, relayed).await?;
            payer.as_ref().map_or(Ok(()), |payer| check_asset(app, payer.asset))?;
            match app.sender.submit(Some(&key), call).await {
                Ok(pending) => pending,
                Err(error) => return Err(explain(chain, payer, error).await),
            }
        }
    };
    Ok(RelayedReply { session_id, tx_hash: pending.mined().await?.tx_hash })
}

fn check_asset(app: &App<FacilitatorRules>, address: Address) -> Result<(), Refusal> {
    if app.carries(address) {
        Ok(())
    } else if address == ETH {
        Err(Refusal::bad("ETH cannot be relayed; the payer has to send it"))
    } else {
        Err(Refusal::bad(format!("this facilitator does not relay the asset {address}")))
    }
}

/// Names what a request does, so that a repeat is known even if it was signed anew.
fn key_of(session: SessionId, relayed: &Relayed) -> String {
    match relayed {
        Relayed::OpenEip3009(_) | Relayed::OpenPermit2(_) => format!("open {session}"),
        Relayed::TopUpEip3009(Eip3009TopUp { top_up, .. })
        | Relayed::TopUpPermit2(Permit2TopUp { top_up, .. }) => {
            format!("top up {session} from {} by {}", top_up.deposited, top_up.amount)
        }
        Relayed::RequestClose(_) => format!("close {session}"),
        Relayed::Reclaim(_) => format!("reclaim {session}"),
        Relayed::Rate(rating) => format!("rate {session} {}", rating.score),
    }
}

/// `None` for a call that deposits nothing, or that names a session which the contract will refuse.
async fn payer_of(
    chain: &Chain,
    session: SessionId,
    relayed: &Relayed,
) -> Result<Option<Payer>, Error> {
    let payer =
        |account, asset, signature: &Bytes| Payer { account, asset, signature: signature.clone() };
    Ok(match relayed {
        Relayed::OpenEip3009(open) => {
            open.signature_bytes().map(|signature| payer(open.from, open.asset, &signature))
        }
        Relayed::OpenPermit2(open) => {
            Some(payer(open.terms.client, open.terms.asset, &open.signature))
        }
        Relayed::TopUpEip3009(Eip3009TopUp { signature, .. })
        | Relayed::TopUpPermit2(Permit2TopUp { signature, .. }) => {
            let session = chain.session(session, At::Latest).await?;
            session.map(|session| payer(session.client, session.asset, signature))
        }
        Relayed::RequestClose(_) | Relayed::Reclaim(_) | Relayed::Rate(_) => None,
    })
}

async fn explain(chain: &Chain, payer: Option<Payer>, error: Error) -> Refusal {
    let about_signature = error.revert().is_some_and(|revert| {
        revert.data().is_empty() || revert.to_string().to_lowercase().contains("invalid")
    });
    let refusal = Refusal::from(error);
    let Some(Payer { account, signature, .. }) = payer.filter(|_| about_signature) else {
        return refusal;
    };
    match signature_hint(chain, account, &signature).await {
        Some(hint) => refusal.with_hint(hint),
        None => refusal,
    }
}
