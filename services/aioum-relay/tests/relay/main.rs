//! The facilitator and the bundler against a real Anvil and the real contracts.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod account;
mod bundler;
mod deposits;
mod exact;
mod faults;
mod limits;
mod routes;
mod scene;
