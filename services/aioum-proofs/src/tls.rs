//! Asks an HTTPS upstream through a Reclaim attestor.

use std::{collections::BTreeMap, fmt};

use aioum_chain::Url;
use aioum_core::{
    Address, B256,
    evidence::{Attestation, Method, Proof, TlsProof, Upstream},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Prover, program::Program};

const AT_ONCE: usize = 4;

/// Resells one HTTPS resource, with the `aioum-zktls` program.
pub struct TlsProver {
    upstream: Upstream,
    attestor: Url,
    headers: BTreeMap<String, String>,
    program: Program,
}

#[derive(Deserialize)]
struct Attested {
    text: String,
    attestor: Address,
    attestation: Attestation,
}

impl TlsProver {
    /// `attestor` is its WebSocket URL. `headers` are hidden from it and from the proof.
    ///
    /// `url` stands in every proof, so one that could hold a credential is refused.
    pub fn new(
        method: Method,
        url: &str,
        attestor: &str,
        headers: BTreeMap<String, String>,
    ) -> Result<Self, Error> {
        let refuse = |rule: &str| Error::Setup(rule.into());
        let attestor = Url::parse(attestor).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"));
        let attestor =
            attestor.ok_or_else(|| refuse("an attestor's URL starts with wss:// or ws://"))?;
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
        let url = url.ok_or_else(|| refuse("an attested upstream's URL starts with https://"))?;
        let headers: BTreeMap<_, _> =
            headers.iter().map(|(name, value)| (name.trim().into(), value.trim().into())).collect();
        let is_one_line = |text: &String| !text.is_empty() && !text.contains(char::is_control);
        if !headers.keys().chain(headers.values()).all(is_one_line) {
            return Err(refuse("each header's name and value must be one line of text"));
        }
        let has_login = !url.username().is_empty() || url.password().is_some();
        let has_secret = secrets(&headers).any(|secret| url.as_str().contains(secret));
        if has_login || has_secret || url.query().or(url.fragment()).is_some() {
            return Err(refuse(
                "a proof cannot hide any part of the upstream's URL, so it may have no login, \
                 query or key; give credentials as headers",
            ));
        }
        let program = Program::find("AIOUM_ZKTLS", "aioum-zktls", AT_ONCE).installed()?;
        Ok(Self { upstream: Upstream { method, url: url.into() }, attestor, headers, program })
    }
}

impl Prover for TlsProver {
    fn commitment(&self) -> B256 {
        self.upstream.commitment()
    }

    fn input_schema(&self) -> Value {
        match self.upstream.method {
            Method::Get => json!({
                "type": "object",
                "additionalProperties": {"type": ["string", "number", "boolean"]},
            }),
            Method::Post => json!({"type": "object"}),
        }
    }

    async fn prove(&self, arguments: &str) -> Result<(String, Proof), Error> {
        let question = json!({
            "attestor": self.attestor.as_str(),
            "parameters": self.upstream.parameters(arguments)?,
            "headers": self.headers,
            "secrets": secrets(&self.headers).collect::<Vec<_>>(),
        });
        let Attested { text, attestor, attestation } = self.program.ask(&[], &question).await?;
        let proof = Proof::Tls(TlsProof { upstream: self.upstream.clone(), attestation });
        // A proof that fails would count against the node.
        proof.check(arguments, &text, &[attestor])?;
        Ok((text, proof))
    }
}

/// Each header's value, without a scheme such as `Bearer` or a cookie's name.
fn secrets(headers: &BTreeMap<String, String>) -> impl Iterator<Item = &str> {
    /// A shorter part would be found in ordinary text.
    const SHORTEST: usize = 8;
    let may_be_secret = headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("accept"));
    may_be_secret.flat_map(|(_, value)| {
        let parts = value.split([' ', ';', '=']).filter(|part| part.len() >= SHORTEST);
        parts.chain(value.rsplit(' ').next())
    })
}

impl fmt::Debug for TlsProver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TlsProver").field(&self.upstream).finish()
    }
}
