//! What a node will not go beyond.

use std::time::Duration;

/// A node's limits of time and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How long a tool may run, or an upstream stay silent, before the call fails unbilled.
    /// The default is 60 seconds.
    pub call_timeout: Duration,
    /// How long a streamed answer may go on. The default is an hour.
    pub stream_timeout: Duration,
    /// The longest request body. The default is 16 MiB.
    pub max_body_bytes: usize,
    /// The most calls at once. The default is 2,048.
    pub max_running_calls: usize,
    /// How long a response is kept for retries. The default is an hour.
    pub response_ttl: Duration,
    /// The longest response that is kept. The default is 1 GiB.
    pub max_stored_response_bytes: usize,
    /// The most that one replica's responses may take in the ledger; the oldest go first. The
    /// default is 2 GiB.
    pub max_stored_bytes: u64,
    /// The most disk that long responses of APIs may take while they are sent and kept. Only those
    /// that have been delivered make room. The default is 4 GiB.
    pub max_spooled_bytes: u64,
    /// How long the node serves on without having seen the chain. The default is 60 seconds.
    pub max_chain_lag: Duration,
    /// How long a shutdown waits for running calls, and then for its claims. The default, `None`,
    /// is a minute more than `call_timeout`.
    pub drain_timeout: Option<Duration>,
    /// How long a replica may be silent before the others go on without it. The default is
    /// 10 seconds.
    pub replica_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            call_timeout: Duration::from_secs(60),
            stream_timeout: Duration::from_secs(3600),
            max_body_bytes: 16 << 20,
            max_running_calls: 2048,
            response_ttl: Duration::from_secs(3600),
            max_stored_response_bytes: 1 << 30,
            max_stored_bytes: 2 << 30,
            max_spooled_bytes: 4 << 30,
            max_chain_lag: Duration::from_secs(60),
            drain_timeout: None,
            replica_timeout: Duration::from_secs(10),
        }
    }
}
