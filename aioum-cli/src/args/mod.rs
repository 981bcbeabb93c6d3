//! Arguments that several commands share.

mod key;
mod network;

pub use self::{key::KeyArgs, network::NetworkArgs};
