//! What came of a streamed response, and whether that is what its receipt bills.

use aioum_core::{
    B256, Outcome,
    wire::http::{End, Transcript, TranscriptHasher},
};
use bytes::Bytes;

use super::reply::{Unverified, transcript_hasher};
use crate::{response::Head, result::Body};

/// A caller that hangs up after this much has had what it wanted, whatever the node can prove.
pub(super) const ENOUGH: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Seen {
    pub head: Head,
    pub length: usize,
    /// All the pieces, until they pass `copy_limit`.
    pub copy: Option<Vec<Bytes>>,
    copy_limit: usize,
    hasher: TranscriptHasher,
    /// Whether the caller chose to stop. It is then given no error.
    pub hung_up: bool,
}

impl Seen {
    pub fn new(response: &reqwest::Response, copy_limit: usize) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers());
        Self {
            head: Head::new(status, headers),
            length: 0,
            copy: Some(Vec::new()),
            copy_limit,
            hasher: transcript_hasher(status, headers),
            hung_up: false,
        }
    }

    pub fn push(&mut self, piece: &Bytes) {
        self.hasher.update(piece);
        self.length += piece.len();
        self.copy.take_if(|_| self.length > self.copy_limit);
        self.copy.iter_mut().for_each(|copy| copy.push(piece.clone()));
    }

    /// What a receipt names if nothing was left out.
    pub fn hash(&self) -> B256 {
        self.hasher.finish(End::Complete)
    }

    /// Counts a billed stream as delivered only if its caller is given no error for it.
    pub fn judge(&self, reply: Unverified) -> Unverified {
        let receipt = &reply.receipt.receipt;
        if receipt.outcome != Outcome::Ok {
            return reply.verified_or_gone();
        } else if receipt.response_hash == self.hash() {
            return match &self.copy {
                Some(copy) => reply.with_response(self.head.clone(), copy.concat().into()),
                None => reply.verified_or_gone().delivered(),
            };
        }
        let reply = reply.verified_or_gone();
        match self.rest_in(&reply.body) {
            Some((_, End::Complete)) => reply,
            Some((_, End::Cut)) if self.hung_up && self.length > 0 => reply,
            None if self.hung_up && self.length >= ENOUGH => reply.delivered(),
            _ => reply.lost(),
        }
    }

    /// What a transcript has beyond the bytes that came, if it starts with them.
    pub fn rest_in(&self, transcript: &Body) -> Option<(Bytes, End)> {
        let Body::Whole(bytes) = transcript else { return None };
        let Transcript { head, body, end } = Transcript::read(bytes)?;
        let (came, rest) = body.split_at_checked(self.length)?;
        let mut hasher = TranscriptHasher::new(&head);
        hasher.update(came);
        (hasher.finish(End::Complete) == self.hash()).then(|| (bytes.slice_ref(rest), end))
    }
}
