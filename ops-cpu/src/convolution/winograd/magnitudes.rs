//! How large the values are at each pixel under some tiles.

use std::ops::Range;

use remx_sdk::simd::{Level, MAX_LANES, Simd, Vector, hint, vectorized};

use crate::scratch::Scratch;

/// How far ahead weights are requested from memory.
const LOOKAHEAD: usize = 1024;

#[inline(always)]
fn magnitude<S: Simd>(s: S, value: S::Vector) -> S::Vector {
    value & s.splat(f32::from_bits(u32::MAX >> 1))
}

/// Raises each of `largest` to the magnitude of its value, or to NaN. Returns the largest of those
/// magnitudes in each lane.
#[inline(always)]
pub fn raise<S: Simd>(s: S, largest: &mut [f32], values: &[f32]) -> S::Vector {
    let (values, mut all) = (&values[..largest.len()], s.splat(0.0));
    let last = values.len() - S::LANES;
    let mut raise_at = std::convert::identity(
        #[inline(always)]
        |largest: &mut [f32], values: &[f32]| {
            let own = magnitude(s, s.load(values));
            s.store(own.max_integers(s.load(largest)), largest);
            all = all.max_integers(own);
        },
    );
    for (largest, values) in largest.chunks_exact_mut(S::LANES).zip(values.chunks_exact(S::LANES)) {
        hint(values.as_ptr().wrapping_add(LOOKAHEAD));
        raise_at(largest, values);
    }
    raise_at(&mut largest[last..], &values[last..]);
    all
}

/// The largest lane of each vector of magnitudes.
pub fn reduce_lanes(level: Level, vectors: &[f32]) -> Vec<f32> {
    let mut largest = vec![0.0; vectors.len() / level.lanes()];
    let squares = vectors.chunks(level.lanes().pow(2));
    vectorized!(level, s => for (square, out) in squares.zip(largest.chunks_mut(s.lanes())) {
        let mut rows = [s.splat(0.0); MAX_LANES];
        for (i, row) in rows.iter_mut().enumerate().take(s.lanes()) {
            if let Some(own) = square.get(i * s.lanes()..(i + 1) * s.lanes()) {
                *row = s.load(own);
            }
        }
        // Each step halves two vectors into one, which goes to the end of a queue.
        for pair in 0..s.lanes() - 1 {
            let (even, odd) = rows[2 * pair % s.lanes()].deinterleave(rows[(2 * pair + 1) % s.lanes()]);
            rows[pair] = even.max_integers(odd);
        }
        s.store(rows[s.lanes() - 2], out);
    });
    largest
}

/// [`Magnitudes`] while they are gathered, with a vector for each.
pub struct LaneMaxima {
    level: Level,
    vectors: Scratch,
    size: [usize; 3],
}

impl LaneMaxima {
    /// For so many images, rows and columns of outputs. All start at 0.
    pub fn new(level: Level, size: [usize; 3]) -> Self {
        let mut vectors = Scratch::new(size[0] * (size[1] + 2) * (size[2] + 2) * level.lanes());
        vectors.fill(0.0);
        Self { level, vectors, size }
    }

    /// Raises each to its pixel's channels times their gains. `lines` are runs of pixels that are
    /// `step` apart, with their first places. Any values after a pixel's channels must be 0.
    pub fn raise<'a>(
        &mut self,
        lines: impl Iterator<Item = (usize, &'a [f32])>,
        step: usize,
        gains: &[f32],
    ) {
        vectorized!(self.level, s => for (first, line) in lines {
            for (start, gains) in (0..).step_by(2 * s.lanes()).zip(gains.chunks(2 * s.lanes())) {
                let (low, high) = (s.load(gains), s.load(gains.get(s.lanes()..).unwrap_or_default()));
                let vectors = self.vectors[first * s.lanes()..].chunks_exact_mut(s.lanes());
                let len = (step - start).min(2 * s.lanes());
                for (pixel, vector) in line.chunks_exact(step).zip(vectors) {
                    let (a, b) = match &pixel[start..start + len] {
                        whole if len == 2 * s.lanes() => (s.load(whole), s.load(&whole[s.lanes()..])),
                        rest => (s.load(rest), s.load(rest.get(s.lanes()..).unwrap_or_default())),
                    };
                    let own = magnitude(s, a * low).max_integers(magnitude(s, b * high));
                    s.store(own.max_integers(s.load(vector)), vector);
                }
            }
        });
    }

    pub fn into_magnitudes(self) -> Magnitudes {
        Magnitudes { values: reduce_lanes(self.level, &self.vectors), size: self.size }
    }
}

/// A magnitude for each output of a tile, and for two more rows and columns in each of its images.
#[derive(Clone)]
pub struct Magnitudes {
    pub values: Vec<f32>,
    /// The images, rows and columns of outputs.
    size: [usize; 3],
}

impl Magnitudes {
    /// The larger of each two, which are of other channels of the same pixels.
    pub fn max(mut self, other: &Self) -> Self {
        for (own, other) in self.values.iter_mut().zip(&other.values) {
            *own = f32::from_bits(own.to_bits().max(other.to_bits()));
        }
        self
    }

    /// The rows and columns of outputs in each image.
    pub fn images(&self) -> impl Iterator<Item = [Range<usize>; 2]> {
        let [images, height, width] = self.size;
        (0..images)
            .map(move |image| [image * (height + 2)..image * (height + 2) + height, 0..width])
    }

    /// The distance between its rows.
    pub fn step(&self) -> usize {
        self.size[2] + 2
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

/// A rectangle, cut into squares of this `side`.
pub fn squares(
    [rows, columns]: [Range<usize>; 2],
    side: usize,
) -> impl Iterator<Item = [Range<usize>; 2]> {
    let cut = move |all: Range<usize>| {
        all.clone().step_by(side).map(move |start| start..all.end.min(start + side))
    };
    cut(rows).flat_map(move |rows| cut(columns.clone()).map(move |columns| [rows.clone(), columns]))
}

/// Of the magnitudes in a rectangle.
pub struct Extremes {
    pub least: f32,
    /// 0 if all are.
    pub least_positive: f32,
    /// NaN if any is.
    pub greatest: f32,
}
