//! The `std::mt19937` generators behind `OpResource::get_cpu_rand_states`.
//!
//! Seeding them for a call means writing 5 MB, and few operators draw from them. A library does not
//! say which do, so an operator gets fresh ones at its first call, and later only if it has drawn.

use std::ffi::c_ulong;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use remx_sdk::rand::{RngCore, SeedableRng};
use remx_sdk::{Random, Stream};

use crate::entry_points::Object;

/// `MX_NUM_CPU_RANDOM_STATES`.
const COUNT: usize = 1024;

/// The layout that libstdc++ and libc++ share. Each word holds 32 bits.
#[repr(C)]
struct Twister {
    words: [c_ulong; 624],
    position: usize,
}

impl Twister {
    fn new(stream: &mut Stream) -> Self {
        Self { words: std::array::from_fn(|_| stream.next_u32().into()), position: 0 }
    }
}

struct Generators {
    twisters: Vec<Twister>,
    /// Where each stood after the last call.
    positions: Vec<usize>,
}

impl Generators {
    fn new(mut stream: Stream) -> Self {
        let twisters = (0..COUNT).map(|_| Twister::new(&mut stream)).collect();
        Self { twisters, positions: vec![0; COUNT] }
    }

    fn reseed(&mut self, mut stream: Stream) {
        self.twisters.fill_with(|| Twister::new(&mut stream));
        self.positions.fill(0);
    }

    fn have_moved(&mut self) -> bool {
        let mut moved = false;
        for (twister, known) in self.twisters.iter().zip(&mut self.positions) {
            moved |= std::mem::replace(known, twister.position) != twister.position;
        }
        moved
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
    has_run: AtomicBool,
    has_drawn: AtomicBool,
}

impl Randomness {
    /// Lends `body` the generators. A backward pass has no `random`, and goes on from its forward.
    pub fn lend<T>(&self, random: Option<Random>, body: impl FnOnce(Object) -> T) -> T {
        let reused = idle().pop();
        let mut generators = match (reused, random) {
            (None, Some(random)) => Generators::new(random.stream(0)),
            (None, None) => Generators::new(Stream::seed_from_u64(0)),
            (Some(mut generators), random) => {
                let may_draw = !self.has_run.load(Relaxed) || self.has_drawn.load(Relaxed);
                if let Some(random) = random.filter(|_| may_draw) {
                    generators.reseed(random.stream(0));
                }
                generators
            }
        };
        let result = body(generators.twisters.as_mut_ptr().cast());
        self.has_drawn.fetch_or(generators.have_moved(), Relaxed);
        self.has_run.store(true, Relaxed);
        idle().push(generators);
        result
    }
}
