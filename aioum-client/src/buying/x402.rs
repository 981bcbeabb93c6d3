//! Reading an x402 seller's offers, and answering one.

use aioum_chain::{Network, chain_name};
use aioum_core::{
    exact::{ExactOffer, SignedTransfer},
    wire::{
        Offer, header,
        x402::{META_PAYMENT_RESPONSE, Requirements, SettleResponse},
    },
};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{excerpt, some_of},
    mcp::ToolResult,
    transport::{if_small, tree},
};

/// A seller's whole demand. It is kept as it came, since the seller wants parts of it back.
#[derive(Default)]
pub(super) struct Demand {
    /// What `accepts` in a 402's body offers, which is where a node lists all its sessions.
    in_body: Vec<Offer>,
    x402: Value,
}

/// One entry of a demand, by the `exact` scheme.
pub(super) struct Exact<'a> {
    pub offer: ExactOffer,
    entry: &'a Value,
    demand: &'a Value,
}

impl Demand {
    /// Version 2 is in a header, and version 1 in the body.
    pub fn in_402(headers: &HeaderMap, body: &[u8]) -> Self {
        let header =
            headers.get(header::PAYMENT_REQUIRED).map(|value| header::decode(value.as_bytes()));
        let x402 = header.and_then(Result::ok).unwrap_or_else(|| tree(body));
        Self { in_body: Offer::read_all(if_small(body)), x402 }
    }

    /// Over MCP, a demand is a result that is an error.
    pub fn in_result(result: &ToolResult) -> Option<Self> {
        let mut result = tree(result.is_error.then_some(&result.json)?);
        let text = result["content"][0]["text"].as_str().and_then(|t| serde_json::from_str(t).ok());
        let structured = result.get_mut("structuredContent").map(Value::take);
        let x402 = structured.into_iter().chain(text).find(|x402| x402["accepts"].is_array())?;
        x402["x402Version"].is_u64().then_some(Self { in_body: Vec::new(), x402 })
    }

    pub fn has_offers(&self) -> bool {
        !self.in_body.is_empty() || self.entries().next().is_some()
    }

    pub fn sessions(&self) -> &[Offer] {
        &self.in_body
    }

    /// Those that are settled only after they are served come first.
    pub fn exact(&self) -> Vec<Exact<'_>> {
        let read = |(entry, requirements): (_, Requirements)| {
            let offer = ExactOffer::from_requirements(&requirements).ok()?;
            Some(Exact { offer, entry, demand: &self.x402 })
        };
        let known_version = matches!(self.x402["x402Version"].as_u64(), Some(1 | 2));
        let mut offers: Vec<_> =
            self.entries().filter(|_| known_version).filter_map(read).collect();
        offers.retain(|exact| matches!(exact.flow(), "authorization" | "upfront"));
        offers.sort_by_key(|exact| exact.flow() != "authorization");
        offers
    }

    /// The ways to pay, in a few words.
    pub fn summary(&self, ours: &Network) -> String {
        if self.entries().next().is_none() {
            return "no payment that can be read".into();
        }
        some_of(self.entries().map(|(entry, Requirements { scheme, network, asset, .. })| {
            let chain_id = network.strip_prefix("eip155:").and_then(|id| id.parse().ok());
            let chain = chain_id.map_or(network, chain_name);
            let token = asset.parse().ok().filter(|_| chain == ours.to_string());
            let known = token.and_then(|token| ours.deployments().asset_at(token));
            // On another chain, the seller's word is all there is.
            let stated = entry["extra"]["name"].as_str().filter(|_| token.is_none());
            let name = known.map(|asset| asset.to_string()).or(stated.map(str::to_owned));
            format!("{} on {chain} by {scheme:?}", name.unwrap_or(format!("the token {asset}")))
        }))
    }

    /// Why the seller did not take a payment.
    pub fn complaint(&self) -> String {
        excerpt(self.x402["error"].as_str().unwrap_or("it did not take the payment"))
    }

    fn entries(&self) -> impl Iterator<Item = (&Value, Requirements)> {
        let entries = self.x402["accepts"].as_array().into_iter().flatten();
        entries.filter_map(|entry| Some((entry, Requirements::deserialize(entry).ok()?)))
    }
}

impl Exact<'_> {
    fn flow(&self) -> &str {
        self.entry["extra"]["paymentFlow"].as_str().unwrap_or("authorization")
    }

    /// The payment, in the seller's version, with a place for its [`signed`] transfer.
    pub fn envelope(&self) -> Value {
        let (entry, demand) = (self.entry, self.demand);
        if demand["x402Version"] == 1 {
            return json!({"x402Version": 1, "scheme": entry["scheme"], "network": entry["network"]});
        }
        let mut payment = json!({"x402Version": 2, "accepted": entry});
        for echoed in ["resource", "extensions"].into_iter().filter(|name| !demand[name].is_null())
        {
            payment[echoed] = demand[echoed].clone();
        }
        payment
    }
}

pub(super) fn signed(mut envelope: Value, transfer: &SignedTransfer) -> Value {
    envelope["payload"] = json!(transfer);
    envelope
}

/// The header that carries a payment over HTTP, and its value.
pub(super) fn payment_header(payment: &Value) -> (&'static str, String) {
    let v1 = payment["x402Version"] == 1;
    (if v1 { header::X_PAYMENT } else { header::PAYMENT_SIGNATURE }, header::encode(payment))
}

/// What the seller says became of a payment.
pub(super) fn settlement(
    headers: &HeaderMap,
    result: Option<&ToolResult>,
) -> Option<SettleResponse> {
    let names = [header::PAYMENT_RESPONSE, header::X_PAYMENT_RESPONSE];
    let header =
        names.into_iter().find_map(|name| header::decode(headers.get(name)?.as_bytes()).ok());
    header.or_else(|| SettleResponse::deserialize(&result?.meta[META_PAYMENT_RESPONSE]).ok())
}
