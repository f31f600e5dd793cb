//! The `std::mt19937` generators behind `OpResource::get_cpu_rand_states`.
//!
//! Seeding them all for a call means writing 5 MB, and a library does not say which it draws from.
//! So all are seeded only for an operator's largest call so far, and otherwise those that it has
//! been seen to use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use remx_sdk::Port::{In, Out};
use remx_sdk::rand::{RngCore, SeedableRng};
use remx_sdk::{Call, Random, Stream};

use crate::entry_points::Object;

/// `MX_NUM_CPU_RANDOM_STATES`.
const COUNT: usize = 1024;

/// `uint_fast32_t`.
#[cfg(target_os = "linux")]
type Word = u64;
#[cfg(not(target_os = "linux"))]
type Word = u32;

/// The layout that libstdc++ and libc++ share. Each word holds 32 bits.
#[repr(C)]
struct Twister {
    words: [Word; 624],
    position: usize,
}

impl Twister {
    fn new(mut stream: Stream) -> Self {
        Self { words: std::array::from_fn(|_| stream.next_u32() as Word), position: 0 }
    }
}

struct Generators {
    twisters: Vec<Twister>,
    /// Where each stood after the last call.
    positions: Vec<usize>,
}

impl Generators {
    fn new() -> Self {
        let twisters = (0..COUNT as u64).map(|seed| Twister::new(Stream::seed_from_u64(seed)));
        Self { twisters: twisters.collect(), positions: vec![0; COUNT] }
    }

    fn seed(&mut self, count: usize, random: Random) {
        for index in 0..count {
            self.twisters[index] = Twister::new(random.stream(index));
            self.positions[index] = 0;
        }
    }

    /// One past the last generator that has moved since this was last asked.
    fn used(&mut self) -> usize {
        let mut used = 0;
        for (index, (twister, known)) in self.twisters.iter().zip(&mut self.positions).enumerate() {
            if std::mem::replace(known, twister.position) != twister.position {
                used = index + 1;
            }
        }
        used
    }
}

/// Calls that overlap each take a set.
fn idle() -> MutexGuard<'static, Vec<Generators>> {
    static IDLE: Mutex<Vec<Generators>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What one operator has been seen to do with the generators.
#[derive(Default)]
pub struct Randomness {
    largest_call: AtomicUsize,
    used: AtomicUsize,
}

impl Randomness {
    /// Lends `body` generators that follow from the call's random numbers.
    pub fn forward<T>(&self, call: &Call, body: impl FnOnce(Object) -> T) -> T {
        let ports = (0..call.input_count()).map(In).chain((0..call.output_count()).map(Out));
        let size = 1 + ports.map(|port| call.size(port)).sum::<usize>();
        let is_largest = self.largest_call.fetch_max(size, Relaxed) < size;
        let count = if is_largest { COUNT } else { self.used.load(Relaxed) };
        self.lend(|generators| generators.seed(count, call.random()), body)
    }

    /// A backward kernel has no random numbers of its own, so it goes on from its forward pass.
    pub fn backward<T>(&self, body: impl FnOnce(Object) -> T) -> T {
        self.lend(|_| {}, body)
    }

    fn lend<T>(&self, prepare: impl FnOnce(&mut Generators), body: impl FnOnce(Object) -> T) -> T {
        let reused = idle().pop();
        let mut generators = reused.unwrap_or_else(Generators::new);
        prepare(&mut generators);
        let result = body(generators.twisters.as_mut_ptr().cast());
        self.used.fetch_max(generators.used(), Relaxed);
        idle().push(generators);
        result
    }
}
