//! Stopping a caller that follows billed redirects round and round.

use std::{collections::HashMap, sync::Mutex};

use aioum_chain::Url;
use aioum_core::Address;

use crate::{Response, lock};

/// No request is paid for that this many billed redirects in a row have led to.
pub(crate) const MOST_HOPS: u32 = 3;
/// Past this many, the redirects that nobody has followed are forgotten.
const REMEMBERED: usize = 4096;

/// The URLs that billed redirects point to.
#[derive(Default)]
pub(crate) struct Redirects(Mutex<HashMap<Url, Trail>>);

/// The billed redirects that have led to a URL.
#[derive(Clone, Copy)]
pub(crate) struct Trail {
    pub hops: u32,
    /// Who billed the last.
    pub operator: Address,
}

impl Redirects {
    /// For a request that is about to be made.
    pub fn trail_to(&self, url: &Url) -> Option<Trail> {
        let mut trails = lock(&self.0);
        if trails.is_empty() { None } else { trails.remove(url) }
    }

    /// A redirect that is free carries a trail on, and makes it no longer.
    pub fn note(&self, url: &Url, before: Option<Trail>, response: &Response) {
        let Some((_, location)) = response.headers.iter().find(|(name, _)| name == "location")
        else {
            return;
        };
        let trail = match response.operator.filter(|_| response.price.units > 0) {
            Some(operator) => {
                Some(Trail { hops: before.map_or(0, |trail| trail.hops) + 1, operator })
            }
            None => before,
        };
        if let (Some(trail), Ok(mut next), 300..400) = (trail, url.join(location), response.status)
        {
            next.set_fragment(None);
            let mut trails = lock(&self.0);
            if trails.len() >= REMEMBERED {
                trails.clear();
            }
            trails.insert(next, trail);
        }
    }
}
