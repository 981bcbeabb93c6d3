//! What each payer's running calls will cost.
//!
//! A transfer reserves nothing on chain. Without this, one balance would pass the check of any
//! number of calls at once, and pay for one of them.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Mutex,
};

use aioum_core::{Address, Units, exact::Invalid};

use crate::lock;

#[derive(Debug, Default)]
pub(super) struct Funds(Mutex<HashMap<Address, Units>>);

/// A part of a payer's balance that is spoken for, until this is dropped.
#[derive(Debug)]
pub(super) struct Held<'a> {
    funds: &'a Funds,
    payer: Address,
    price: Units,
}

impl Funds {
    pub fn hold(&self, payer: Address, price: Units, balance: Units) -> Result<Held<'_>, Invalid> {
        let mut held = lock(&self.0);
        let free = balance.saturating_sub(held.get(&payer).copied().unwrap_or_default());
        if free < price {
            return Err(Invalid::InsufficientFunds { balance: free, price });
        }
        *held.entry(payer).or_default() += price;
        Ok(Held { funds: self, payer, price })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Entry::Occupied(mut held) = lock(&self.funds.0).entry(self.payer) {
            *held.get_mut() -= self.price;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}
