//! Every answer but success: a status and `{error}`.

use std::time::Duration;

use aioum_chain::{Error, Revert};
use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

#[derive(Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    message: String,
    /// The name of the contract's error, for programs.
    revert: Option<&'static str>,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), revert: None, retry_after: None }
    }

    /// The caller's fault.
    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such route")
    }

    pub fn not_post() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes POST")
    }

    /// Adds the name of a contract's error.
    pub fn naming(self, revert: &Revert) -> Self {
        Self { revert: revert.name(), ..self }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}; {hint}", self.message), ..self }
    }
}

impl From<Error> for Refusal {
    /// The relay's own faults are logged in full, and callers learn only their kind.
    fn from(error: Error) -> Self {
        let (status, message) = match &error {
            Error::Reverted(revert) => return Self::bad(error.to_string()).naming(revert),
            Error::AmbiguousSignature | Error::GasTooHigh { .. } => {
                return Self::bad(error.to_string());
            }
            Error::Unconfirmed { tx_hash, .. } => (
                StatusCode::GATEWAY_TIMEOUT,
                format!(
                    "transaction {tx_hash} is not mined yet; repeat the request to wait for it"
                ),
            ),
            Error::GasBudgetSpent { .. } => {
                (StatusCode::SERVICE_UNAVAILABLE, "the relay's daily gas budget is spent".into())
            }
            Error::InsufficientFunds { .. } | Error::FeeTooHigh { .. } => {
                (StatusCode::SERVICE_UNAVAILABLE, "the relay cannot pay for gas now".into())
            }
            Error::Unreachable(_) | Error::Refused { .. } | Error::BadReply { .. } => {
                (StatusCode::BAD_GATEWAY, "the relay's RPC endpoint has failed".into())
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "the relay's store or key has failed".into()),
        };
        tracing::error!(%error, "a call was not relayed");
        Self::new(status, message)
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::bad(format!("the body is not valid: {error}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!({"error": self.message});
        if let Some(name) = self.revert {
            body["revert"] = name.into();
        }
        let wait = self.retry_after.map(|wait| [(header::RETRY_AFTER, wait.as_secs() + 1)]);
        let allow =
            (self.status == StatusCode::METHOD_NOT_ALLOWED).then_some([(header::ALLOW, "POST")]);
        (self.status, wait, allow, Json(body)).into_response()
    }
}
