//! The maximum of 2x2 windows that do not overlap in one channel, with vectors along the rows.
//!
//! Rows are often shorter than a vector. So loads and stores run on past a row's end, in an order
//! in which whatever they spoil is written afterwards.

use remx_sdk::simd::{Level, Simd, Vector, vectorized};

use super::Pooling;

/// Where `top` stays the maximum although `next` follows it.
#[inline(always)]
fn keeps<V: Vector>(top: V, next: V) -> V::Mask {
    next.le(top) | top.ne(top)
}

#[inline(always)]
fn winner<V: Vector>(top: V, next: V) -> V {
    V::select(keeps(top, next), top, next)
}

#[inline(always)]
fn load_pair<S: Simd>(s: S, values: &[f32], at: usize) -> (S::Vector, S::Vector) {
    match values.get(at..at + 2 * S::LANES) {
        Some(pair) => (s.load(pair), s.load(&pair[S::LANES..])),
        None => (s.load(&values[at..]), s.load(values.get(at + S::LANES..).unwrap_or_default())),
    }
}

#[inline(always)]
fn store_pair<S: Simd>(s: S, (low, high): (S::Vector, S::Vector), values: &mut [f32], at: usize) {
    if let Some(pair) = values.get_mut(at..at + 2 * S::LANES) {
        s.store(low, pair);
        s.store(high, &mut pair[S::LANES..]);
    } else {
        s.store(low, &mut values[at..]);
        s.store(high, values.get_mut(at + S::LANES..).unwrap_or_default());
    }
}

pub fn forward(level: Level, pooling: &Pooling, data: &[f32], out: &mut [f32]) {
    #[inline(always)]
    fn kernel<S: Simd>(s: S, height: usize, width: usize, data: &[f32], out: &mut [f32]) {
        let mut written = 0;
        for plane in 0..data.len() / (height * width) {
            for row in 0..height / 2 {
                let (upper, mut x) = ((plane * height + 2 * row) * width, 0);
                while x < width / 2 {
                    let ((a, b), (c, d)) = (
                        load_pair(s, data, upper + 2 * x),
                        load_pair(s, data, upper + width + 2 * x),
                    );
                    let (left, right) = winner(a, c).deinterleave(winner(b, d));
                    s.store(winner(left, right), &mut out[written + x..]);
                    x += S::LANES;
                }
                written += width / 2;
            }
        }
    }
    vectorized!(level, s => kernel(s, pooling.size[1], pooling.size[2], data, out))
}

pub fn gradient(level: Level, pooling: &Pooling, head: &[f32], data: &[f32], grad: &mut [f32]) {
    #[inline(always)]
    fn kernel<S: Simd>(
        s: S,
        height: usize,
        width: usize,
        head: &[f32],
        data: &[f32],
        grad: &mut [f32],
    ) {
        let (zero, select, mut read) = (s.splat(0.0), <S::Vector>::select, 0);
        for plane in 0..data.len() / (height * width) {
            for row in 0..height / 2 {
                let upper = (plane * height + 2 * row) * width;
                let lower = upper + width;
                // Backwards, because the end of the upper row runs over the start of the lower.
                for vector in (0..(width / 2).div_ceil(S::LANES)).rev() {
                    let x = vector * S::LANES;
                    let (above, below) =
                        (load_pair(s, data, upper + 2 * x), load_pair(s, data, lower + 2 * x));
                    let ((a, b), (c, d)) =
                        (above.0.deinterleave(above.1), below.0.deinterleave(below.1));
                    let (is_a, is_c) = (keeps(a, b), keeps(c, d));
                    let (is_upper, g) =
                        (keeps(select(is_a, a, b), select(is_c, c, d)), s.load(&head[read + x..]));
                    let (up, down) = (select(is_upper, g, zero), select(is_upper, zero, g));
                    store_pair(
                        s,
                        select(is_a, up, zero).interleave(select(is_a, zero, up)),
                        grad,
                        upper + 2 * x,
                    );
                    store_pair(
                        s,
                        select(is_c, down, zero).interleave(select(is_c, zero, down)),
                        grad,
                        lower + 2 * x,
                    );
                }
                if width % 2 == 1 {
                    (grad[lower - 1], grad[lower + width - 1]) = (0.0, 0.0);
                }
                read += width / 2;
            }
            if height % 2 == 1 {
                grad[((plane + 1) * height - 1) * width..][..width].fill(0.0);
            }
        }
    }
    vectorized!(level, s => kernel(s, pooling.size[1], pooling.size[2], head, data, grad))
}
