//! From a node's reply to a receipt and the response that it has to name.

use aioum_chain::http::describe;
use aioum_core::{
    Address, Asset, B256, Operation, ReceiptError, SignedReceipt, response_hash,
    wire::{
        Reason, Refused, Reply, ReplyError, header,
        http::{self, End, TranscriptHasher},
    },
};
use reqwest::header::{HeaderMap, HeaderValue};

use crate::{
    error::excerpt,
    response::Head,
    result::{Answer, Bill, Body},
    transport::Received,
};

/// A reply that is yet to be verified.
pub(super) struct Unverified {
    pub receipt: SignedReceipt,
    /// What to hold against the receipt, or `None` if the node says that the response is gone.
    pub hash: Option<B256>,
    body: Body,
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

    /// Takes the node's word for a response that we chose not to read to its end. A node gains
    /// nothing by that which a short and wrong answer would not gain it.
    pub fn delivered(self) -> Self {
        Self { hash: Some(self.receipt.receipt.response_hash), ..self }
    }

    /// The same, for a response whose bytes went to the caller as they came.
    pub fn streamed(mut self) -> Self {
        if self.hash != Some(self.receipt.receipt.response_hash) {
            self.body = Body::Gone;
        }
        self.delivered()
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
        unproven(error)
    }
}

impl From<ReceiptError> for Trouble {
    fn from(error: ReceiptError) -> Self {
        unproven(error)
    }
}
