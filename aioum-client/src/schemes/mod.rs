//! The ways to pay. Each is a [`Scheme`](crate::purchase::Scheme).

pub(crate) mod exact;
pub(crate) mod session;
