//! The passes over one channel of NCHW data, with vectors along its runs.

use remx_sdk::simd::{Level, Simd, Slices, Vector, hint, vectorized};

use super::{Affine, LOOKAHEAD, Map, UNLIMITED, map};
use crate::scratch::LINE;
use crate::tasks::Shared;

/// The most values that are summed in `f32` before the sum moves to `f64`.
const PIECE: usize = 2048;

#[derive(Clone, Copy)]
pub struct Channel {
    pub level: Level,
    /// The numbers of elements before, along and after the channel axis.
    pub dims: [usize; 3],
    pub index: usize,
}

impl Channel {
    /// The start and length of each piece of the channel.
    fn pieces(&self) -> impl Iterator<Item = (usize, usize)> {
        let ([outer, channels, inner], index) = (self.dims, self.index);
        (0..outer).flat_map(move |run| {
            let start = (run * channels + index) * inner;
            (0..inner).step_by(PIECE).map(move |offset| (start + offset, PIECE.min(inner - offset)))
        })
    }

    /// The distance to the piece that is worth prefetching.
    fn ahead(&self) -> usize {
        let [_, channels, inner] = self.dims;
        if inner > PIECE { PIECE } else { LOOKAHEAD.div_ceil(inner) * channels * inner }
    }

    /// The mean and the biased variance.
    pub fn moments(&self, data: &[f32]) -> [f64; 2] {
        let (mut count, mut mean, mut squares, ahead) = (0.0, 0.0, 0.0, self.ahead());
        for (start, len) in self.pieces() {
            let piece = &data[start..][..len];
            let (centre, [offsets, spread]) = vectorized!(self.level, s => {
                let centre = s.lane_sums(piece).sum() / len as f32;
                (centre, centred_sums::<_, true>(s, piece, piece, centre, ahead))
            });
            // The piece's exact mean is off its rounded one by the mean of the offsets.
            let (len, error) = (len as f64, f64::from(offsets) / len as f64);
            let step = f64::from(centre) + error - mean;
            let share = len / (count + len);
            squares += f64::from(spread) - error * error * len + step * step * count * share;
            (count, mean) = (count + len, mean + step * share);
        }
        [mean, if squares < 0.0 { 0.0 } else { squares / count }]
    }

    /// The sums of `head` and of `head * (x - mean)`.
    pub fn gradient_sums(&self, head: &[f32], data: &[f32], mean: f32) -> [f64; 2] {
        let ahead = self.ahead();
        self.pieces().fold([0.0; 2], |[total, dot], (start, len)| {
            let (head, data) = (&head[start..][..len], &data[start..][..len]);
            let sums =
                vectorized!(self.level, s => centred_sums::<_, false>(s, head, data, mean, ahead));
            [total + f64::from(sums[0]), dot + f64::from(sums[1])]
        })
    }

    /// # Safety
    /// No other task may touch this channel of `out`.
    pub unsafe fn transform(
        &self,
        head: Option<&[f32]>,
        data: &[f32],
        affine: Affine,
        out: &Shared,
    ) {
        let ahead = self.ahead();
        for (start, len) in self.pieces() {
            // SAFETY: the piece belongs to this channel.
            let (data, out) = (&data[start..][..len], unsafe { out.part(start, len) });
            let other = head.map(|head| &head[start..][..len]);
            vectorized!(self.level, s => {
                let Affine { other_scale, mean, scale, shift } = affine;
                let factors = [s.splat(mean), s.splat(scale), s.splat(shift), s.splat(other_scale)];
                let piece = Map { x: data, other, limits: UNLIMITED, formula: None, out };
                map(s, piece, ahead, #[inline(always)] |_, _| factors)
            });
        }
    }
}

/// The sums of `w` and of `w * (x - centre)`, where `w` is `x - centre` if `SQUARED`, or else `head`.
#[inline(always)]
fn centred_sums<S: Simd, const SQUARED: bool>(
    s: S,
    head: &[f32],
    data: &[f32],
    centre: f32,
    ahead: usize,
) -> [f32; 2] {
    const CHAINS: usize = 4;
    let (block, middle) = (CHAINS * S::LANES, s.splat(centre));
    let (mut totals, mut dots) = ([s.splat(0.0); CHAINS], [s.splat(0.0); CHAINS]);
    for (head, data) in head.chunks_exact(block).zip(data.chunks_exact(block)) {
        for line in (0..block).step_by(LINE) {
            hint(data.as_ptr().wrapping_add(ahead + line));
            if !SQUARED {
                hint(head.as_ptr().wrapping_add(ahead + line));
            }
        }
        for i in 0..CHAINS {
            let offset = s.load(&data[i * S::LANES..]) - middle;
            let weight = if SQUARED { offset } else { s.load(&head[i * S::LANES..]) };
            (totals[i], dots[i]) = (totals[i] + weight, weight.mul_add(offset, dots[i]));
        }
    }
    let mut at = data.len() / block * block;
    while at < data.len() {
        hint(data.as_ptr().wrapping_add(ahead + at));
        hint(head.as_ptr().wrapping_add(ahead + at));
        let present = s
            .load(&[1.0; remx_sdk::simd::MAX_LANES][..(data.len() - at).min(S::LANES)])
            .ne(s.splat(0.0));
        let offset = <S::Vector>::select(present, s.load(&data[at..]) - middle, s.splat(0.0));
        let weight = if SQUARED { offset } else { s.load(&head[at..]) };
        (totals[0], dots[0]) = (totals[0] + weight, weight.mul_add(offset, dots[0]));
        at += S::LANES;
    }
    [
        ((totals[0] + totals[1]) + (totals[2] + totals[3])).sum(),
        ((dots[0] + dots[1]) + (dots[2] + dots[3])).sum(),
    ]
}
