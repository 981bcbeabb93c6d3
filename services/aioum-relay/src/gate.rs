//! The limits that a request passes before the chain hears of it.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use aioum_serve::{RateLimit, RateLimiter};
use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{ConnectInfo, Request},
    http::{HeaderMap, StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::refusal::Refusal;

/// The requests that one promise covers: the first, and two more while its transfer is pending.
const PROMISED_REQUESTS: u8 = 3;
const PROMISE_LIFE: Duration = Duration::from_secs(3600);
/// Bounds the memory for promises that nobody takes up.
const MAX_PROMISES: usize = 65_536;

/// What callers may ask of a relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Requests from one address. The default is 600 a minute, and 200 at once.
    pub rate: RateLimit,
    /// Requests that are worked on at once, from all callers. The default is 256.
    pub max_in_flight: u16,
    /// The longest body. The default is 16 KiB, and an open by a key takes under 1 KiB.
    pub max_body_bytes: usize,
    /// How long a body may take to arrive. The default is 10 s.
    pub body_timeout: Duration,
    /// Whether a caller's address is the last one in `X-Forwarded-For`. Set it only behind a proxy
    /// that appends to that header, since anybody can write one.
    pub behind_proxy: bool,
}

impl Default for Limits {
    fn default() -> Self {
        const RATE: RateLimit = RateLimit {
            per_minute: NonZeroU32::new(600).unwrap(),
            burst: NonZeroU32::new(200).unwrap(),
        };
        Self {
            rate: RATE,
            max_in_flight: 256,
            max_body_bytes: 16 << 10,
            body_timeout: Duration::from_secs(10),
            behind_proxy: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Gate {
    limits: Limits,
    limiter: RateLimiter,
    places: Semaphore,
    promises: Mutex<HashMap<String, Promise>>,
}

/// Room that is kept for requests to come.
#[derive(Debug)]
struct Promise {
    made_at: Instant,
    requests: u8,
}

impl Gate {
    pub fn new(limits: Limits) -> Self {
        let places = Semaphore::new(limits.max_in_flight.into());
        Self { limits, limiter: RateLimiter::new(limits.rate), places, promises: Mutex::default() }
    }

    /// Takes a request through every limit, and gives its JSON body.
    pub async fn admit<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<(T, SemaphorePermit<'_>), Refusal> {
        let (_, body) = self.read(request).await?;
        Ok((serde_json::from_slice(&body)?, self.enter()?))
    }

    /// Lets later requests that name `key` past the rate, because their caller will rely on them.
    pub fn promise(&self, key: String) {
        let mut promises = self.promises.lock().unwrap_or_else(PoisonError::into_inner);
        if promises.len() >= MAX_PROMISES {
            let mut times: Vec<_> = promises.values().map(|promise| promise.made_at).collect();
            let median = *times.select_nth_unstable(MAX_PROMISES / 2).1;
            promises.retain(|_, promise| promise.made_at > median);
        }
        promises.insert(key, Promise { made_at: Instant::now(), requests: PROMISED_REQUESTS });
    }

    /// As [`admit`](Self::admit), but a request that was promised is not counted, and waits for a
    /// place ahead of all others.
    pub async fn admit_promised<T: DeserializeOwned>(
        &self,
        request: Request,
        key_of: impl FnOnce(&T) -> Option<String>,
    ) -> Result<(T, SemaphorePermit<'_>), Refusal> {
        let (head, body) = request.into_parts();
        let parsed = self.read_body(body).await.and_then(|body| Ok(serde_json::from_slice(&body)?));
        if parsed.as_ref().ok().and_then(key_of).is_some_and(|key| self.redeem(&key)) {
            return Ok((parsed?, self.places.acquire().await.expect("the gate is never closed")));
        }
        self.count(&head)?;
        Ok((parsed?, self.enter()?))
    }

    fn redeem(&self, key: &str) -> bool {
        let mut promises = self.promises.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(promise) = promises.get_mut(key) else { return false };
        let holds = promise.requests > 0 && promise.made_at.elapsed() < PROMISE_LIFE;
        promise.requests = promise.requests.saturating_sub(1);
        holds
    }

    /// Counts a request against its caller's rate, and reads it.
    pub async fn read(&self, request: Request) -> Result<(Parts, Bytes), Refusal> {
        let (head, body) = request.into_parts();
        self.count(&head)?;
        Ok((head, self.read_body(body).await?))
    }

    fn count(&self, Parts { extensions, headers, .. }: &Parts) -> Result<(), Refusal> {
        let peer = extensions.get::<ConnectInfo<SocketAddr>>();
        let peer = peer.expect("the server names each peer").ip();
        let caller = forwarded_for(headers).filter(|_| self.limits.behind_proxy).unwrap_or(peer);
        self.limiter.check(caller, Instant::now()).map_err(|wait| {
            let message = format!("the limit is {} requests a minute", self.limits.rate.per_minute);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(wait)
        })
    }

    async fn read_body(&self, body: Body) -> Result<Bytes, Refusal> {
        let Limits { max_body_bytes, body_timeout, .. } = self.limits;
        match tokio::time::timeout(body_timeout, to_bytes(body, max_body_bytes)).await {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(_)) => Err(Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body must arrive whole, in at most {max_body_bytes} bytes"),
            )),
            Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")),
        }
    }

    /// A place among the requests that are being worked on.
    pub fn enter(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        self.places.try_acquire().map_err(|_| {
            let message = format!("{} requests are under way already", self.limits.max_in_flight);
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(Duration::ZERO)
        })
    }
}

fn forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let last = headers.get_all("x-forwarded-for").iter().next_back()?;
    last.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
}
