//! The IO that the core leaves to its host, apart from the chain and the stores: HTTP, files, the
//! clock, randomness and threads.

pub mod fetch;
pub mod files;
mod hello;
pub mod http;
mod system;

pub use crate::{
    hello::{HelloError, verify_node},
    system::{create_private_dir, joined, now, random, sync_dir, unblock},
};
