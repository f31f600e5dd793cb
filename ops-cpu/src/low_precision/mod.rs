//! Layers for instructions that multiply four bytes, or two bfloat16, in each 32-bit lane: VNNI,
//! AVX-512 BF16, AMX and NEON's dot product. A lane's bits travel as an `f32`.

pub mod bfloat16;
pub mod depthwise;
mod layer;
mod microkernel;
pub mod simd;
#[cfg(test)]
mod tests;
mod tiles;
mod weights;
mod windows;

use std::ops::Range;

use remx_sdk::simd::Level;

pub use self::layer::multiply;
pub(crate) use self::simd::{ByteUnit, Unit, with_byte_unit};
use self::tiles::Tiles;
pub use self::weights::Weights;

/// The vectors in a panel of filters.
pub const VECTORS: usize = 4;
/// Flipping this bit of a signed byte gives an unsigned one that is so much larger.
pub const SIGN: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Signed weights and, except on NEON, unsigned data, summed as `i32`.
    Bytes,
    /// Summed as `f32`. Subnormal numbers count as zero.
    Bfloat16,
}

/// Instructions that this CPU has for one kind of number.
#[derive(Clone, Copy, Debug)]
pub struct Multiplier {
    level: Level,
    kind: Kind,
    tiles: Option<Tiles>,
}

impl Multiplier {
    pub fn of_bytes(level: Level) -> Option<Self> {
        simd::detect(level, Kind::Bytes)
    }

    pub fn of_bfloat16(level: Level) -> Option<Self> {
        simd::detect(level, Kind::Bfloat16)
    }

    pub fn level(self) -> Level {
        self.level
    }

    /// Whether it takes bytes of the other sign than these.
    pub fn shifts(self, is_signed: bool) -> bool {
        is_signed != simd::takes_signed_data(self.level)
    }

    fn element_size(self) -> usize {
        if self.kind == Kind::Bytes { 1 } else { 2 }
    }

    /// The filters of a whole panel, and the distance between rows of sums.
    fn panel_width(self) -> usize {
        VECTORS * self.level.lanes()
    }
}

/// NHWC images, as the bytes of their elements.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub bytes: &'a [u8],
    /// They are bytes whose [`SIGN`] is flipped on the way, as [`Multiplier::shifts`] asks.
    pub is_shifted: bool,
}

impl Data<'_> {
    fn flip(self) -> u8 {
        if self.is_shifted { SIGN } else { 0 }
    }
}

/// Turns sums into results.
pub trait Output: Sync {
    /// Says that these results will be stored soon.
    fn expect(&self, pixels: Range<usize>, filters: Range<usize>);

    /// `sums` has a row of [`VECTORS`] vectors for each pixel.
    ///
    /// # Safety
    /// Those results must be the caller's to write.
    unsafe fn store(&self, sums: &[f32], pixels: Range<usize>, filters: Range<usize>);
}

fn bytes_mut(lanes: &mut [f32]) -> &mut [u8] {
    // SAFETY: any bits are bytes as well as an `f32`.
    unsafe { lanes.align_to_mut().1 }
}
