//! JSON-RPC over HTTP, with retries, for an endpoint whose URL is a secret.

use std::{fmt, time::Duration};

use aioum_core::Bytes;
use aioum_io::http;
use backon::{ExponentialBuilder, Retryable};
use reqwest::StatusCode;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use url::Url;

use crate::{Error, Revert};

const TIMEOUT: Duration = Duration::from_secs(15);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_factor(3.0)
    .with_max_times(3)
    .with_jitter();
const MAX_REPLY_BYTES: usize = 32 << 20;

/// A JSON-RPC endpoint. Its URL may hold an API key, so it is never printed.
#[derive(Clone)]
pub struct Rpc {
    client: reqwest::Client,
    url: Url,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    result: Option<&'a RawValue>,
    error: Option<Refusal>,
}

/// Keeps `null`, which says that there is no such block or receipt, apart from no result at all.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

#[derive(Deserialize)]
struct Refusal {
    code: i64,
    message: String,
    #[serde(default)]
    data: Value,
}

impl Rpc {
    /// An endpoint at that URL. Nothing is sent yet.
    pub fn new(url: Url) -> Self {
        Self { client: http::client(), url }
    }

    /// Makes a request that is safe to repeat, up to four times while no answer comes.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<T, Error> {
        let params = json!(params);
        let once = || self.request_once(method, &params);
        once.retry(BACKOFF).when(|error| matches!(error, Error::Unreachable(_))).await
    }

    /// Makes a request once.
    pub async fn request_once<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: &Value,
    ) -> Result<T, Error> {
        let params = if params.is_null() { &json!([]) } else { params };
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let unreachable = |error| Error::Unreachable(self.redact(&http::describe(error)));
        let request = self.client.post(self.url.clone()).timeout(TIMEOUT).json(&body);
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = http::read_body(response, MAX_REPLY_BYTES).await.map_err(unreachable)?;
        let body = body.ok_or_else(|| {
            Error::bad_reply(method, format!("it is longer than {MAX_REPLY_BYTES} bytes"))
        })?;
        let unusable = |error: serde_json::Error| {
            Error::bad_reply(method, self.redact(&format!("it is not JSON-RPC: {error}")))
        };
        match serde_json::from_slice(&body) {
            Ok(Reply { error: Some(refusal), .. }) => Err(self.classify(method, status, refusal)),
            _ if is_transient(status) => Err(Error::Unreachable(format!("HTTP {status}"))),
            _ if !status.is_success() => Err(Error::Refused {
                method,
                code: status.as_u16().into(),
                message: format!("HTTP {status}"),
            }),
            Ok(Reply { result: Some(result), .. }) => {
                serde_json::from_str(result.get()).map_err(unusable)
            }
            Ok(_) => Err(Error::bad_reply(method, "it has neither a result nor an error")),
            Err(error) => Err(unusable(error)),
        }
    }

    fn classify(&self, method: &'static str, status: StatusCode, refusal: Refusal) -> Error {
        let Refusal { code, message, data } = refusal;
        let says = |phrases: &[&str]| phrases.iter().any(|p| message.to_lowercase().contains(p));
        // Code 3 is the standard. Clients word the reverts and halts that carry no data themselves.
        if code == 3 || says(&["revert", "evm error", "invalid opcode", "out of gas"]) {
            let data = serde_json::from_value::<Bytes>(data).unwrap_or_default();
            return Error::Reverted(Revert::decode(&data));
        }
        let throttled = status == StatusCode::TOO_MANY_REQUESTS
            || code == 429
            || says(&["rate limit", "request rate", "too many requests"]);
        let message = self.redact(&message);
        if throttled {
            Error::Unreachable(message)
        } else {
            Error::Refused { method, code, message }
        }
    }

    fn redact(&self, text: &str) -> String {
        http::redact(&self.url, text)
    }
}

fn is_transient(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

impl fmt::Debug for Rpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rpc").finish_non_exhaustive()
    }
}
