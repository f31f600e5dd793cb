//! How large the values are at each pixel under some tiles.

use std::ops::Range;

use super::bands::Images;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::Blocks;

/// The images that a pass reads.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub values: &'a [f32],
    pub shape: Images,
    pub has_channels_last: bool,
}

/// A rectangle of outputs in one image, which starts at the corner of a tile.
pub struct Region {
    pub image: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

#[inline(always)]
fn magnitude<S: Simd>(s: S, value: S::Vector) -> S::Vector {
    value & s.splat(f32::from_bits(u32::MAX >> 1))
}

/// Raises each of `largest` to the magnitude of its value times `gain`, or to NaN. Returns the
/// largest of those magnitudes in each lane.
#[inline(always)]
pub fn raise<S: Simd>(s: S, largest: &mut [f32], values: &[f32], gain: f32) -> S::Vector {
    let (values, gain, mut all) = (&values[..largest.len()], s.splat(gain), s.splat(0.0));
    for (largest, values) in largest.chunks_exact_mut(S::LANES).zip(values.chunks_exact(S::LANES)) {
        let own = magnitude(s, s.load(values) * gain);
        s.store(own.max_integers(s.load(largest)), largest);
        all = all.max_integers(own);
    }
    let whole = values.len() / S::LANES * S::LANES;
    if whole < values.len() {
        let own = magnitude(s, s.load(&values[whole..]) * gain);
        s.store(own.max_integers(s.load(&largest[whole..])), &mut largest[whole..]);
        all = all.max_integers(own);
    }
    all
}

/// Puts the largest lane of each vector of magnitudes at the start of `vectors`, in their order.
#[inline(always)]
pub fn reduce_lanes<S: Simd>(s: S, vectors: &mut [f32]) {
    for halvings in 0..S::LANES.ilog2() {
        for at in (0..vectors.len() >> halvings).step_by(2 * S::LANES) {
            let next = s.load(vectors.get(at + S::LANES..).unwrap_or_default());
            let (even, odd) = s.load(&vectors[at..]).deinterleave(next);
            s.store(even.max_integers(odd), &mut vectors[at / 2..]);
        }
    }
}

/// In each lane, the largest magnitude of a value times its gain. They fill whole vectors.
#[inline(always)]
fn largest_products<S: Simd>(s: S, values: &[f32], gains: &[f32]) -> S::Vector {
    let mut largest = s.splat(0.0);
    for (values, gains) in values.chunks_exact(S::LANES).zip(gains.chunks_exact(S::LANES)) {
        largest = largest.max_integers(magnitude(s, s.load(values) * s.load(gains)));
    }
    largest
}

/// A magnitude for each output of a region, and for two more rows and columns.
pub struct Magnitudes {
    pub values: Vec<f32>,
    /// Of the region.
    size: [usize; 2],
}

impl Magnitudes {
    /// Of the pixels that windows of this `side` read for the region: the largest among some
    /// channels, each times its gain. The channels start at `first`. Padding is 0.
    pub fn new(
        level: Level,
        Source { values, shape, has_channels_last }: Source,
        (first, gains): (usize, &[f32]),
        region: &Region,
        side: usize,
    ) -> Self {
        let (size, [height, width]) = ([region.rows.len(), region.columns.len()], shape.size);
        let mut map = Self { values: vec![0.0; (size[0] + 2) * (size[1] + 2)], size };
        let inside = |axis: usize, outputs: &Range<usize>| {
            let place =
                |padded: usize| padded.saturating_sub(shape.pad[axis]).min(shape.size[axis]);
            place(outputs.start)..place(outputs.end + side - 1)
        };
        let (rows, columns) = (inside(0, &region.rows), inside(1, &region.columns));
        if rows.is_empty() || columns.is_empty() {
            return map;
        }
        let left = columns.start + shape.pad[1] - region.columns.start;
        let lines = map.values.chunks_mut(size[1] + 2);
        let lines = lines.skip(rows.start + shape.pad[0] - region.rows.start);
        let lines = lines.map(|line| &mut line[left..left + columns.len()]);
        let image = &values[region.image * shape.channels * height * width..];
        if has_channels_last {
            assert!(gains.len().is_multiple_of(level.lanes()));
            let mut vectors = Scratch::new(columns.len() * level.lanes());
            vectorized!(level, s => for (line, row) in lines.zip(rows) {
                for (vector, column) in vectors.chunks_exact_mut(s.lanes()).zip(columns.clone()) {
                    let start = (row * width + column) * shape.channels + first;
                    s.store(largest_products(s, &image[start..start + gains.len()], gains), vector);
                }
                reduce_lanes(s, &mut vectors);
                line.copy_from_slice(&vectors[..line.len()]);
            });
        } else {
            let mut pixels = vec![0.0; rows.len() * width];
            vectorized!(level, s => for (channel, &gain) in (first..).zip(gains) {
                raise(s, &mut pixels, &image[(channel * height + rows.start) * width..], gain);
            });
            for (line, row) in lines.zip(pixels.chunks(width)) {
                line.copy_from_slice(&row[columns.clone()]);
            }
        }
        map
    }

    /// The distance between its rows.
    pub fn step(&self) -> usize {
        self.size[1] + 2
    }

    /// For each output, the largest in its 3x3 window.
    pub fn of_windows(&self, level: Level) -> Self {
        let mut values = self.values.clone();
        // Each vector is read before it is written, and the later ones are still as they were.
        vectorized!(level, s => for step in [1, self.step()] {
            for at in (0..values.len() - 2 * step).step_by(s.lanes()) {
                let others = s.load(&values[at + step..]).max_integers(s.load(&values[at + 2 * step..]));
                s.store(s.load(&values[at..]).max_integers(others), &mut values[at..]);
            }
        });
        Self { values, size: self.size }
    }

    /// The rows and columns of each tile of the region.
    pub fn tiles(&self, side: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
        let [down, across] = self.size.map(|size| Blocks::of(size, side));
        down.iter().flat_map(move |rows| across.iter().map(move |columns| [rows.clone(), columns]))
    }

    #[inline(always)]
    pub fn extremes(&self, [rows, columns]: &[Range<usize>; 2]) -> Extremes {
        // The bits order as the magnitudes do, with NaN last. One less than 0 wraps around.
        let (mut least, mut below_least, mut greatest) = (u32::MAX, u32::MAX, 0);
        for row in rows.clone() {
            for magnitude in &self.values[row * self.step()..][columns.clone()] {
                let bits = magnitude.to_bits();
                (least, greatest) = (least.min(bits), greatest.max(bits));
                below_least = below_least.min(bits.wrapping_sub(1));
            }
        }
        Extremes {
            least: f32::from_bits(least),
            least_positive: f32::from_bits(below_least.wrapping_add(1)),
            greatest: f32::from_bits(greatest),
        }
    }
}

/// Of the magnitudes in a rectangle.
pub struct Extremes {
    pub least: f32,
    /// 0 if all are.
    pub least_positive: f32,
    /// NaN if any is.
    pub greatest: f32,
}
