//! Evidence files, held against the chain.

mod filed;

use aioum_chain::contracts::PaymentManager;
use aioum_core::{
    Address, Outcome, SessionId, Timestamp, U256,
    evidence::{Evidence, EvidenceError, Record, Request},
    wire::{canonical_json, http::Transcript},
};
use aioum_proofs::Checker;
use serde::Serialize;

pub use self::filed::{Exhibit, Publication};
use crate::{
    Account, Error, Id, Money, Result, Time, Trust, contracts::EndpointRegistry, error::refuse,
};

/// How much of a request or response a report shows.
const EXCERPT_CHARS: usize = 400;

/// A call that its operator answers for. That does not make the response right or wrong.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Signed {
    /// Who sold it.
    pub operator: Account,
    /// Who bought it.
    pub client: Account,
    /// The session that paid.
    pub session_id: SessionId,
    /// Its listing.
    pub service_id: Id,
    /// The listing's category.
    pub category: String,
    /// The key that signed.
    pub node_key: Account,
    /// Whether the operator has replaced that key, as it would a stolen one.
    pub key_replaced: bool,
    /// How the call ended.
    pub outcome: Outcome,
    /// The session's price.
    pub price: Money,
    /// When it ended, by the node's word.
    pub time: Time,
    /// The start of the request.
    pub request: String,
    /// The start of the response.
    pub response: String,
}

/// A signed call, and what became of its proof.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Examined {
    /// What the operator signed.
    #[serde(flatten)]
    pub signed: Signed,
    /// What its proof shows, if it has one that holds.
    pub proved: Option<String>,
    /// Why a proof that is attached or promised does not hold, or could not be checked.
    pub not_proved: Option<String>,
}

impl From<EvidenceError> for Error {
    fn from(error: EvidenceError) -> Self {
        Self::Refused(error.to_string())
    }
}

impl Trust {
    /// Requires that the session is on this chain, and that its operator's key signed the receipt.
    pub async fn signed(&self, evidence: &Evidence) -> Result<Signed> {
        let (named, receipt, key) = (evidence.domain(), evidence.receipt(), evidence.signer());
        if named != self.chain.domain() {
            let (chain, manager) = (named.chain_id(), named.payment_manager());
            let network = self.chain.network();
            refuse!("the file is for PaymentManager {manager} on chain {chain}, not for {network}");
        }
        let session_id = receipt.session_id;
        let call = PaymentManager::getSessionCall { sessionId: session_id.0 };
        let session = self.read(self.at().payment_manager, call).await?;
        let Some(service) = self.chain.service(session.serviceId).await? else {
            refuse!("the receipt's session {session_id} is not on {}", self.chain.network());
        };
        let (operator, price, opened_at) = (session.operator, session.price, session.openedAt.to());
        let keys = self.node_keys(operator, key, opened_at, receipt.time).await?;
        evidence.check(&Record { operator, price, opened_at, keys: &keys })?;

        let (request, response) = excerpts(evidence);
        Ok(Signed {
            operator: Account(operator),
            client: Account(session.client),
            session_id,
            service_id: service.id.into(),
            category: service.category,
            node_key: Account(key),
            key_replaced: key != operator && key != self.chain.node_signer(operator).await?,
            outcome: receipt.outcome,
            price: self.money(session.asset, price),
            time: Time(receipt.time),
            request,
            response,
        })
    }

    /// The same, and then the proof. A bad proof leaves the receipt standing against the node.
    pub async fn examine(&self, evidence: &Evidence, checker: &Checker) -> Result<Examined> {
        let signed = self.signed(evidence).await?;
        let proof = checker.check(evidence, &signed.category).await;
        let not_proved = proof.as_ref().err().map(ToString::to_string);
        Ok(Examined { signed, proved: proof.ok().flatten(), not_proved })
    }

    /// An operator can make its whole history too long to read, so the likely times come first.
    async fn node_keys(
        &self,
        operator: Address,
        wanted: Address,
        opened_at: Timestamp,
        stated: Timestamp,
    ) -> Result<Vec<(Address, Timestamp)>> {
        let registry = self.at().endpoint_registry;
        for time in [opened_at, stated.max(opened_at)] {
            let call = EndpointRegistry::nodeSignerAtCall { operator, timestamp: U256::from(time) };
            if self.read(registry, call).await? == wanted {
                return Ok(vec![(wanted, time)]);
            }
        }
        let history = self.read(registry, EndpointRegistry::nodeSignerHistoryCall { operator });
        Ok(history.await?.into_iter().map(|key| (key.signer, key.since.to())).collect())
    }
}

fn excerpts(evidence: &Evidence) -> (String, String) {
    let response = evidence.response();
    match (evidence.request(), Transcript::read(response)) {
        (Request::Tool { name, arguments }, _) => {
            (excerpt(name, &canonical_json(arguments).unwrap_or_default()), excerpt("", response))
        }
        (Request::Http { method, target, body }, transcript) => {
            let answer = transcript.map(|read| excerpt(&read.head.status.to_string(), read.body));
            (excerpt(&format!("{method} {target}"), body), answer.unwrap_or_default())
        }
    }
}

fn excerpt(label: &str, content: &[u8]) -> String {
    let whole = format!("{label} {}", String::from_utf8_lossy(content));
    let mut letters = whole.split_whitespace().flat_map(|word| [" ", word]).flat_map(str::chars);
    let start: String = letters.by_ref().skip(1).take(EXCERPT_CHARS).collect();
    if letters.next().is_some() { start + "… (the file has the rest)" } else { start }
}
