//! Logs, which go to standard error.

use std::{env, io};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{Failure, Result, output::escape};

const VARIABLE: &str = "AIOUM_LOG";

/// Logs AIOUM's own crates alone, since an HTTP library would log an RPC URL with its API key.
pub fn start(verbosity: u8, json: bool) -> Result {
    let level = match env::var(VARIABLE).unwrap_or_default().trim() {
        "" => [Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE][usize::from(verbosity.min(3))],
        name => name.parse().map_err(|_| {
            Failure::usage(format!("{VARIABLE} must be error, warn, info, debug or trace"))
        })?,
    };
    let lines = fmt::layer().with_target(false).log_internal_errors(false);
    let lines = lines.with_writer(move || Stderr { json });
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let filter = Targets::new().with_target("aioum", level);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}

/// Is handed one whole event at a time, and keeps it on one line.
struct Stderr {
    json: bool,
}

impl io::Write for Stderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = if self.json { escape::json } else { escape::line }(text.trim_end()) + "\n";
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
