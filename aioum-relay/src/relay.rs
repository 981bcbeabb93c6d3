//! From a payer's signed request to one mined transaction.

use aioum_chain::{At, Chain, Error, Sender};
use aioum_core::{
    Address, Asset, Bytes, SessionId,
    relay::{Eip3009TopUp, Permit2TopUp, Relayed, RelayedReply},
};

use crate::refusal::Refusal;

/// ERC-6492 ends the signature of an account that is not deployed with this, 16 times over.
const UNDEPLOYED_MARK: [u8; 2] = [0x64, 0x92];
/// EIP-7702 starts the code of a key's account that delegates with this.
const DELEGATION_MARK: [u8; 3] = [0xef, 0x01, 0x00];

#[derive(Debug)]
pub(crate) struct Relay {
    pub sender: Sender,
    pub assets: Vec<Asset>,
}

/// Who a deposit is pulled from.
struct Payer {
    account: Address,
    asset: Address,
    signature: Bytes,
}

impl Relay {
    pub async fn send(&self, relayed: &Relayed) -> Result<RelayedReply, Refusal> {
        let chain = self.sender.chain();
        let (session_id, call) = chain.relayed_call(relayed).await?;
        let key = key_of(session_id, relayed);
        let pending = match self.sender.find(&key).await? {
            Some(first) => first,
            None => {
                let payer = payer_of(chain, session_id, relayed).await?;
                payer.as_ref().map_or(Ok(()), |payer| self.check_asset(payer.asset))?;
                match self.sender.submit(Some(&key), call).await {
                    Ok(pending) => pending,
                    Err(error) => return Err(explain(chain, payer, error).await),
                }
            }
        };
        Ok(RelayedReply { session_id, tx_hash: pending.mined().await?.tx_hash })
    }

    fn check_asset(&self, address: Address) -> Result<(), Refusal> {
        match self.sender.chain().deployments().asset_at(address) {
            Some(Asset::Eth) => {
                Err(Refusal::bad("ETH cannot be relayed; the payer has to send it"))
            }
            Some(asset) if self.assets.contains(&asset) => Ok(()),
            _ => Err(Refusal::bad(format!("this facilitator does not relay the asset {address}"))),
        }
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

/// A token says no more than that a signature is invalid, so add what the payer's kind implies.
async fn explain(chain: &Chain, payer: Option<Payer>, error: Error) -> Refusal {
    let about_signature = error.revert().is_some_and(|revert| {
        revert.data().is_empty() || revert.to_string().to_lowercase().contains("invalid")
    });
    let refusal = Refusal::from(error);
    let Some(Payer { account, signature, .. }) = payer.filter(|_| about_signature) else {
        return refusal;
    };
    match chain.code(account).await {
        Ok(code) if code.is_empty() && signature.ends_with(&UNDEPLOYED_MARK.repeat(16)) => refusal
            .with_hint("the payer is a smart account that is not deployed yet, so deploy it first"),
        Ok(code) if code.starts_with(&DELEGATION_MARK) => refusal.with_hint(
            "the payer delegates under EIP-7702, so its delegate's ERC-1271 check has to accept \
             the signature",
        ),
        Ok(code) if !code.is_empty() => refusal.with_hint(
            "the payer is a contract, so its ERC-1271 check has to accept the signature",
        ),
        _ => refusal,
    }
}
