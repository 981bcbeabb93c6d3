//! A paid response that is passed on as it comes, and held against its receipt at the end.

use std::time::Duration;

use aioum_core::{
    Amount, B256, Outcome, SignedReceipt,
    wire::http::{End, Transcript, TranscriptHasher},
};
use bytes::Bytes;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Ending, Exchange, Ticket, reply::transcript_hasher};
use crate::{
    Response,
    error::{Error, Result},
    response::{Head, Piece, Source},
    result::{Answer, Bill, Body},
};

/// How far reading may run ahead of the caller.
const PIECES_AHEAD: usize = 4;
/// Once its agent is closing, a body that nobody reads is hung up on after this long.
const UNREAD: Duration = Duration::from_secs(1);

/// However it is dropped, its call is brought to an end.
pub(crate) struct Stream {
    exchange: Option<Exchange>,
    response: Option<reqwest::Response>,
    head: Head,
    hasher: TranscriptHasher,
    length: usize,
}

impl Stream {
    pub(super) fn new(exchange: Exchange, response: reqwest::Response) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers());
        let (head, hasher) = (Head::new(status, headers), transcript_hasher(status, headers));
        let (exchange, response) = (Some(exchange), Some(response));
        Self { exchange, response, head, hasher, length: 0 }
    }

    /// `patience` is the longest wait for each piece, and for the receipt.
    pub fn into_response(
        self: Box<Self>,
        ticket: Option<Ticket>,
        price: Amount,
        patience: Duration,
        closing: &CancellationToken,
    ) -> Response {
        let Exchange { keeper, session, .. } = self.exchange.as_ref().expect("it has not ended");
        let outcome = if self.head.status < 400 { Outcome::Ok } else { Outcome::Failed };
        let (operator, session) = (Some(session.terms.operator), Some(session.id));
        let bill = Bill { operator, session, ..Bill::new(outcome, price) };
        let (pieces, source) = mpsc::channel(PIECES_AHEAD);
        let response = Response::new(self.head.clone(), bill, Source::Checked(source));
        let (keeper, closing) = (keeper.clone(), closing.clone());
        keeper.tasks.spawn(async move {
            let mut stream = self;
            if stream.pass_on(&pieces, patience, &closing).await {
                // The caller may be slow to read, and a close does not wait for that.
                drop(ticket);
                let end = stream.verify(&pieces, price, patience).await;
                _ = pieces.send(Piece::End(end)).await;
            }
        });
        response
    }

    /// Until the body ends or breaks. False if the caller has left.
    async fn pass_on(
        &mut self,
        pieces: &mpsc::Sender<Piece>,
        patience: Duration,
        closing: &CancellationToken,
    ) -> bool {
        let Some(mut response) = self.response.take() else { return false };
        loop {
            let piece = tokio::select! {
                piece = timeout(patience, response.chunk()) => piece,
                () = pieces.closed() => return false,
            };
            let Ok(Ok(Some(piece))) = piece else { return true };
            self.hasher.update(&piece);
            self.length += piece.len();
            let unread = async {
                closing.cancelled().await;
                tokio::time::sleep(UNREAD).await;
            };
            tokio::select! {
                biased;
                sent = pieces.send(Piece::Bytes(piece)) => if sent.is_err() { return false },
                () = unread => return false,
            }
        }
    }

    /// If the connection broke and the node has the whole body, its rest is passed on too.
    async fn verify(
        &mut self,
        pieces: &mpsc::Sender<Piece>,
        price: Amount,
        patience: Duration,
    ) -> Result<Box<SignedReceipt>> {
        let (exchange, seen) = (self.exchange.take().expect("it ends once"), self.seen());
        let (keeper, id, watch) =
            (exchange.keeper.clone(), exchange.session.id, exchange.watch.clone());
        let ending =
            timeout(patience, keeper.tasks.see_through(exchange.conclude(Some(seen)))).await;
        let Answer { bill, body } = match ending {
            Ok(Ending::Answered(answer)) => answer,
            Ok(Ending::Cleared) => return Err(Error::not_served("the node gave no receipt")),
            _ => return Err(Error::unknown(price, Some(id), watch.trouble())),
        };
        let names_seen = bill.receipt.as_ref().is_some_and(|s| s.receipt.response_hash == seen);
        if let Some(rest) = (!names_seen).then(|| self.rest(&body)) {
            let rest = rest.ok_or_else(|| bill.failure(&Body::Gone))?;
            _ = pieces.send(Piece::Bytes(rest)).await;
        }
        bill.receipt.map(Box::new).ok_or(Error::ResultLost { price })
    }

    /// What a complete transcript has beyond the bytes that came, if it starts with them.
    fn rest(&self, transcript: &Body) -> Option<Bytes> {
        let Body::Whole(bytes) = transcript else { return None };
        let Transcript { head, body, end } = Transcript::read(bytes)?;
        let ((came, rest), mut hasher) =
            (body.split_at_checked(self.length)?, TranscriptHasher::new(&head));
        hasher.update(came);
        (end == End::Complete && hasher.finish(end) == self.seen()).then(|| bytes.slice_ref(rest))
    }

    fn seen(&self) -> B256 {
        self.hasher.finish(End::Complete)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(exchange) = self.exchange.take() {
            exchange.keeper.clone().tasks.spawn(exchange.conclude(Some(self.seen())));
        }
    }
}
