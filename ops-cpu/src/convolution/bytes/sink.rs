//! What a layer on integers does to its sums before it stores them.

use remx_sdk::DType;
use remx_sdk::simd::{Simd, Vector, hint, hint_write};

use super::{Bytes, Requantize};
use crate::convolution::product::{Place, Sink};

pub struct Integers<'a> {
    pub out: *mut u8,
    pub dtype: DType,
    pub requantize: Option<Requantize<'a>>,
    /// Those of `requantize`, within the range of the type.
    pub limits: [f32; 2],
    /// Whether the sums are `i32`, and must become floats.
    pub converts: bool,
}

// SAFETY: whoever stores through it vouches for having those results to itself.
unsafe impl Sync for Integers<'_> {}

impl Sink for Integers<'_> {
    const OF_INTEGERS: bool = true;
    /// The output has no room for partial sums.
    const BLOCK_DEPTH: usize = usize::MAX;

    #[inline(always)]
    fn expect(&self, at: usize) {
        let size = if matches!(self.dtype, DType::F32 | DType::I32) { size_of::<f32>() } else { 1 };
        hint_write(self.out.wrapping_add(at * size).cast());
        if let Some(Requantize { addend: Some((addend, _)), .. }) = &self.requantize {
            hint(addend.bytes.as_ptr().wrapping_add(at).cast());
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store<S: Simd, const ROWS: usize>(
        &self,
        s: S,
        mut sums: [S::Vector; ROWS],
        to: Place,
    ) {
        let (out, dtype, Place { at, step, filter, count, .. }) = (self.out, self.dtype, to);
        if self.converts {
            for i in 0..ROWS {
                sums[i] = sums[i].convert_integers();
            }
        }
        // SAFETY: the caller's promise, and the addend is as large as the output.
        unsafe {
            if let Some(Requantize { bias, factor, addend, .. }) = &self.requantize {
                let (bias, factor) = (s.load(&bias[filter..]), s.load(&factor[filter..]));
                for i in 0..ROWS {
                    sums[i] = (sums[i] + bias) * factor;
                }
                if let Some((Bytes { bytes, is_signed }, by)) = *addend {
                    for i in 0..ROWS {
                        let from = bytes.as_ptr().add(at + i * step);
                        sums[i] = sums[i] + s.read_some_bytes(from, is_signed, count) * s.splat(by);
                    }
                }
                let (low, high) = (s.splat(self.limits[0]), s.splat(self.limits[1]));
                for i in 0..ROWS {
                    sums[i] = high.min_or(low.max_or(sums[i]));
                }
            }
            if matches!(dtype, DType::F32 | DType::I32) {
                for i in 0..ROWS {
                    s.write_some(sums[i], out.cast::<f32>().add(at + i * step), count);
                }
            } else {
                for i in 0..ROWS {
                    s.write_some_bytes(sums[i].round_ties_even(), out.add(at + i * step), count);
                }
            }
        }
    }
}
