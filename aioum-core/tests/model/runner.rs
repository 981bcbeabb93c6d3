//! Running a world's schedules, and showing that they are worth running.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fmt::Debug,
    thread,
};

use fastrand::Rng;

/// How many schedules the world of one session runs.
pub fn schedules() -> u64 {
    env::var("AIOUM_MODEL_SCHEDULES").map_or(4000, |n| n.parse().unwrap())
}

/// The actions to draw from. Each schedule leaves some rare kinds out, so that the others run deep.
pub fn fill_bag<A: Copy>(rng: &mut Rng, weights: &[(A, u32)]) -> Vec<A> {
    let mut bag = Vec::new();
    for &(action, weight) in weights {
        if weight > 20 || rng.u8(..3) > 0 {
            bag.extend((0..weight).map(|_| action));
        }
    }
    bag
}

/// Plays each seed. `play` panics if an invariant breaks, and gives the situations that it reached.
pub fn explore<S: Debug + Ord + Send>(
    schedules: u64,
    situations: &[S],
    play: impl Fn(u64) -> BTreeSet<S> + Sync,
) {
    let threads = thread::available_parallelism().unwrap().get();
    let run_share = &|first: usize| {
        let mut reached = BTreeMap::new();
        for situation in (first as u64..schedules).step_by(threads).flat_map(&play) {
            *reached.entry(situation).or_insert(0) += 1;
        }
        reached
    };
    let shares: Vec<_> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|n| scope.spawn(move || run_share(n))).collect();
        shares.into_iter().map(|share| share.join().unwrap()).collect()
    });

    // Invariants that no schedule strains would hold for nothing.
    let mut rare = Vec::new();
    for situation in situations {
        let count: u64 = shares.iter().filter_map(|share| share.get(situation)).sum();
        println!("{situation:?}: {count} of {schedules} schedules");
        rare.extend((count * 500 < schedules).then_some(situation));
    }
    assert!(rare.is_empty(), "{rare:?} are hardly ever reached");
}

/// Finds for each flaw a seed at which its invariant is the first to break.
pub fn catch<F: Copy + Debug, I: Copy + Debug + PartialEq>(
    flaws: &[(F, I)],
    play: impl Fn(u64, F) -> Result<(), I>,
) {
    for &(flaw, invariant) in flaws {
        let caught = (0..4000).find(|&seed| play(seed, flaw) == Err(invariant));
        let seed = caught.unwrap_or_else(|| panic!("{flaw:?} never broke {invariant:?}"));
        println!("{flaw:?} breaks {invariant:?} at seed {seed}");
    }
}
