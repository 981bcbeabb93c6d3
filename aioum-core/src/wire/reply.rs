//! What a node answers.
//!
//! A call that has an outcome is answered with a [`header::RECEIPT`]: status 200 and the response,
//! or status 410 if the response is no longer stored. From `/mcp` the response is the JSON-RPC
//! `result`, and from `/cancel` it is the whole body. Any other answer is a [`Refused`].

use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{
    header::{self, HeaderError},
    request::to_json,
};
use crate::{Operation, SignedReceipt, Units, decimal, node::Refusal};

const GONE: u16 = 410;
/// A stranger's words are cut here before they reach an error or a log.
const LONGEST_MESSAGE: usize = 500;

/// Why a node did not serve a request, in `error.data.reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// There was no payment.
    PaymentRequired,
    /// The node does not see the session on chain.
    UnknownSession,
    /// The session is for something else.
    ForeignSession,
    /// The signature or MAC is wrong.
    BadPayment,
    /// The vouchers do not cover the call.
    Underpaid,
    /// The voucher is above the deposit that the node sees.
    OverDeposit,
    /// The session takes no more calls.
    Closed,
    /// The request may not be made from there, or without proof.
    Forbidden,
    /// The id belongs to another request.
    Conflict,
    /// Try again.
    Busy,
    /// The call was billed, and its response is no longer stored.
    Gone,
    /// The body is not JSON.
    ParseError,
    /// The body is not a JSON-RPC request.
    InvalidRequest,
    /// There is no such method.
    UnknownMethod,
    /// There is no such tool.
    UnknownTool,
    /// The parameters or the payment are malformed.
    InvalidParams,
    /// The body is over the limit.
    TooLarge,
    /// The node, or something in front of it, failed. Reasons from later releases read as this.
    #[serde(other)]
    Internal,
}

impl Reason {
    /// The HTTP status that goes with it.
    pub fn status(self) -> u16 {
        match self {
            Self::PaymentRequired
            | Self::UnknownSession
            | Self::ForeignSession
            | Self::BadPayment
            | Self::Underpaid
            | Self::OverDeposit
            | Self::Closed => 402,
            Self::ParseError | Self::InvalidRequest | Self::InvalidParams => 400,
            Self::UnknownMethod | Self::UnknownTool => 404,
            Self::Forbidden => 403,
            Self::Conflict => 409,
            Self::Gone => GONE,
            Self::TooLarge => 413,
            Self::Internal => 500,
            Self::Busy => 503,
        }
    }

    /// JSON-RPC's own code where it has one, and otherwise the HTTP status.
    pub fn code(self) -> i32 {
        match self {
            Self::ParseError => -32700,
            Self::InvalidRequest => -32600,
            Self::UnknownMethod => -32601,
            Self::UnknownTool | Self::InvalidParams => -32602,
            Self::Internal => -32603,
            other => other.status().into(),
        }
    }
}

/// An answer without a receipt. It is not signed, so it proves nothing and ends no call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    /// The kind.
    pub reason: Reason,
    /// The node's words.
    pub message: String,
    /// The voucher that the node asks for.
    pub required: Option<Units>,
}

impl Refused {
    /// A refusal that names no amount.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), required: None }
    }

    /// The JSON-RPC answer to request `id`. For a 402, see
    /// [`PaymentNeeded`](super::PaymentNeeded).
    pub fn body(&self, id: &RawValue) -> Vec<u8> {
        envelope(id, "error", &to_json(&self.error_object()))
    }

    pub(super) fn error_object(&self) -> Value {
        let mut data = json!({"reason": self.reason});
        if let Some(required) = self.required {
            data["required"] = required.to_string().into();
        }
        json!({"code": self.reason.code(), "message": self.message, "data": data})
    }

    /// Reads any answer that has no receipt, a proxy's error page included.
    pub fn read(status: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            error: ErrorObject,
        }
        #[derive(Deserialize)]
        struct ErrorObject {
            message: String,
            data: Data,
        }
        #[derive(Deserialize)]
        struct Data {
            reason: Reason,
            #[serde(default, with = "decimal::option")]
            required: Option<Units>,
        }
        match serde_json::from_slice::<Body>(body) {
            Ok(Body { error: ErrorObject { message, data } }) => {
                let printable = message.chars().filter(|c| !c.is_control());
                let message = printable.take(LONGEST_MESSAGE).collect();
                Self { reason: data.reason, message, required: data.required }
            }
            Err(_) => {
                let reason = if status == 413 { Reason::TooLarge } else { Reason::Internal };
                Self::new(reason, format!("HTTP {status} with neither a receipt nor a reason"))
            }
        }
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { required: refusal.required(), ..Self::new(refusal.reason(), refusal.to_string()) }
    }
}

/// The JSON-RPC answer to request `id`, with `result`'s bytes exactly as they were hashed.
pub fn result_body(id: &RawValue, result: &[u8]) -> Vec<u8> {
    envelope(id, "result", result)
}

fn envelope(id: &RawValue, key: &str, value: &[u8]) -> Vec<u8> {
    let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":"#);
    [head.as_bytes(), value, b"}"].concat()
}

/// An answer with a receipt, not yet verified. Pass it to [`Payer::receive`](crate::Payer::receive).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply<'a> {
    /// The receipt.
    pub receipt: SignedReceipt,
    /// The bytes that the receipt should name, unless the node no longer has them.
    pub response: Option<&'a [u8]>,
}

/// Why an answer does not end its call.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ReplyError {
    #[error("the node refused: {0}")]
    Refused(Refused),
    #[error("the node's receipt is unreadable: {0}")]
    Receipt(#[from] HeaderError),
    #[error("the node's answer is not a JSON-RPC result: {0}")]
    Body(#[from] serde_json::Error),
}

impl<'a> Reply<'a> {
    /// Reads the answer to a tool call or a cancel. `receipt` is its [`header::RECEIPT`].
    pub fn read(
        operation: Operation,
        status: u16,
        receipt: Option<&[u8]>,
        body: &'a [u8],
    ) -> Result<Self, ReplyError> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            result: &'a RawValue,
        }
        let receipt = receipt.ok_or_else(|| ReplyError::Refused(Refused::read(status, body)))?;
        let receipt: SignedReceipt = header::decode(receipt)?;
        let response = match operation {
            _ if status == GONE => None,
            // The tool gave no answer, so what stands in the body is only words for a person.
            _ if !receipt.receipt.outcome.has_response() => Some(&[][..]),
            Operation::Cancel => Some(body),
            Operation::Call => {
                Some(serde_json::from_slice::<Envelope>(body)?.result.get().as_bytes())
            }
        };
        Ok(Self { receipt, response })
    }
}
