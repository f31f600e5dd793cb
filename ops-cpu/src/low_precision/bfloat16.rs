//! Layers on bfloat16. Their sums and their epilogue are in float32.

use std::ops::Range;

use remx_sdk::simd::{Simd, Vector, hint, hint_write};

use super::simd::{Bfloat16Unit, with_bfloat16_unit};
use super::{Data, Multiplier, Output, VECTORS, Weights};
use crate::convolution::Convolution;
use crate::subnormals;

/// An array of float32, or else of bfloat16.
#[derive(Clone, Copy)]
pub struct Floats {
    pub start: *mut u8,
    pub is_wide: bool,
}

impl Floats {
    #[inline(always)]
    fn at(self, element: usize) -> *mut u8 {
        self.start.wrapping_add(element * if self.is_wide { 4 } else { 2 })
    }
}

/// `clamp(sum * scale + shift + addend)`. NaN stays NaN.
pub struct Epilogue<'a> {
    /// One for each filter.
    pub scale: Option<&'a [f32]>,
    /// One for each filter.
    pub shift: Option<&'a [f32]>,
    pub addend: Option<Floats>,
    pub limits: [f32; 2],
    pub out: Floats,
}

/// # Safety
/// The output and the addend must have all results, and the output be the caller's to write.
pub unsafe fn run(conv: &Convolution, data: &[u8], weights: &Weights, epilogue: Epilogue) {
    assert!([epilogue.scale, epilogue.shift].iter().flatten().all(|all| all.len() == conv.filters));
    let _flushing = subnormals::flush();
    let results = Results { multiplier: weights.multiplier, filters: conv.filters, epilogue };
    // SAFETY: the caller's promise.
    unsafe { super::multiply(conv, Data { bytes: data, is_shifted: false }, weights, &results) }
}

struct Results<'a> {
    multiplier: Multiplier,
    filters: usize,
    epilogue: Epilogue<'a>,
}

// SAFETY: whoever stores through it vouches for having those results to itself.
unsafe impl Sync for Results<'_> {}

impl Output for Results<'_> {
    fn expect(&self, pixels: Range<usize>, filters: Range<usize>) {
        let Epilogue { addend, out, .. } = self.epilogue;
        for pixel in pixels {
            for at in filters.clone().step_by(32).map(|filter| pixel * self.filters + filter) {
                hint_write(out.at(at).cast());
                addend.inspect(|addend| hint(addend.at(at).cast()));
            }
        }
    }

    unsafe fn store(&self, sums: &[f32], pixels: Range<usize>, filters: Range<usize>) {
        // SAFETY: the caller's promise.
        with_bfloat16_unit!(self.multiplier, u => unsafe { self.store_with(u, sums, pixels, filters) })
    }
}

impl Results<'_> {
    /// # Safety
    /// As for [`Output::store`].
    #[inline(always)]
    unsafe fn store_with<U: Bfloat16Unit>(
        &self,
        u: U,
        sums: &[f32],
        pixels: Range<usize>,
        filters: Range<usize>,
    ) {
        let (s, lanes, Epilogue { scale, shift, addend, limits, out }) =
            (u.simd(), U::Simd::LANES, &self.epilogue);
        let (addend, out, [low, high]) = (*addend, *out, [s.splat(limits[0]), s.splat(limits[1])]);
        assert!(sums.len() >= pixels.len() * VECTORS * lanes && filters.len() <= VECTORS * lanes);
        for first in filters.clone().step_by(lanes) {
            let (count, mut factor, mut term) =
                (lanes.min(filters.end - first), s.splat(1.0), s.splat(0.0));
            if let Some(scale) = scale {
                factor = s.load(&scale[first..]);
            }
            if let Some(shift) = shift {
                term = s.load(&shift[first..]);
            }
            for (row, pixel) in pixels.clone().enumerate() {
                let at = pixel * self.filters + first;
                // SAFETY: the caller's promise, and the assertion above.
                unsafe {
                    let sum =
                        s.read(sums.as_ptr().add(row * VECTORS * lanes + first - filters.start));
                    let value = sum.mul_add(factor, term);
                    let value = match addend {
                        Some(it) if it.is_wide => value + s.read_some(it.at(at).cast(), count),
                        Some(it) => value + u.read_bfloat16(it.at(at).cast(), count),
                        None => value,
                    };
                    let value = high.min_or(low.max_or(value));
                    match out.is_wide {
                        true => s.write_some(value, out.at(at).cast(), count),
                        false => u.write_bfloat16(value, out.at(at).cast(), count),
                    }
                }
            }
        }
    }
}
