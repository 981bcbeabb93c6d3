//! Search, routing and calls at several operators, with real nodes and a real indexer.

/// Opens a stall for each price in USDC, or returns from the test if there is no Anvil.
macro_rules! bazaar {
    ($($price:expr),*) => {
        crate::market::bazaar::Bazaar::open(scene!(), &[$($price),*]).await
    };
}

mod bazaar;
mod disputes;
mod guard;
mod routing;
mod searching;
mod several;
mod traffic;
