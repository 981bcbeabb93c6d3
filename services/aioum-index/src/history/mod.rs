//! From events to records, without IO.

mod draft;
pub mod events;
mod records;

pub use self::{
    draft::{Draft, Named},
    records::{Dispute, Entry, Hour, Operator, Rating, Record, Service, Session, Step, Sums},
};
