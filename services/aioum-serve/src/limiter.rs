//! How often each caller may ask.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// Bounds the limiter's memory. While this many callers are behind, new ones wait.
const MAX_CALLERS: usize = 65_536;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A steady rate, and how far ahead of it a caller may get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    /// Requests a minute.
    pub per_minute: NonZeroU32,
    /// Requests at once, from a caller that has been quiet.
    pub burst: NonZeroU32,
}

/// Applies one [`RateLimit`] to each IPv4 address and each IPv6 /64.
#[derive(Debug)]
pub struct RateLimiter {
    interval: Duration,
    allowance: Duration,
    callers: Mutex<Callers>,
}

#[derive(Debug, Default)]
struct Callers {
    /// When each caller's past requests will have been paid off at the steady rate.
    clear_at: HashMap<IpAddr, Instant>,
    swept: Option<Instant>,
}

impl RateLimiter {
    /// A limiter that has seen nobody.
    pub fn new(limit: RateLimit) -> Self {
        let interval = Duration::from_secs(60) / limit.per_minute.get();
        Self { interval, allowance: interval * (limit.burst.get() - 1), callers: Mutex::default() }
    }

    /// Counts a request made at `now`, or says how long its caller has to wait.
    pub fn check(&self, caller: IpAddr, now: Instant) -> Result<(), Duration> {
        let caller = match caller.to_canonical() {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        if callers.swept.is_none_or(|swept| now >= swept + SWEEP_INTERVAL) {
            callers.clear_at.retain(|_, clear_at| *clear_at > now);
            callers.swept = Some(now);
        }
        let clear_at = match callers.clear_at.get(&caller) {
            None if callers.clear_at.len() >= MAX_CALLERS => return Err(SWEEP_INTERVAL),
            known => known.map_or(now, |clear_at| now.max(*clear_at)),
        };
        if clear_at > now + self.allowance {
            return Err(clear_at - now - self.allowance);
        }
        callers.clear_at.insert(caller, clear_at + self.interval);
        Ok(())
    }
}
