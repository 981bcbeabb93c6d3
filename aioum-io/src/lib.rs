//! What the core leaves to its host: a clock, randomness, files and threads.

mod system;

pub use crate::system::{create_private_dir, joined, now, random, sync_dir, unblock};
