//! The layer without IO, for hosts that do their own networking and storage.

mod deployments;
mod deposit;
mod node;
mod payer;
mod request;
mod values;
mod voucher;

pub use self::{deployments::*, deposit::*, node::*, payer::*, request::*, values::*, voucher::*};
