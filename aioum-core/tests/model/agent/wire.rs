//! A node's answers as bytes, and what the real readers make of them.

use aioum_core::{
    node::Refusal,
    payer::{Body, Failure, ResponseHead, TryResult},
    wire::{
        Refused, header,
        http::{self, End},
        result_body,
    },
    *,
};
use serde_json::value::RawValue;

use super::world::Kind;
use crate::world::{DOMAIN, NODE_KEY};

/// What every call is made for.
pub const RESULT: &[u8] = br#"{"content":[]}"#;
const ERROR: &[u8] = br#"{"isError":true}"#;

/// What a tool or an upstream server gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    Result,
    Error,
    /// A stream that stopped after this many bytes.
    Cut(usize),
}

impl Response {
    /// The bytes that a receipt names.
    pub fn named(self, kind: Kind) -> Vec<u8> {
        let end = if matches!(self, Self::Cut(_)) { End::Cut } else { End::Complete };
        match kind {
            Kind::Tool => self.body().to_vec(),
            _ => [&head(self.status(), &[]).covered, self.body(), &[end as u8]].concat(),
        }
    }

    fn body(self) -> &'static [u8] {
        match self {
            Self::Result => RESULT,
            Self::Error => ERROR,
            Self::Cut(length) => &RESULT[..length],
        }
    }

    fn status(self) -> u16 {
        if self == Self::Error { 500 } else { 200 }
    }
}

/// `response` is `None` if the node says that it is gone.
pub fn answer(
    operation: Operation,
    kind: Kind,
    receipt: Receipt,
    response: Option<Response>,
) -> TryResult {
    let signed = sign(receipt);
    let read = |status, body| TryResult::read(operation, status, Some(signed.as_bytes()), body);
    match (operation, kind, response) {
        (Operation::Call, Kind::Whole, Some(response)) => {
            let headers = [(header::RECEIPT, &signed[..]), (http::DELIVERY, http::WHOLE)];
            TryResult::read_http(head(response.status(), &headers), whole(response.body()))
        }
        (Operation::Call, Kind::Whole | Kind::Stream, _) => {
            TryResult::read_http(head(409, &[(header::RECEIPT, &signed)]), whole(&[]))
        }
        (_, _, None) => read(if receipt.outcome.has_response() { 410 } else { 200 }, whole(&[])),
        (Operation::Call, _, Some(response)) => {
            read(200, whole(&result_body(RawValue::NULL, response.body())))
        }
        (Operation::Cancel, _, Some(response)) => read(200, whole(&response.named(kind))),
    }
}

/// The answer to a cancel whose payer has the whole stream already.
pub fn receipt_alone(receipt: Receipt) -> TryResult {
    TryResult::read(Operation::Cancel, 204, Some(sign(receipt).as_bytes()), whole(&[]))
}

pub fn too_long(operation: Operation, receipt: Receipt) -> TryResult {
    TryResult::read(operation, 200, Some(sign(receipt).as_bytes()), Body::LongerThan(RESULT.len()))
}

pub fn stream_head() -> ResponseHead {
    head(200, &[(http::DELIVERY, http::STREAM)])
}

pub fn stream_begins() -> TryResult {
    TryResult::read_head(&stream_head()).unwrap()
}

pub fn refusal(refusal: Refusal) -> TryResult {
    TryResult::Failed(Failure::Refused(refusal.reason().status(), Refused::from(refusal)))
}

pub fn no_answer() -> TryResult {
    TryResult::Failed(Failure::NoAnswer("the connection broke".into()))
}

fn head(status: u16, headers: &[(&str, &str)]) -> ResponseHead {
    ResponseHead::new(status, headers.iter().map(|(name, value)| (*name, value.as_bytes())))
}

fn whole(bytes: &[u8]) -> Body {
    Body::Whole(bytes.to_vec().into())
}

fn sign(receipt: Receipt) -> String {
    header::encode(&SignedReceipt::sign_batch(&NODE_KEY, &DOMAIN, &[receipt])[0])
}
