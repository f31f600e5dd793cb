use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Frame, Outcome, RSliceMut};

/// Since 1.1. The state of a 32-bit Mersenne Twister (Matsumoto and Nishimura, 1998).
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct TwisterState {
    /// Not yet tempered. They are twisted before the first of them is drawn.
    pub words: [u32; 624],
    /// How many words have been drawn since the seed.
    pub drawn: u64,
}

impl TwisterState {
    /// As `std::mt19937(seed)`.
    pub fn new(seed: u32) -> Self {
        let mut word = seed;
        let words = std::array::from_fn(|index| {
            let next = (word ^ word >> 30).wrapping_mul(1_812_433_253);
            std::mem::replace(&mut word, next.wrapping_add(index as u32 + 1))
        });
        Self { words, drawn: 0 }
    }
}

/// Since 1.1. How many parallel twisters a device has.
pub const PARALLEL_TWISTERS: usize = 1024;

/// Since 1.1. What a kernel does with the twisters while it has them. It must not call a frontend.
#[repr(C)]
#[derive(StableAbi)]
pub struct Drawing {
    pub context: *mut c_void,
    pub run: unsafe extern "C" fn(
        context: *mut c_void,
        twisters: RSliceMut<'_, TwisterState>,
    ) -> Outcome<()>,
}

/// Since 1.1. A table of the host: MXNet's generators, those of the device of a call's output. One
/// call has them at a time, and the next goes on where it has left them.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = TwistersRef)))]
pub struct TwistersTable {
    /// Lends the one serial twister: MXNet's `kRandom`.
    pub serial: unsafe extern "C" fn(frame: Frame, drawing: Drawing) -> Outcome<()>,
    /// Lends the first `count` parallel twisters: MXNet's `kParallelRandom`.
    #[sabi(last_prefix_field)]
    pub parallel: unsafe extern "C" fn(frame: Frame, count: usize, drawing: Drawing) -> Outcome<()>,
}
named_table!(TwistersRef, "twisters");
