//! Folders, the clock, randomness and threads.

use std::{
    fs, io, panic,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use aioum_core::Timestamp;
use tokio::task::{self, JoinHandle};

/// Creates a folder and its missing parents, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Makes the new names in a folder survive a power cut.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    if cfg!(unix) { fs::File::open(Path::new(".").join(path))?.sync_all() } else { Ok(()) }
}

/// This machine's time. Deadlines on chain go by a block's time instead.
pub fn now() -> Timestamp {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Secure random bytes.
///
/// # Panics
/// If the operating system has no random source, since nothing can then be signed safely.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

/// Runs blocking work off the async threads. Once polled, it finishes even if this is dropped.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(task::spawn_blocking(work)).await
}

/// A task's result, as if its work had run here.
pub async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        // The runtime is shutting down, and is about to drop the calling task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
