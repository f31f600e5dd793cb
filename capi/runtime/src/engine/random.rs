//! What follows from `mx.random.seed`: MXNet's twisters, and the keys of counter-based generators,
//! which are a seed and the number of the draw.

use std::cell::Cell;
use std::collections::BTreeMap;

use remx_abi::{Device, DeviceKind, PARALLEL_TWISTERS, Result, TwisterState, ensure};

use crate::array::holder;
use crate::base::Mutex;

/// MXNet multiplies a seed by this (`src/resource.cc`).
const SEED_FACTOR: u32 = 127;

struct Generators {
    /// As in MXNet, a program that sets none gets 0. A forked child has its own.
    seed: u64,
    /// Since the seed was set.
    forks: u64,
    keys: BTreeMap<(bool, i32), [u64; 2]>,
    /// Those of the CPU, which all its contexts share; and of each GPU, for kernels that it lacks.
    twister_seeds: BTreeMap<Option<i32>, TwisterSeeds>,
    /// How many seeds have been given out.
    restarts: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct TwisterSeeds {
    serial: u32,
    /// Of the first parallel twister. The others count up from it.
    parallel: u32,
    /// Tells one use of the same seeds from the next.
    restart: u64,
}

impl Generators {
    const fn new(seed: u32, restarts: u64) -> Self {
        Self {
            seed: seed as u64,
            forks: 0,
            keys: BTreeMap::new(),
            twister_seeds: BTreeMap::new(),
            restarts,
        }
    }

    fn twister_seeds(&mut self, gpu: Option<i32>) -> TwisterSeeds {
        let first = match gpu {
            None => (self.seed as u32).wrapping_mul(SEED_FACTOR),
            Some(id) => mix(self.seed, id as u64 + 1) as u32,
        };
        let seeds = TwisterSeeds { serial: first, parallel: first, restart: self.restarts };
        *self.twister_seeds.entry(gpu).or_insert(seeds)
    }
}

/// They are seeded when they are first wanted, since all take 2.5 MB.
struct Twisters {
    seeds: TwisterSeeds,
    serial: Vec<TwisterState>,
    parallel: Vec<TwisterState>,
}

static GENERATORS: Mutex<Generators> = Mutex::new(Generators::new(0, 0));
/// Held while a kernel draws, so it has a lock of its own.
static TWISTERS: parking_lot::Mutex<BTreeMap<Option<i32>, Twisters>> =
    parking_lot::Mutex::new(BTreeMap::new());

thread_local! {
    /// Which of the process's forks this thread has made last.
    static OWN_FORK: Cell<u64> = const { Cell::new(0) };
}

fn key_owner(device: Device) -> (bool, i32) {
    (device.kind == DeviceKind::GPU, device.id)
}

fn twister_owner(device: Device) -> Option<i32> {
    (device.kind == DeviceKind::GPU).then_some(device.id)
}

/// SplitMix64's output number `index`.
fn mix(seed: u64, index: u64) -> u64 {
    let sum = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let sum = (sum ^ sum >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let sum = (sum ^ sum >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    sum ^ sum >> 31
}

/// Restarts every device. Each GPU gets a stream of its own.
pub fn seed_all(seed: u32) {
    let mut generators = GENERATORS.lock();
    *generators = Generators::new(seed, generators.restarts + 1);
}

/// Restarts one device. Devices given the same seed draw the same numbers.
pub fn seed_device(seed: u32, device: Device) {
    let mut generators = GENERATORS.lock();
    generators.keys.insert(key_owner(device), [seed.into(), 0]);
    (generators.forks, generators.restarts) = (0, generators.restarts + 1);
    // With a context, MXNet does not multiply the serial twister's seed.
    let (parallel, restart) = (seed.wrapping_mul(SEED_FACTOR), generators.restarts);
    let seeds = TwisterSeeds { serial: seed, parallel, restart };
    generators.twister_seeds.insert(twister_owner(device), seeds);
}

/// Call before each `fork`. The parent's own numbers stay as they are.
pub(super) fn count_fork() {
    let mut generators = GENERATORS.lock();
    generators.forks += 1;
    OWN_FORK.set(generators.forks);
}

/// Gives a forked child streams that follow from its parent's, and are unlike its siblings'.
pub(super) fn branch_off() {
    let branch = |seed: u64| mix(!seed, OWN_FORK.get());
    let Generators { seed, forks, keys, twister_seeds, restarts } = &mut *GENERATORS.lock();
    (*seed, *forks, *restarts) = (branch(*seed), 0, *restarts + 1);
    keys.values_mut().for_each(|[seed, _]| *seed = branch(*seed));
    for seeds in twister_seeds.values_mut() {
        let first = branch(seeds.parallel.into()) as u32;
        *seeds = TwisterSeeds { serial: first, parallel: first, restart: *restarts };
    }
}

pub(super) fn next_key(device: Device) -> [u64; 2] {
    let mut generators = GENERATORS.lock();
    let start = [generators.seed ^ (device.id as u64) << 32, 0];
    let key = generators.keys.entry(key_owner(device)).or_insert(start);
    key[1] += 1;
    *key
}

pub(crate) enum Wanted {
    Serial,
    Parallel(usize),
}

pub(crate) fn with_twisters(
    device: Device,
    wanted: Wanted,
    draw: impl FnOnce(&mut [TwisterState]) -> Result<()>,
) -> Result<()> {
    ensure!(!holder::is_drawing(), "the twisters are already lent");
    let (_running, mut all) = (crate::base::fork::hold_off(), TWISTERS.lock());
    let seeds = GENERATORS.lock().twister_seeds(twister_owner(device));
    let unseeded = || Twisters { seeds, serial: Vec::new(), parallel: Vec::new() };
    let own = all.entry(twister_owner(device)).or_insert_with(unseeded);
    if std::mem::replace(&mut own.seeds, seeds) != seeds {
        own.serial.clear();
        own.parallel.clear();
    }
    let (twisters, first, count) = match wanted {
        Wanted::Serial => (&mut own.serial, seeds.serial, 1),
        Wanted::Parallel(count) => (&mut own.parallel, seeds.parallel, count),
    };
    ensure!(count <= PARALLEL_TWISTERS, "there are {PARALLEL_TWISTERS} twisters, not {count}");
    let missing = twisters.len()..count;
    twisters.try_reserve(missing.len())?;
    twisters.extend(missing.map(|index| TwisterState::new(first.wrapping_add(index as u32))));
    holder::while_drawing(|| draw(&mut twisters[..count]))
}
