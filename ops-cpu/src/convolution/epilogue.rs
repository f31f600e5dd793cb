//! What a convolution does to its sums before it stores them.

use std::ops::Range;

use remx_sdk::simd::{MAX_LANES, Simd, Vector, hint, hint_write};

use super::product::{Place, Sink};
use crate::formula_epilogue::FormulaEpilogue;

/// `formula(clamp(sum * scale + shift + addend))`. The clamp leaves NaN as it is.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    /// One for each filter.
    pub scale: Option<&'a [f32]>,
    /// One for each filter.
    pub shift: Option<&'a [f32]>,
    /// As large as the output.
    pub addend: Option<&'a [f32]>,
    pub limits: [f32; 2],
    /// It is applied to whole blocks, after the rest has been to each register.
    pub formula: Option<&'a FormulaEpilogue<'a>>,
}

impl Epilogue<'_> {
    pub const NOTHING: Self = Self {
        scale: None,
        shift: None,
        addend: None,
        limits: [f32::NEG_INFINITY, f32::INFINITY],
        formula: None,
    };

    pub(super) fn check(&self, filters: usize, outputs: usize) {
        let sizes = [(self.scale, filters), (self.shift, filters), (self.addend, outputs)];
        assert!(sizes.iter().all(|(given, size)| given.is_none_or(|given| given.len() == *size)));
    }

    /// The formula does not count.
    pub(super) fn has_only_shift(&self) -> bool {
        self.scale.or(self.addend).is_none() && self.limits == Self::NOTHING.limits
    }

    /// For one vector of filters from `first` on.
    #[inline(always)]
    pub(super) fn of<S: Simd>(&self, s: S, first: usize) -> VectorEpilogue<S> {
        VectorEpilogue {
            s,
            scale: match self.scale {
                Some(scale) => s.load(&scale[first..]),
                None => s.splat(1.0),
            },
            shift: match self.shift {
                Some(shift) => s.load(&shift[first..]),
                None => s.splat(0.0),
            },
            addend: self.addend.map_or(std::ptr::null(), <[f32]>::as_ptr),
            limits: [s.splat(self.limits[0]), s.splat(self.limits[1])],
        }
    }
}

#[derive(Clone, Copy)]
pub struct VectorEpilogue<S: Simd> {
    s: S,
    scale: S::Vector,
    shift: S::Vector,
    addend: *const f32,
    limits: [S::Vector; 2],
}

impl<S: Simd> VectorEpilogue<S> {
    /// Applies it to `count` lanes of `sum`, and writes them to element `at` of the output.
    ///
    /// # Safety
    /// `out` must be the start of the output, and those elements the caller's to write.
    #[inline(always)]
    pub unsafe fn write(self, sum: S::Vector, out: *mut f32, at: usize, count: usize) {
        let mut value = sum.mul_add(self.scale, self.shift);
        // SAFETY: the caller's promise, and the addend is as large as the output.
        unsafe {
            if !self.addend.is_null() {
                value = value + self.s.read_some(self.addend.add(at), count);
            }
            let value = self.limits[1].min_or(self.limits[0].max_or(value));
            self.s.write_some(value, out.add(at), count);
        }
    }
}

/// Sums of `f32`.
pub struct Floats<'a> {
    pub out: *mut f32,
    /// It must have been checked against the output.
    epilogue: Epilogue<'a>,
    has_only_shift: bool,
}

impl<'a> Floats<'a> {
    pub fn new(out: *mut f32, epilogue: Epilogue<'a>) -> Self {
        Self { out, epilogue, has_only_shift: epilogue.has_only_shift() }
    }
}

// SAFETY: whoever stores through it vouches for having those results to itself.
unsafe impl Sync for Floats<'_> {}

impl Sink for Floats<'_> {
    const OF_INTEGERS: bool = false;
    const BLOCK_DEPTH: usize = 1024;

    #[inline(always)]
    fn expect(&self, at: usize) {
        hint_write(self.out.wrapping_add(at));
        if let Some(addend) = self.epilogue.addend {
            hint(addend.as_ptr().wrapping_add(at));
        }
    }

    unsafe fn finish(&self, pixels: Range<usize>, filters: Range<usize>) {
        if let Some(formula) = self.epilogue.formula {
            // SAFETY: the caller's promise.
            unsafe { formula.apply_in(self.out, pixels, filters) }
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
        let (out, Place { at, step, count, .. }) = (self.out, to);
        // SAFETY: the caller's promise.
        unsafe {
            if !to.is_first {
                for i in 0..ROWS {
                    sums[i] = sums[i] + s.read_some(out.add(at + i * step), count);
                }
            }
            if to.is_last && self.has_only_shift {
                let shift =
                    s.load(self.epilogue.shift.map_or(&[0.0; MAX_LANES], |all| &all[to.filter..]));
                for i in 0..ROWS {
                    s.write_some(sums[i] + shift, out.add(at + i * step), count);
                }
            } else if to.is_last {
                let epilogue = self.epilogue.of(s, to.filter);
                for i in 0..ROWS {
                    epilogue.write(sums[i], out, at + i * step, count);
                }
            } else {
                for i in 0..ROWS {
                    s.write_some(sums[i], out.add(at + i * step), count);
                }
            }
        }
    }
}
