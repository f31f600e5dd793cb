//! 3x3 kernels, one vector of channels at a time. That pays where a vector is a whole cache line.

use std::convert::identity;

use remx_sdk::simd::{Simd, Vector, hint, hint_write};

use super::Strip;
use crate::convolution::{Convolution, Epilogue, Operands};
use crate::scratch::LINE;

#[inline(always)]
pub fn suits<S: Simd>(_: S, Operands { conv, epilogue, .. }: &Operands, strip: &Strip) -> bool {
    S::LANES == LINE
        && [conv.height, conv.width]
            .iter()
            .all(|axis| (axis.kernel, axis.pad, axis.dilation) == (3, 1, 1))
        && conv.width.stride <= 2
        && strip.channels.len() >= LINE
        && epilogue.addend.is_none()
}

/// Row `y`, which starts at `out`. The weights stay in registers, and each input is loaded once.
///
/// # Safety
/// As for [`super::row`], and the layer must [suit](suits).
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub unsafe fn row<S: Simd>(
    s: S,
    operands: &Operands,
    (strip, weights): (&Strip, &[f32]),
    y: usize,
    source: &dyn Fn(usize) -> *const f32,
    out: *mut f32,
) {
    let Operands { conv: Convolution { channels, height, width, .. }, epilogue, .. } = *operands;
    let (columns, middle, zero) = (width.output(), y * height.stride, s.splat(0.0));
    let (is_inside, padding) = ([middle > 0, true, middle + 1 < height.input], [0.0; LINE]);
    let starts = [0, 1, 2].map(|i| is_inside[i].then(|| source(middle + i - 1)));
    let steps = is_inside.map(|is_inside| if is_inside { strip.step } else { 0 });
    let (ahead, row_len) = (strip.ahead, columns * channels);
    for lane in strip.vectors(S::LANES) {
        let mut taps = [[zero; 3]; 3];
        for i in 0..3 {
            for j in 0..3 {
                taps[j][i] = s.load(&weights[(3 * i + j) * channels + lane..]);
            }
        }
        let epilogue = Epilogue { addend: None, ..epilogue }.of(s, lane);
        let mut from = [padding.as_ptr(); 3];
        for i in 0..3 {
            from[i] = starts[i].map_or(from[i], |it| it.wrapping_add(lane - strip.channels.start));
        }
        let mut to = out.wrapping_add(lane);
        // SAFETY: only columns of the image are read, and only those of the output written.
        unsafe {
            // An argument is where a closure may have an attribute.
            let mut next_column = identity(
                #[inline(always)]
                || {
                    hint(from[2].wrapping_add(ahead));
                    hint(from[2].wrapping_add(height.stride * ahead));
                    let values = [s.read(from[0]), s.read(from[1]), s.read(from[2])];
                    for i in 0..3 {
                        from[i] = from[i].wrapping_add(steps[i]);
                    }
                    values
                },
            );
            let add = identity(
                #[inline(always)]
                |sum, [a, b, c]: [S::Vector; 3], [u, v, w]: [S::Vector; 3]| {
                    c.mul_add(w, b.mul_add(v, a.mul_add(u, sum)))
                },
            );
            let mut store = identity(
                #[inline(always)]
                |sum| {
                    hint_write(to.wrapping_add(row_len));
                    epilogue.write(sum, to, 0, S::LANES);
                    to = to.wrapping_add(channels);
                },
            );
            if width.stride == 1 {
                let values = next_column();
                let (mut own, mut next) = (add(zero, values, taps[1]), add(zero, values, taps[0]));
                for _ in 1..columns {
                    let values = next_column();
                    store(add(own, values, taps[2]));
                    (own, next) = (add(next, values, taps[1]), add(zero, values, taps[0]));
                }
                store(own);
            } else {
                let mut own = zero;
                for _ in 0..width.input / 2 {
                    let (centre, right) = (next_column(), next_column());
                    store(add(add(own, centre, taps[1]), right, taps[2]));
                    own = add(zero, right, taps[0]);
                }
                if width.input % 2 == 1 {
                    store(add(own, next_column(), taps[1]));
                }
            }
        }
    }
}
