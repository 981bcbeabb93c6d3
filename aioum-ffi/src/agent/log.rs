//! Hands the library's log to the host's.
//!
//! Lines go through a queue and a thread of their own, so that no payment waits for a log handler.

use std::{
    io, mem,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU8, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use tracing::{Level, Metadata};
use tracing_subscriber::{filter::dynamic_filter_fn, fmt, prelude::*};

use super::process::{Foreign, Process};
use crate::{AioumError, Result};

/// Lines past this many are dropped until the host catches up.
const QUEUED_LINES: usize = 4096;

/// How much a line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, uniffi::Enum)]
#[repr(u8)]
pub enum LogLevel {
    Debug = 10,
    Info = 20,
    Warning = 30,
    Error = 40,
}

/// Takes the library's log, one line at a time, on a thread of the library's. No line holds a key.
#[uniffi::export(with_foreign)]
pub trait LogSink: Send + Sync {
    fn log(&self, level: LogLevel, message: String);
}

pub(super) enum Entry {
    Line(LogLevel, String),
    Flushed(mpsc::Sender<()>),
}

type Queue = (&'static Process, SyncSender<Entry>);

static LOWEST: AtomicU8 = AtomicU8::new(u8::MAX);
static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);

/// Sends the lines of `level` and above to `sink`, in place of any earlier one.
#[uniffi::export]
pub fn set_log_sink(sink: Arc<dyn LogSink>, level: LogLevel) -> Result<()> {
    let process = Process::get()?;
    let sink = Foreign::new(sink, process);
    let (sender, entries) = mpsc::sync_channel(QUEUED_LINES);
    let forward = move || {
        for entry in entries {
            match entry {
                Entry::Line(level, message) => sink.call(|sink| sink.log(level, message)),
                Entry::Flushed(waiter) => drop(waiter),
            }
        }
    };
    thread::Builder::new().name("aioum-log".into()).spawn(forward).map_err(AioumError::internal)?;
    let earlier = queue().replace((process, sender));
    // A parent's channel may have been locked, by a thread that the fork left behind.
    mem::forget(earlier.filter(|(owner, _)| !owner.is_this_one()));
    LOWEST.store(level as u8, Relaxed);

    // Our own crates alone, since an HTTP library would log an RPC URL with its API key.
    let filter = dynamic_filter_fn(|event, _| {
        event.target().starts_with("aioum") && level_of(event) as u8 >= LOWEST.load(Relaxed)
    });
    let lines = fmt::layer().without_time().with_level(false).with_target(false).with_writer(Lines);
    // It fails only if it is installed already.
    let _ = tracing_subscriber::registry().with(lines.with_filter(filter)).try_init();
    Ok(())
}

/// Waits until the lines so far have been handed over.
pub(super) fn flush(limit: Duration) {
    let (waiter, flushed) = mpsc::channel();
    enqueue(Entry::Flushed(waiter));
    let _ = flushed.recv_timeout(limit);
}

pub(super) fn queue() -> MutexGuard<'static, Option<Queue>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn enqueue(entry: Entry) {
    if let Some((owner, queue)) = &*queue()
        && owner.is_this_one()
    {
        let _ = queue.try_send(entry);
    }
}

fn level_of(event: &Metadata<'_>) -> LogLevel {
    match *event.level() {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warning,
        Level::INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    }
}

struct Lines;

impl fmt::MakeWriter<'_> for Lines {
    type Writer = LogLevel;

    fn make_writer(&self) -> LogLevel {
        LogLevel::Info
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> LogLevel {
        level_of(event)
    }
}

/// Is handed one whole line at a time.
impl io::Write for LogLevel {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        enqueue(Entry::Line(*self, String::from_utf8_lossy(line).trim().to_owned()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
