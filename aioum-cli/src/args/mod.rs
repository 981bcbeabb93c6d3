//! Arguments that several commands share.

mod key;
mod listen;
mod network;

pub use self::{
    key::{KeyArgs, SECRET_VARIABLES},
    listen::listen_address,
    network::NetworkArgs,
};
