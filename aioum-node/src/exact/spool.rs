//! Where a long answer waits until it has ended and is paid for.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use aioum_chain::unblock;
use axum::body::{Body, Bytes};
use futures_util::stream;
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time,
};

use crate::upstream::Break;

const PIECE_BYTES: usize = 256 * 1024;

/// A folder, and the bytes that spools may still take in it.
#[derive(Clone, Debug)]
pub(crate) struct Spools {
    folder: PathBuf,
    room: Arc<Semaphore>,
}

/// A file with no name, so not even a crash leaves it behind.
#[derive(Debug)]
pub(crate) struct Spool {
    file: File,
    taken: OwnedSemaphorePermit,
}

impl Spools {
    pub fn new(folder: PathBuf, bytes: u64) -> Self {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { folder, room: Arc::new(Semaphore::new(bytes)) }
    }

    /// Adds `piece` to a spool, which the first piece makes.
    pub async fn push(&self, spool: &mut Option<Spool>, piece: &[u8]) -> Result<(), Break> {
        let bytes = piece.len().try_into().unwrap_or(u32::MAX);
        let taken = self.room.clone().try_acquire_many_owned(bytes).map_err(|_| Break::NoRoom)?;
        let spool = match spool {
            Some(spool) => {
                spool.taken.merge(taken);
                spool
            }
            None => {
                let folder = self.folder.clone();
                let file = unblock(move || tempfile::tempfile_in(folder)).await.map_err(failed)?;
                spool.insert(Spool { file: file.into(), taken })
            }
        };
        spool.file.write_all(piece).await.map_err(failed)?;
        // A full disk has to show before the settlement.
        spool.file.flush().await.map_err(failed)
    }
}

impl Spool {
    pub fn length(&self) -> usize {
        self.taken.num_permits()
    }

    /// `first`, and then the file. After `limit` it stops short, so a slow reader frees its room.
    pub fn into_body(self, first: Bytes, limit: Duration) -> Body {
        let (buyer, mut pieces) = mpsc::channel(1);
        tokio::spawn(time::timeout(limit, self.send(first, buyer)));
        Body::from_stream(stream::poll_fn(move |cx| pieces.poll_recv(cx)))
    }

    async fn send(mut self, first: Bytes, buyer: mpsc::Sender<io::Result<Bytes>>) -> Option<()> {
        self.file.rewind().await.map_err(failed).ok()?;
        let mut piece = first;
        while !piece.is_empty() {
            buyer.send(Ok(piece)).await.ok()?;
            let mut next = Vec::with_capacity(PIECE_BYTES);
            self.file.read_buf(&mut next).await.map_err(failed).ok()?;
            piece = next.into();
        }
        Some(())
    }
}

fn failed(error: io::Error) -> Break {
    tracing::error!(%error, "a long answer cannot be kept in the state folder");
    Break::NoRoom
}
