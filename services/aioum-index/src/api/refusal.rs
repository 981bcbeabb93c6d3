//! An error as the API gives it: `{"error": "one sentence"}`.

use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

#[derive(Debug)]
pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, words: impl Display) -> Self {
        Self(status, words.to_string())
    }

    pub fn bad(words: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, words)
    }

    pub fn missing(what: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("the index has no {what}"))
    }
}

/// The cause names files and servers, so it goes to the log alone.
impl From<aioum_sql::Error> for Refusal {
    fn from(error: aioum_sql::Error) -> Self {
        tracing::error!(%error, "cannot read the store");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the index cannot read its store")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
