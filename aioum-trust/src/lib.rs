//! The roles that make a stranger worth paying.

mod values;

pub use crate::values::{Account, Id, Money, Percent, Period, Time, ValueError, Zai};
