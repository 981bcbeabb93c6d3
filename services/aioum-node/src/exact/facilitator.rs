//! Asking an x402 facilitator.

use std::{fmt, time::Duration};

use aioum_chain::Url;
use aioum_core::{
    exact::Invalid,
    wire::{
        Reason, Refused,
        x402::{SETTLEMENT_PENDING, SettleResponse, VerifyResponse},
    },
};
use aioum_io::http;
use reqwest::{StatusCode, header::RETRY_AFTER};
use serde::de::DeserializeOwned;

use super::Purchase;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 64 * 1024;
const MAX_WORDS: usize = 200;

/// Its URL may hold an API key, so it is never printed.
pub(super) struct Facilitator {
    client: reqwest::Client,
    url: Url,
}

/// What a facilitator said when it was asked to settle.
#[derive(Debug)]
pub(super) enum Settling {
    /// It has made the transfer, in this transaction.
    Done(String),
    /// It has sent the transfer, which is not mined yet.
    Pending,
    /// It will not send the transfer.
    Rejected,
    /// It has sent nothing, and asks for this pause.
    Throttled(Duration),
    /// It may have sent the transfer or not.
    Unknown,
}

/// Why there is no verdict.
enum Fault {
    Throttled(Duration),
    Unavailable,
    Broken,
}

impl Facilitator {
    pub fn new(url: Url) -> Self {
        Self { client: http::client(), url }
    }

    pub async fn verify(&self, purchase: &Purchase) -> Result<(), Refused> {
        let failed = || {
            Refused::new(Reason::Internal, "the node's facilitator has failed; nothing was paid")
        };
        let verdict: VerifyResponse = match self.post("verify", purchase, TIMEOUT).await {
            Ok(verdict) => verdict,
            Err(Fault::Throttled(_) | Fault::Unavailable) => return Err(busy()),
            Err(Fault::Broken) => return Err(failed()),
        };
        if verdict.is_valid {
            return Ok(());
        }
        let redact = |words: String| http::redact(&self.url, &words);
        let reason = buyers_fault(verdict.invalid_reason.map(redact)).ok_or_else(failed)?;
        let words = verdict.invalid_message.map(|words| format!(": {}", redact(words)));
        Err(Refused::new(Reason::BadPayment, reason + &words.unwrap_or_default()))
    }

    pub async fn settle(&self, purchase: &Purchase, limit: Duration) -> Settling {
        match self.post::<SettleResponse>("settle", purchase, limit.min(TIMEOUT)).await {
            Ok(settled) if settled.success => Settling::Done(shortened(&settled.transaction)),
            Ok(settled) if settled.error_reason.as_deref() == Some(SETTLEMENT_PENDING) => {
                Settling::Pending
            }
            Ok(failed) => {
                buyers_fault(failed.error_reason).map_or(Settling::Unknown, |_| Settling::Rejected)
            }
            Err(Fault::Throttled(pause)) => Settling::Throttled(pause),
            Err(Fault::Unavailable | Fault::Broken) => Settling::Unknown,
        }
    }

    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        purchase: &Purchase,
        limit: Duration,
    ) -> Result<T, Fault> {
        let broken = |cause: String| {
            let cause = http::redact(&self.url, &cause);
            tracing::error!(route, cause, "the facilitator has failed");
            Fault::Broken
        };
        let mut url = self.url.clone();
        url.path_segments_mut().or(Err(Fault::Broken))?.pop_if_empty().push(route);
        let request = self.client.post(url).timeout(limit).json(&purchase.for_facilitator());
        let response = request.send().await.map_err(http::describe).map_err(broken)?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            tracing::warn!(route, "the facilitator is throttling this node");
            let asked = response.headers().get(RETRY_AFTER);
            let seconds = asked.and_then(|value| value.to_str().ok()?.trim().parse::<u16>().ok());
            return Err(Fault::Throttled(Duration::from_secs(seconds.unwrap_or(0).into())));
        }
        let body = http::read_body(response, MAX_REPLY_BYTES).await;
        let body = body.map_err(http::describe).map_err(broken)?.unwrap_or_default();
        // Some facilitators give a verdict on a bad payment with status 400.
        let verdict =
            serde_json::from_slice(&body).ok().filter(|_| matches!(status.as_u16(), 200 | 400));
        verdict.ok_or_else(|| {
            let fault = broken(format!("HTTP {status}: {}", String::from_utf8_lossy(&body)));
            if status == StatusCode::SERVICE_UNAVAILABLE { Fault::Unavailable } else { fault }
        })
    }
}

/// The answer to a payment that the facilitator has no room for.
pub(super) fn busy() -> Refused {
    let words = "the node's facilitator takes no more payments now; nothing has run or been paid, \
        so send the request again, or pay by session";
    Refused::new(Reason::Busy, words)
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
    Some(reason)
}

fn shortened(words: &str) -> String {
    words.chars().filter(|letter| !letter.is_control()).take(MAX_WORDS).collect()
}

impl fmt::Debug for Facilitator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Facilitator").finish_non_exhaustive()
    }
}
