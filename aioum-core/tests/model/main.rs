//! The real `Payer` and `Ledger`, with real keys, under seeded schedules of faults.
//!
//! `AIOUM_MODEL_SCHEDULES` sets how many are run. A failure prints its seed and its actions.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod chain;
mod client;
mod flaw;
mod flawed_node;
mod invariants;
mod liars;
mod node;
mod world;

use std::{collections::BTreeMap, env, thread};

use crate::{flaw::FLAWS, world::World};

#[test]
fn the_rule_holds_under_every_schedule() {
    let schedules: u64 = env::var("AIOUM_MODEL_SCHEDULES").map_or(4000, |n| n.parse().unwrap());
    let threads = thread::available_parallelism().unwrap().get();
    let run_share = |first: usize| {
        let mut reached = BTreeMap::new();
        for seed in (first as u64..schedules).step_by(threads) {
            let mut world = World::new(seed, None);
            if let Err(broken) = world.run() {
                panic!("seed {seed} ({:?}) broke {broken:?}: {:?}", world.cast, world.trace);
            }
            for situation in world.ghost.reached {
                *reached.entry(situation).or_insert(0) += 1;
            }
        }
        reached
    };
    let shares: Vec<_> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|n| scope.spawn(move || run_share(n))).collect();
        shares.into_iter().map(|share| share.join().unwrap()).collect()
    });

    // Invariants that no schedule strains would hold for nothing.
    for situation in invariants::SITUATIONS {
        let count: u64 = shares.iter().filter_map(|share| share.get(&situation)).sum();
        println!("{situation:?}: {count} of {schedules} schedules");
        assert!(count * 500 >= schedules, "{situation:?} is hardly ever reached");
    }
}

#[test]
fn each_tempting_rule_is_caught() {
    for (flaw, invariant) in FLAWS {
        let caught = (0..4000).find(|&seed| World::new(seed, Some(flaw)).run() == Err(invariant));
        let seed = caught.unwrap_or_else(|| panic!("{flaw:?} never broke {invariant:?}"));
        println!("{flaw:?} breaks {invariant:?} at seed {seed}");
    }
}
