//! From a node's reply to a receipt and the response that it has to name.

use aioum_chain::http::describe;
use aioum_core::{
    Address, Asset, B256, Operation, Outcome, ReceiptError, SignedReceipt, response_hash,
    wire::{
        FAULT_CALLER, META_FAULT, Reason, Refused, Reply, ReplyError, header,
        http::{self, End, Transcript, TranscriptHasher},
    },
};
use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Deserialize;

use crate::{
    error::excerpt,
    response::Head,
    result::{Answer, Bill, Body},
    transport::{Received, tree},
};

/// A tool's error is short, so a longer result is not parsed a second time to look for one.
const LONGEST_ERROR: usize = 64 << 10;

/// A reply that is yet to be verified.
pub(super) struct Unverified {
    pub receipt: SignedReceipt,
    /// What to hold against the receipt. If it is `None`, a billed call counts as lost.
    pub hash: Option<B256>,
    pub body: Body,
    head: Option<Head>,
}

/// Why a try did not end its call.
pub(super) enum Trouble {
    Transport(reqwest::Error),
    /// With the HTTP status.
    Refused(u16, Refused),
    Unproven(String),
    /// The call has ended, and a cancel gives its response.
    Ended,
}

impl Unverified {
    /// The answer to a tool call or to a cancel.
    pub fn read(operation: Operation, received: &Received, limit: usize) -> Result<Self, Trouble> {
        let receipt = received.headers.get(header::RECEIPT).map(HeaderValue::as_bytes);
        let read =
            |operation| match Reply::read(operation, received.status, receipt, received.bytes()) {
                Ok(reply) => Ok(reply),
                Err(ReplyError::Refused(refused)) => {
                    Err(Trouble::Refused(received.status, refused))
                }
                Err(other) => Err(unproven(other)),
            };
        let Some(whole) = &received.body else {
            let (receipt, body) = (read(Operation::Cancel)?.receipt, Body::LongerThan(limit));
            return Ok(Self { receipt, hash: None, body, head: None }.delivered());
        };
        let Reply { receipt, response } = read(operation)?;
        let body = response.map_or(Body::Gone, |response| Body::Whole(whole.slice_ref(response)));
        Ok(Self { receipt, hash: response.map(response_hash), body, head: None })
    }

    /// The answer to a paid HTTP request, unless it is a stream.
    pub fn read_http(received: &Received, limit: usize) -> Result<Self, Trouble> {
        let Received { status, headers, body } = received;
        let Some(receipt) = headers.get(header::RECEIPT) else {
            return Err(Trouble::Refused(*status, Refused::read(*status, received.bytes())));
        };
        if headers.get(http::DELIVERY).is_none_or(|delivery| delivery != http::WHOLE) {
            return Err(Trouble::Ended);
        }
        let receipt = header::decode(receipt.as_bytes()).map_err(unproven)?;
        let head = Some(Head::new(*status, headers));
        let Some(body) = body else {
            return Ok(
                Self { receipt, hash: None, body: Body::LongerThan(limit), head }.delivered()
            );
        };
        let mut hasher = transcript_hasher(*status, headers);
        hasher.update(body);
        Ok(Self {
            receipt,
            hash: Some(hasher.finish(End::Complete)),
            body: Body::Whole(body.clone()),
            head,
        })
    }

    /// Counts a billed answer as lost unless it is a whole success. Otherwise a node could bill
    /// any number of errors, each outside the window.
    pub fn only_if_usable(self, is_http: bool) -> Self {
        let receipt = &self.receipt.receipt;
        let is_billed = receipt.outcome == Outcome::Ok && self.hash == Some(receipt.response_hash);
        let Body::Whole(body) = &self.body else { return self };
        let is_usable = || match (&self.head, is_http) {
            (Some(head), _) => head.status < 400,
            (None, true) => Transcript::read(body)
                .is_some_and(|whole| whole.end == End::Complete && whole.head.is_success()),
            (None, false) => body.len() > LONGEST_ERROR || !is_tool_error(body),
        };
        if is_billed && !is_usable() { self.lost() } else { self }
    }

