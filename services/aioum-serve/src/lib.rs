//! What every AIOUM server needs: a listener, graceful shutdown and rate limits.
//!
//! ```
//! use aioum_serve::{Server, bind, loopback};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), aioum_serve::BindError> {
//! let routes = axum::Router::new().route("/health", axum::routing::get(async || "ok"));
//! let server = Server::start(bind(loopback(0)).await?, routes);
//! server.shutdown(std::time::Duration::from_secs(5)).await;
//! # Ok(())
//! # }
//! ```

mod activity;
mod connections;
mod limiter;
mod repoll;
mod server;
mod turns;

pub use crate::{
    connections::raise_descriptor_limit,
    limiter::{RateLimit, RateLimiter},
    server::{BindError, Listener, Server, bind, loopback},
    turns::{Turn, Turns},
};
