//! The epilogue of a layer whose sums come from a [`Multiplier`].

use std::ops::Range;

use remx_sdk::simd::{Simd, Vector};

use super::sink::Integers;
use super::{Bytes, Requantize};
use crate::convolution::product::{Place, Sink};
use crate::low_precision::{ByteUnit, Multiplier, Output, VECTORS, with_byte_unit};

pub struct Results<'a> {
    pub multiplier: Multiplier,
    pub filters: usize,
    pub sink: Integers<'a>,
}

impl Output for Results<'_> {
    fn expect(&self, pixels: Range<usize>, filters: Range<usize>) {
        // A layer with few filters is done with these pixels before their lines could arrive.
        let ahead = if self.filters > 4 * filters.len() { 0 } else { pixels.len() };
        pixels.for_each(|pixel| self.sink.expect((pixel + ahead) * self.filters + filters.start));
    }

    unsafe fn store(&self, sums: &[f32], pixels: Range<usize>, filters: Range<usize>) {
        // SAFETY: the caller's promise.
        with_byte_unit!(self.multiplier, u => unsafe { self.store_with(u, sums, pixels, filters) })
    }
}

impl Results<'_> {
    /// # Safety
    /// As for [`Output::store`].
    #[inline(always)]
    unsafe fn store_with<U: ByteUnit>(
        &self,
        u: U,
        sums: &[f32],
        pixels: Range<usize>,
        filters: Range<usize>,
    ) {
        let (s, lanes) = (u.simd(), U::Simd::LANES);
        assert!(sums.len() >= pixels.len() * VECTORS * lanes && filters.len() <= VECTORS * lanes);
        if let Some(steps) = self.sink.requantize.as_ref().filter(|_| self.sink.dtype.size() == 1) {
            // SAFETY: the caller's promise, and the assertion above.
            return unsafe {
                match filters.len() <= 2 * lanes {
                    true => self.store_bytes::<U, 2>(u, steps, sums, [pixels, filters]),
                    false => self.store_bytes::<U, VECTORS>(u, steps, sums, [pixels, filters]),
                }
            };
        }
        for (pixel, sums) in pixels.zip(sums.chunks_exact(VECTORS * lanes)) {
            for (filter, sums) in filters.clone().step_by(lanes).zip(sums.chunks_exact(lanes)) {
                let (at, count) = (pixel * self.filters + filter, lanes.min(filters.end - filter));
                let place = Place { at, step: 0, filter, count, is_first: true, is_last: true };
                // SAFETY: the caller's promise.
                unsafe { self.sink.store(s, [s.load(sums)], place) };
            }
        }
    }

    /// As the sink does, but `WIDTH` vectors make one store.
    ///
    /// # Safety
    /// As for [`Output::store`]. The filters must fit in those vectors.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store_bytes<U: ByteUnit, const WIDTH: usize>(
        &self,
        u: U,
        &Requantize { bias, factor, addend, .. }: &Requantize,
        sums: &[f32],
        [pixels, filters]: [Range<usize>; 2],
    ) {
        let (s, lanes, &Integers { out, limits, .. }) = (u.simd(), U::Simd::LANES, &self.sink);
        let (mut biases, mut factors, mut counts) =
            ([s.splat(0.0); WIDTH], [s.splat(0.0); WIDTH], [0; WIDTH]);
        for j in 0..WIDTH {
            let own = filters.end.min(filters.start + j * lanes)..filters.end;
            counts[j] = own.len().min(lanes);
            (biases[j], factors[j]) = (s.load(&bias[own.clone()]), s.load(&factor[own]));
        }
        let (low, high, step) = (s.splat(limits[0]), s.splat(limits[1]), self.filters);
        for (row, pixel) in pixels.enumerate() {
            let (at, mut values) = (pixel * step + filters.start, [s.splat(0.0); VECTORS]);
            // SAFETY: the caller's promise, and the addend is as large as the output.
            unsafe {
                for j in 0..WIDTH {
                    let sum = s.read(sums.as_ptr().add((row * VECTORS + j) * lanes));
                    values[j] = (sum.convert_integers() + biases[j]) * factors[j];
                }
                if let Some((Bytes { bytes, is_signed }, by)) = addend {
                    for j in 0..WIDTH {
                        // Bytes past the last filter are read if they exist, and dropped.
                        let rest = bytes.get(at + j * lanes..).unwrap_or_default();
                        let count = if rest.len() >= lanes { lanes } else { counts[j] };
                        values[j] = values[j]
                            + s.read_some_bytes(rest.as_ptr(), is_signed, count) * s.splat(by);
                    }
                }
                for j in 0..WIDTH {
                    values[j] = high.min_or(low.max_or(values[j]));
                }
                u.write_rounded(values, out.add(at), filters.len());
            }
        }
    }
}
