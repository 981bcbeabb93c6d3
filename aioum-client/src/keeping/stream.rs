//! A paid response that is passed on as it comes, and held against its receipt at the end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use aioum_core::{Amount, Outcome, SignedReceipt, wire::http::End};
use bytes::Bytes;
use tokio::{sync::mpsc, time::timeout};

use super::{
    Ending, Exchange, Fallback, Late, Pending,
    seen::{ENOUGH, Seen},
};
use crate::{
    Response,
    error::{Error, Result},
    response::{Piece, Source},
    result::{Bill, Body},
    store::KEPT_BYTES,
    tasks::hand_over,
};

/// How far reading may run ahead of the caller.
const PIECES_AHEAD: usize = 4;
/// Once its agent is closing, a body that nobody reads is hung up on after this long.
const UNREAD: Duration = Duration::from_secs(1);
/// How long a hang-up waits for bytes that are on their way. They show that the node did serve.
const LINGER: Duration = Duration::from_millis(250);
/// Up to this length a stream can start again for a repeat. Under a key, all that can be stored is.
const REPEATABLE: usize = 1 << 20;

/// A response that has begun. However it is dropped, its call is brought to an end.
pub(crate) struct Stream {
    exchange: Option<Exchange>,
    response: Option<reqwest::Response>,
    seen: Seen,
}

/// Passes a stream on to one caller.
struct Pump {
    stream: Box<Stream>,
    pieces: mpsc::Sender<Piece>,
    /// Whether the caller is reading the body whole, and so has nothing until it has all.
    wants_whole: Arc<AtomicBool>,
    /// The longest wait for each piece, and for the receipt.
    patience: Duration,
    price: Amount,
    fallback: Fallback,
}

enum Stop {
    /// The body ended, or its connection broke.
    Ended,
    Stalled,
    CallerLeft,
}

impl Stream {
    pub(super) fn new(exchange: Exchange, response: reqwest::Response) -> Self {
        let mut seen = Seen::new(&response, if exchange.keyed { KEPT_BYTES } else { REPEATABLE });
        seen.hung_up = exchange.watch.give_up.is_cancelled();
        Self { exchange: Some(exchange), response: Some(response), seen }
    }

    /// `patience` is the longest wait for each piece, and for the receipt.
    pub fn into_response(self: Box<Self>, patience: Duration, fallback: Fallback) -> Response {
        let session = self.exchange().session.clone();
        let ticket = session.ticket();
        let price = session.asset.amount(ticket.price);
        let bill = Bill {
            operator: Some(session.terms.operator),
            session: Some(session.id),
            ..Bill::new(Outcome::Ok, price)
        };
        let (pieces, source) = mpsc::channel(PIECES_AHEAD);
        let wants_whole = Arc::<AtomicBool>::default();
        let source = Source::Checked(source, wants_whole.clone());
        let mut response = Response::new(self.seen.head.clone(), bill, source);
        response.on_failure(move |error| {
            if matches!(error, Error::ResponseTooLarge { .. }) {
                session.operator.window().add_oversized();
            }
        });
        let keeper = fallback.keeper.clone();
        let mut pump = Pump { stream: self, pieces, wants_whole, patience, price, fallback };
        keeper.tasks.spawn(async move {
            let stop = pump.pass_on().await;
            // The caller may be slow to read, and a close does not wait for that.
            drop(ticket);
            pump.end(stop).await;
        });
        response
    }

    /// Stops reading, and asks the node how the call ended.
    pub(super) async fn hang_up(mut self: Box<Self>) -> Ending {
        let linger = async { while self.seen.length < ENOUGH && self.next().await.is_some() {} };
        _ = timeout(LINGER, linger).await;
        self.conclude().await
    }

    fn conclude(&mut self) -> impl Future<Output = Ending> + use<> {
        self.response = None;
        self.exchange.take().expect("it ends once").conclude(Some(self.seen.clone()))
    }

    /// `None` once the body has ended or broken.
    async fn next(&mut self) -> Option<Bytes> {
        let piece = self.response.as_mut()?.chunk().await.ok().flatten();
        match &piece {
            Some(piece) => self.seen.push(piece),
            None => self.response = None,
        }
        piece
    }

