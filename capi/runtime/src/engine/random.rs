//! The keys from which kernels derive their random streams: a seed, and the number of the draw.

use std::cell::Cell;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind};

struct Generators {
    /// As in MXNet, a program that sets none gets 0. A forked child has its own.
    seed: u64,
    /// Since the seed was set.
    forks: u64,
    devices: BTreeMap<(bool, i32), [u64; 2]>,
}

impl Generators {
    const fn new(seed: u32) -> Self {
        Self { seed: seed as u64, forks: 0, devices: BTreeMap::new() }
    }
}

static GENERATORS: Mutex<Generators> = Mutex::new(Generators::new(0));

thread_local! {
    /// Which of the process's forks this thread has made last.
    static OWN_FORK: Cell<u64> = const { Cell::new(0) };
}

fn with_generators<R>(action: impl FnOnce(&mut Generators) -> R) -> R {
    let _running = crate::base::fork::hold_off();
    action(&mut GENERATORS.lock())
}

fn generator(device: Device) -> (bool, i32) {
    (device.kind == DeviceKind::GPU, device.id)
}

/// Restarts every device, each with a stream of its own.
pub fn seed_all(seed: u32) {
    with_generators(|generators| *generators = Generators::new(seed));
}

/// Restarts one device. Devices given the same seed draw the same numbers.
pub fn seed_device(seed: u32, device: Device) {
    with_generators(|generators| {
        generators.devices.insert(generator(device), [seed.into(), 0]);
        generators.forks = 0;
    });
}

/// Call before each `fork`. The parent's own numbers stay as they are.
pub(super) fn count_fork() {
    OWN_FORK.set(with_generators(|generators| {
        generators.forks += 1;
        generators.forks
    }));
}

/// Gives a forked child streams that follow from its parent's, and are unlike its siblings'.
pub(super) fn branch_off() {
    // SplitMix64's increment and first multiplier.
    let branch = |seed: u64| {
        let sum = seed.wrapping_add(OWN_FORK.get().wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (sum ^ sum >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    };
    with_generators(|Generators { seed, forks, devices }| {
        (*seed, *forks) = (branch(*seed), 0);
        devices.values_mut().for_each(|[seed, _]| *seed = branch(*seed));
    });
}

pub(super) fn next_key(device: Device) -> [u64; 2] {
    with_generators(|generators| {
        let start = [generators.seed ^ (device.id as u64) << 32, 0];
        let key = generators.devices.entry(generator(device)).or_insert(start);
        key[1] += 1;
        *key
    })
}
