//! The ways in which a request to an MCP server fails.

use std::{fmt, time::Duration};

use axum::http::StatusCode;
use serde::Deserialize;

use crate::upstream::health::is_away;

pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub(super) const INVALID_PARAMS: i64 = -32602;
/// The code with which FastMCP refuses any request that is past a rate limit.
pub(super) const SERVER_ERROR: i64 = -32000;

/// Once it is masked, a buyer may read each message.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the MCP server cannot be started: {0}")]
    Spawn(String),
    #[error("the MCP server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the MCP server answered HTTP {0}")]
    Status(StatusCode),
    #[error("the MCP server's answer broke off: {0}")]
    Broken(String),
    /// Before the request was sent.
    #[error("the MCP server has exited")]
    Closed,
    #[error("the MCP server ended before it answered ({0})")]
    Exited(String),
    #[error("the MCP server did not answer within {0:?}")]
    Silent(Duration),
    #[error("the MCP server's reply cannot be read: {0}")]
    Unreadable(String),
    #[error("the MCP server's reply is longer than {MAX_MESSAGE_BYTES} bytes")]
    TooLong,
    #[error("the MCP server refused: {}", .0.message)]
    Refused(RpcError),
    #[error("the MCP server has lost its session, and says: {}", .0.message)]
    Forgotten(RpcError),
    #[error("the MCP server is busy with {0} other payers, which is the limit")]
    Full(usize),
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct RpcError {
    pub code: i64,
    #[serde(default)]
    pub message: String,
}

impl Failure {
    pub fn unreadable(error: impl fmt::Display) -> Self {
        Self::Unreadable(error.to_string())
    }

    /// Whether the server cannot have started on the request. For a session that it has
    /// forgotten, MCP asks for 404, and many servers answer 400.
    pub fn is_before_work(&self) -> bool {
        matches!(self, Self::Closed) || matches!(self, Self::Status(s) if s.is_client_error())
    }

    /// Whether the request did not get through, so that the session may well be alive.
    pub fn is_on_the_way(&self) -> bool {
        match self {
            Self::Status(status) => is_away(*status) || *status == StatusCode::TOO_MANY_REQUESTS,
            failure => matches!(failure, Self::Unreachable(_)),
        }
    }
}
