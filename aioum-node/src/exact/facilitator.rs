//! Asking an x402 facilitator.

use std::{fmt, time::Duration};

use aioum_chain::{Url, http};
use aioum_core::{
    exact::{ExactOffer, Invalid, SignedTransfer},
    wire::{
        Reason, Refused,
        x402::{
            AnyPayload, FacilitatorRequest, PaymentPayload, SETTLEMENT_PENDING, SettleResponse,
            VerifyResponse,
        },
    },
};
use serde::de::DeserializeOwned;
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 64 * 1024;
const MAX_WORDS: usize = 200;

/// Its URL may hold an API key, so it is never printed.
pub(super) struct Facilitator {
    client: reqwest::Client,
    url: Url,
}

/// What one request to settle showed.
#[derive(Debug)]
pub(super) enum Settling {
    /// In this transaction.
    Done(String),
    /// The payment is at fault, for this reason of x402's.
    Rejected(String),
    /// The money may yet move.
    Unknown,
}

/// Built from the node's own offer, so nothing of the buyer's but the transfer is passed on.
pub(super) fn request(offer: &ExactOffer, signed: &SignedTransfer) -> FacilitatorRequest {
    let (accepted, payload) = (offer.requirements(), json!(signed));
    FacilitatorRequest {
        x402_version: 2,
        payment_requirements: accepted.clone(),
        payment_payload: AnyPayload::V2(Box::new(PaymentPayload {
            x402_version: 2,
            resource: None,
            accepted,
            payload,
        })),
    }
}

impl Facilitator {
    pub fn new(url: Url) -> Self {
        Self { client: http::client(), url }
    }

    pub async fn verify(&self, request: &FacilitatorRequest) -> Result<(), Refused> {
        let failed = || {
            Refused::new(Reason::Internal, "the node's facilitator has failed; nothing was paid")
        };
        let verdict: VerifyResponse = self.post("verify", request).await.ok_or_else(failed)?;
        if verdict.is_valid {
            return Ok(());
        }
        let reason = buyers_fault(verdict.invalid_reason).ok_or_else(failed)?;
        let words = verdict.invalid_message.map(|words| format!(": {}", shortened(&words)));
        Err(Refused::new(Reason::BadPayment, reason + &words.unwrap_or_default()))
    }

    pub async fn settle(&self, request: &FacilitatorRequest) -> Settling {
        match self.post::<SettleResponse>("settle", request).await {
            Some(settled) if settled.success => Settling::Done(shortened(&settled.transaction)),
            Some(failed) => {
                buyers_fault(failed.error_reason).map_or(Settling::Unknown, Settling::Rejected)
            }
            None => Settling::Unknown,
        }
    }

    /// `None` after logging why there is no usable answer.
    async fn post<T: DeserializeOwned>(&self, route: &str, body: &FacilitatorRequest) -> Option<T> {
        let mut url = self.url.clone();
        url.path_segments_mut().ok()?.pop_if_empty().push(route);
        let answer = async {
            let request = self.client.post(url).timeout(TIMEOUT).json(body);
            let response = request.send().await.map_err(http::describe)?;
            let status = response.status();
            let body = http::read_body(response, MAX_REPLY_BYTES).await.map_err(http::describe)?;
            let body = body.unwrap_or_default();
            // Some facilitators give a verdict on a bad payment with status 400.
            let verdict =
                serde_json::from_slice(&body).ok().filter(|_| matches!(status.as_u16(), 200 | 400));
            verdict.ok_or_else(|| {
                format!("HTTP {status}: {}", shortened(&String::from_utf8_lossy(&body)))
            })
        };
        answer
            .await
            .inspect_err(|cause| tracing::error!(route, cause, "the facilitator has failed"))
            .ok()
    }
}

/// The reason, unless it is about the facilitator or the node's own offer: a 402 for that would
/// have the buyer sign again to no end.
fn buyers_fault(reason: Option<String>) -> Option<String> {
    let reason = shortened(&reason.unwrap_or_default());
    let own = [Invalid::Version(2), Invalid::Scheme, Invalid::Network, Invalid::Requirements("")];
    let is_own = own.iter().any(|own| own.code() == reason) || reason.starts_with("unexpected");
    if is_own || reason.is_empty() {
        tracing::error!(reason, "the facilitator does not serve this node's offer");
        return None;
    }
    (reason != SETTLEMENT_PENDING).then_some(reason)
}

fn shortened(words: &str) -> String {
    words.chars().filter(|letter| !letter.is_control()).take(MAX_WORDS).collect()
}

impl fmt::Debug for Facilitator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Facilitator").finish_non_exhaustive()
    }
}