    /// Counts it as lost if it is billed.
    pub fn lost(self) -> Self {
        Self { hash: None, body: Body::Gone, ..self }
    }

    /// Counts it as delivered, for a response that was streamed or was too long to read.
    pub fn delivered(self) -> Self {
        Self { hash: Some(self.receipt.receipt.response_hash), ..self }
    }

    /// The same, with the payer's own copy of the response that the receipt names.
    pub fn with_response(self, head: Head, body: Bytes) -> Self {
        Self { head: Some(head), body: Body::Whole(body), ..self }.delivered()
    }

    /// Drops a body that is not the one which the receipt names.
    pub fn verified_or_gone(self) -> Self {
        let is_named = self.hash == Some(self.receipt.receipt.response_hash);
        if is_named && matches!(self.body, Body::Whole(_)) { self } else { self.lost() }
    }

    /// Whether a call that gave no result says nothing of its operator.
    pub fn is_callers_fault(&self) -> bool {
        let is_mistake = |status| matches!(status, 400..500) && !matches!(status, 401 | 408 | 429);
        match (&self.body, &self.head, self.receipt.receipt.outcome) {
            (Body::Whole(_), Some(head), Outcome::Failed) => is_mistake(head.status),
            (Body::Whole(body), None, Outcome::Failed) => match Transcript::read(body) {
                Some(transcript) => is_mistake(transcript.head.status),
                None => tree(body)["_meta"][META_FAULT] == FAULT_CALLER,
            },
            _ => false,
        }
    }

    /// Call this once the receipt is verified.
    pub fn into_answer(self, asset: Asset, operator: Address) -> Answer {
        let Self { receipt: signed, body, head, .. } = self;
        let bill = Bill {
            operator: Some(operator),
            session: Some(signed.receipt.session_id),
            head,
            ..Bill::new(signed.receipt.outcome, asset.amount(signed.receipt.price))
        };
        Answer { bill: Bill { receipt: Some(signed), ..bill }.into(), body }
    }
}

pub(super) fn transcript_hasher(status: u16, headers: &HeaderMap) -> TranscriptHasher {
    TranscriptHasher::new(&http::Head::new(status, |name| {
        headers.get(name).map(HeaderValue::as_bytes)
    }))
}

fn is_tool_error(result: &[u8]) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Flag {
        #[serde(default)]
        is_error: bool,
    }
    serde_json::from_slice::<Flag>(result).is_ok_and(|flag| flag.is_error)
}

fn unproven(error: impl ToString) -> Trouble {
    Trouble::Unproven(excerpt(&error.to_string()))
}

impl Trouble {
    /// Whether sending the call again is of no use. A node may need time to see a deposit.
    pub fn is_final(&self, deposit_is_new: bool) -> bool {
        let Self::Refused(status, refused) = self else { return matches!(self, Self::Ended) };
        match refused.reason {
            Reason::Busy => false,
            Reason::Internal => !matches!(status, 408 | 429 | 500..),
            Reason::UnknownSession | Reason::OverDeposit => !deposit_is_new,
            _ => true,
        }
    }

    /// Whether the node says that it does not take this session.
    pub fn disowns_session(&self) -> bool {
        matches!(self, Self::Refused(402, _))
    }

    pub fn describe(self) -> String {
        match self {
            Self::Transport(error) => describe(error),
            Self::Refused(_, refused) => format!("the node said: {refused}"),
            Self::Unproven(reason) => reason,
            Self::Ended => "the node did not give the response".into(),
        }
    }
}

impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error)
    }
}

impl From<crate::Error> for Trouble {
    fn from(error: crate::Error) -> Self {
        unproven(error.what_happened())
    }
}

impl From<ReceiptError> for Trouble {
    fn from(error: ReceiptError) -> Self {
        unproven(error)
    }
}
