//! 3x3 kernels, one vector of channels at a time. That pays where a vector is a whole cache line.

use std::convert::identity;

use remx_sdk::simd::{Simd, Vector, hint, hint_write};

use crate::convolution::{Convolution, Operands};
use crate::scratch::LINE;

#[inline(always)]
pub fn suits<S: Simd>(_: S, conv: &Convolution) -> bool {
    S::LANES == LINE
        && [conv.height, conv.width]
            .iter()
            .all(|axis| (axis.kernel, axis.pad, axis.dilation) == (3, 1, 1))
        && conv.width.stride <= 2
        && conv.channels.is_multiple_of(LINE)
}

/// The weights stay in registers, and each input is loaded once.
/// `source` gives a row of the image; with `FETCHES`, the later ones follow it in memory.
///
/// # Safety
/// The convolution must [suit](suits), the rows of `source` whole, and this one the caller's.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub unsafe fn row<S: Simd, const FETCHES: bool>(
    s: S,
    operands: &Operands,
    weights: &[f32],
    [image, y]: [usize; 2],
    source: impl Fn(usize) -> *const f32,
    out: *mut f32,
) {
    let Operands { conv: Convolution { channels, height, width, .. }, epilogue, .. } = *operands;
    let (row_len, columns, zero) = (width.input * channels, width.output(), s.splat(0.0));
    let (first, middle) = ((image * height.output() + y) * columns * channels, y * height.stride);
    let is_inside = [middle > 0, true, middle + 1 < height.input];
    let padding = vec![0.0; if is_inside == [true; 3] { 0 } else { row_len }];
    let row = |i: usize| if is_inside[i] { source(middle + i - 1) } else { padding.as_ptr() };
    let rows = [row(0), row(1), row(2)];
    for lane in (0..channels).step_by(S::LANES) {
        let mut taps = [[zero; 3]; 3];
        for i in 0..3 {
            for j in 0..3 {
                taps[j][i] = s.load(&weights[(3 * i + j) * channels + lane..]);
            }
        }
        let epilogue = epilogue.of(s, lane);
        // SAFETY: only columns of the image are read, and only those of the output written.
        unsafe {
            // An argument is where a closure may have an attribute.
            let column = identity(
                #[inline(always)]
                |x: usize| {
                    if x >= width.input {
                        return [zero; 3];
                    }
                    let at = x * channels + lane;
                    if FETCHES {
                        hint(rows[2].wrapping_add(at + row_len));
                        hint(rows[2].wrapping_add(at + height.stride * row_len));
                    }
                    [s.read(rows[0].add(at)), s.read(rows[1].add(at)), s.read(rows[2].add(at))]
                },
            );
            let add = identity(
                #[inline(always)]
                |sum, [a, b, c]: [S::Vector; 3], [u, v, w]: [S::Vector; 3]| {
                    c.mul_add(w, b.mul_add(v, a.mul_add(u, sum)))
                },
            );
            let store = identity(
                #[inline(always)]
                |x: usize, sum| {
                    let at = first + x * channels + lane;
                    hint_write(out.wrapping_add(at + columns * channels));
                    epilogue.write(sum, out, at, S::LANES)
                },
            );
            if width.stride == 1 {
                let values = column(0);
                let (mut own, mut next) = (add(zero, values, taps[1]), add(zero, values, taps[0]));
                for x in 0..columns {
                    let values = column(x + 1);
                    store(x, add(own, values, taps[2]));
                    (own, next) = (add(next, values, taps[1]), add(zero, values, taps[0]));
                }
            } else {
                let mut own = zero;
                for x in 0..columns {
                    let (centre, right) = (column(2 * x), column(2 * x + 1));
                    store(x, add(add(own, centre, taps[1]), right, taps[2]));
                    own = add(zero, right, taps[0]);
                }
            }
        }
    }
}
