//! The keys from which kernels derive their random streams: a seed, and the number of the draw.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind};

struct Generators {
    /// As in MXNet, a program that sets none gets 0.
    seed: u32,
    devices: BTreeMap<(bool, i32), [u64; 2]>,
}

static GENERATORS: Mutex<Generators> = Mutex::new(Generators { seed: 0, devices: BTreeMap::new() });

fn with_generators<R>(action: impl FnOnce(&mut Generators) -> R) -> R {
    let _running = super::fork::hold_off();
    action(&mut GENERATORS.lock())
}

fn generator(device: Device) -> (bool, i32) {
    (device.kind == DeviceKind::GPU, device.id)
}

/// Restarts every device, each with a stream of its own.
pub fn seed_all(seed: u32) {
    with_generators(|generators| *generators = Generators { seed, devices: BTreeMap::new() });
}

/// Restarts one device. Devices given the same seed draw the same numbers.
pub fn seed_device(seed: u32, device: Device) {
    with_generators(|generators| generators.devices.insert(generator(device), [seed.into(), 0]));
}

pub(super) fn next_key(device: Device) -> [u64; 2] {
    with_generators(|generators| {
        let start = [u64::from(generators.seed) | (device.id as u64) << 32, 0];
        let key = generators.devices.entry(generator(device)).or_insert(start);
        key[1] += 1;
        *key
    })
}