    fn exchange(&self) -> &Exchange {
        self.exchange.as_ref().expect("it has not ended")
    }
}

impl Pump {
    async fn pass_on(&mut self) -> Stop {
        // A repeat starts with what came for the caller before it.
        let mut earlier = self.stream.seen.copy.clone().unwrap_or_default().into_iter();
        loop {
            let next = async {
                match earlier.next() {
                    Some(piece) => Some(piece),
                    None => self.stream.next().await,
                }
            };
            let piece = tokio::select! {
                piece = timeout(self.patience, next) => piece,
                () = self.pieces.closed() => return Stop::CallerLeft,
            };
            let piece = match piece {
                Ok(Some(piece)) => piece,
                Ok(None) => return Stop::Ended,
                Err(_) => return Stop::Stalled,
            };
            let unread = async {
                self.fallback.keeper.closing.cancelled().await;
                tokio::time::sleep(UNREAD).await;
            };
            tokio::select! {
                biased;
                sent = self.pieces.send(Piece::Bytes(piece)) => if sent.is_err() {
                    return Stop::CallerLeft;
                },
                () = unread => return Stop::CallerLeft,
            }
        }
    }

    async fn end(mut self, stop: Stop) {
        let wants_whole = self.wants_whole.load(Relaxed);
        self.stream.seen.hung_up = matches!(stop, Stop::CallerLeft);
        let pieces = self.pieces.clone();
        let end = match stop {
            Stop::Ended => self.verify().await,
            Stop::Stalled => Err(self.leave_for_repeat()),
            Stop::CallerLeft if wants_whole => return drop(self.leave_for_repeat()),
            Stop::CallerLeft => {
                drop((pieces, self.pieces));
                return drop(self.stream.hang_up().await);
            }
        };
        _ = pieces.send(Piece::End(end)).await;
    }

    /// Gives the error for the caller, who has not had its answer.
    fn leave_for_repeat(self) -> Error {
        let pending = self.pending();
        let unknown = pending.unknown.clone();
        match self.stream.seen.copy.is_some() {
            true => self.fallback.hold(Late::Stream(self.stream)),
            false => self.fallback.finish(pending, async { self.stream.hang_up().await.into() }),
        }
        unknown
    }

    /// If the connection broke and the node has the whole body, its rest is passed on too.
    async fn verify(mut self) -> Result<Box<SignedReceipt>> {
        let pending = self.pending();
        let watch = self.stream.exchange().watch.clone();
        let session = self.stream.exchange().session.id;
        let fallback = self.fallback.clone();
        let ending = hand_over(self.stream.conclude(), |rest| {
            fallback.finish(pending, async { rest.await.into() });
        });
        let answer = match timeout(self.patience, ending).await {
            Ok(Ending::Answered(answer)) => answer,
            Ok(Ending::Cleared) => return Err(Error::not_served("the node gave no receipt")),
            _ => return Err(Error::unknown(self.price, Some(session), watch.trouble())),
        };
        let seen = &self.stream.seen;
        let receipt = answer.bill.receipt.clone().map(Box::new);
        let receipt = receipt.ok_or(Error::ResultLost { price: self.price })?;
        if receipt.receipt.response_hash == seen.hash() {
            return Ok(receipt);
        } else if let Some((rest, End::Complete)) = seen.rest_in(&answer.body) {
            _ = self.pieces.send(Piece::Bytes(rest)).await;
            return Ok(receipt);
        }
        let error = answer.bill.failure(&Body::Gone);
        self.fallback.hold(Ending::Answered(answer).into());
        Err(error)
    }

    fn pending(&self) -> Pending {
        let Exchange { session, watch, .. } = self.stream.exchange();
        Pending {
            target: session.target.clone(),
            unknown: Error::unknown(self.price, Some(session.id), "the response stopped coming"),
            watch: Some(watch.clone()),
            overdue: None,
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(exchange) = &self.exchange {
            exchange.keeper.clone().tasks.spawn(self.conclude());
        }
    }
}
