//! Payment by session: the host of the core's ledgers.
//!
//! The [`Till`] takes each call's payment, the [`Follower`] brings in what the chain shows, the
//! [`Collector`] takes the money, and the [`Evictor`] keeps slots free. They meet in the [`Book`],
//! whose changes go through the [`Journal`] to the store. Replicas that share a store make those
//! changes in [`turns`].

mod account;
mod book;
mod collector;
mod evictor;
mod follower;
mod journal;
mod page;
mod ticket;
mod till;
mod turns;
mod view;

pub(crate) use self::{
    book::Book,
    collector::Collector,
    evictor::Evictor,
    follower::Follower,
    journal::Journal,
    ticket::Ticket,
    till::{Ended, Order, Start, Till},
    view::ChainView,
};
