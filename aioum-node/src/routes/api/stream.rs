//! Passing a body on as it comes, and deciding what it costs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use aioum_core::{
    Outcome, SignedReceipt,
    wire::{
        Refused,
        http::{End, Head, TranscriptHasher},
    },
};
use axum::body::{Body, Bytes};
use futures_util::stream;
use tokio::{sync::mpsc, time};
use tokio_util::sync::CancellationToken;

use crate::{
    Limits,
    sessions::Ticket,
    upstream::{Break, Rest},
};

/// How long an open-ended stream has to end after its buyer has hung up.
const GRACE: Duration = Duration::from_secs(1);

/// A call's transcript as it grows: always hashed, and kept while it is short enough to store.
#[derive(Debug)]
pub(super) struct Recording {
    ticket: Ticket,
    hasher: TranscriptHasher,
    kept: Option<Vec<u8>>,
    limits: Limits,
}

#[derive(Debug)]
struct Pump {
    recording: Recording,
    rest: Box<Rest>,
    buyer: mpsc::Sender<Result<Bytes, Break>>,
    /// Whether any of the body has been written to the buyer's connection.
    delivered: Arc<AtomicBool>,
    has_length: bool,
}

impl Recording {
    pub fn new(ticket: Ticket, head: &Head<'_>, limits: Limits) -> Self {
        Self { ticket, hasher: TranscriptHasher::new(head), kept: Some(head.to_bytes()), limits }
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.hasher.update(piece);
        let limit = self.limits.max_stored_response_bytes;
        self.kept.take_if(|kept| kept.len() + piece.len() > limit);
        self.kept.iter_mut().for_each(|kept| kept.extend_from_slice(piece));
    }

    pub async fn finish(mut self, billed: bool, end: End) -> Result<SignedReceipt, Refused> {
        self.kept.iter_mut().for_each(|kept| kept.push(end as u8));
        let outcome = if billed { Outcome::Ok } else { Outcome::Failed };
        self.ticket
            .finish(outcome, self.hasher.finish(end), self.kept.unwrap_or_default().into())
            .await
    }
}

/// The body for the buyer: `first`, which is recorded already, and then the rest.
pub(super) fn start(
    recording: Recording,
    first: Bytes,
    rest: Box<Rest>,
    has_length: bool,
    halt: &CancellationToken,
) -> Body {
    let (buyer, mut pieces) = mpsc::channel(1);
    if !first.is_empty() {
        drop(buyer.try_send(Ok(first)));
    }
    let delivered = Arc::new(AtomicBool::new(false));
    let pump = Pump { recording, rest, buyer, delivered: delivered.clone(), has_length };
    tokio::spawn(halt.clone().run_until_cancelled_owned(pump.run()));
    Body::from_stream(stream::poll_fn(move |cx| {
        pieces.poll_recv(cx).map(|piece| piece.inspect(|_| delivered.store(true, Relaxed)))
    }))
}

impl Pump {
    async fn run(mut self) {
        let (ending, connected) = match self.pass_on().await {
            Some(ending) => (ending, true),
            None => (self.read_on().await, false),
        };
        let billed = match ending {
            Ok(()) => true,
            Err(Break::Endless) => self.delivered.load(Relaxed) && self.rest.is_under_way(),
            Err(cause) => {
                tracing::warn!("a stream is not billed, because {cause}");
                false
            }
        };
        let end = if ending.is_ok() { End::Complete } else { End::Cut };
        let limit = self.recording.limits.call_timeout;
        let stored = self.recording.finish(billed, end).await.map(drop).or(Err(Break::Failed));
        // The body ends in an error, so that no client takes a part for the whole.
        if let Err(cause) = ending.and(stored).and(connected.then_some(()).ok_or(Break::Endless)) {
            drop(self.buyer.send_timeout(Err(cause), limit).await);
        }
    }

    /// Gives how the body ended, or `None` if the buyer hung up or stopped reading first.
    async fn pass_on(&mut self) -> Option<Result<(), Break>> {
        loop {
            let piece = tokio::select! {
                piece = self.rest.next() => piece,
                () = self.buyer.closed() => return None,
            };
            let Ok(Some(piece)) = piece else { return Some(piece.map(drop)) };
            self.recording.push(&piece);
            let sent = self.buyer.send_timeout(Ok(piece), self.recording.limits.call_timeout).await;
            self.rest.resume();
            sent.ok()?;
        }
    }

    /// A buyer whose connection broke will ask again, so an answer that can end is let end.
    async fn read_on(&mut self) -> Result<(), Break> {
        let open_ended = !self.has_length && self.delivered.load(Relaxed);
        let wait = if open_ended { GRACE } else { self.recording.limits.call_timeout + GRACE };
        let to_the_end = async {
            while let Some(piece) = self.rest.next().await? {
                self.recording.push(&piece);
            }
            Ok(())
        };
        time::timeout(wait, to_the_end).await.unwrap_or(Err(Break::Endless))
    }
}
