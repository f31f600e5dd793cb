//! Which source pixels make each output pixel, along one axis.

use std::ops::Range;

use remx_sdk::scratch;

use super::Interpolation;

/// OpenCV rounds the weights for bytes to multiples of one over this.
pub const WEIGHT_STEPS: f32 = 2048.0;

#[derive(Clone, Copy)]
pub struct Tap {
    pub source: usize,
    pub weight: f32,
}

/// One axis of a resize.
pub struct Axis {
    pub from: usize,
    pub to: usize,
    /// The outputs that are wanted.
    pub window: Range<usize>,
}

impl Axis {
    /// Source pixels per output pixel. The detour gives OpenCV's rounding.
    fn step(&self) -> f64 {
        1.0 / (self.to as f64 / self.from as f64)
    }
}

pub struct Taps {
    taps: Vec<Tap>,
    ends: Vec<usize>,
    /// The number of taps, if every output has as many.
    support: Option<usize>,
}

impl Taps {
    fn collect(axis: &Axis, mut add: impl FnMut(f64, &mut Vec<Tap>)) -> Self {
        let mut taps = scratch::reserve(4 * axis.window.len());
        let end_of = |output| {
            add(output as f64, &mut taps);
            taps.len()
        };
        let ends: Vec<usize> = scratch::collect(axis.window.clone().map(end_of));
        let is_regular = |count: &usize| ends.windows(2).all(|pair| pair[1] - pair[0] == *count);
        Self { taps, support: ends.first().copied().filter(is_regular), ends }
    }

    pub fn nearest(axis: &Axis) -> Self {
        Self::collect(axis, |output, taps| {
            let source = ((output * axis.step()) as usize).min(axis.from - 1);
            scratch::push(taps, Tap { source, weight: 1.0 });
        })
    }

    /// Sums of whole blocks, for an axis that shrinks by a whole factor.
    pub fn blocks(axis: &Axis) -> Self {
        let length = axis.from / axis.to;
        Self::collect(axis, |output, taps| {
            let sources = (output as usize * length..).take(length);
            scratch::extend(taps, sources.map(|source| Tap { source, weight: 1.0 }));
        })
    }

    /// Each source pixel counts by how much of it the output covers.
    pub fn covered(axis: &Axis) -> Self {
        const NEGLIGIBLE: f64 = 1e-3;
        Self::collect(axis, |output, taps| {
            let start = output * axis.step();
            let end = (start + axis.step()).min(axis.from as f64);
            for source in start as usize..end.ceil() as usize {
                let overlap = end.min(source as f64 + 1.0) - start.max(source as f64);
                if overlap > NEGLIGIBLE {
                    scratch::push(taps, Tap { source, weight: (overlap / (end - start)) as f32 });
                }
            }
        })
    }

    /// A filter around each output's centre. The edge pixels repeat.
    pub fn filtered(axis: &Axis, mode: Interpolation) -> Self {
        let (support, last) = (mode.support(), axis.from as i64 - 1);
        Self::collect(axis, |output, taps| {
            let (left, phase) = if mode == Interpolation::Area {
                // Enlarging blends only the outputs that straddle two source pixels.
                let left = (output * axis.step()).floor();
                let beyond = output + 1.0 - (left + 1.0) * (axis.to as f64 / axis.from as f64);
                (left as i64, (beyond as f32).max(0.0).fract())
            } else {
                let centre = ((output + 0.5) * axis.step() - 0.5) as f32;
                (centre.floor() as i64, centre - centre.floor())
            };
            let sources = (left + 1 - support as i64 / 2..).map(|at| at.clamp(0, last) as usize);
            let weights = mode.weights(phase).into_iter().take(support);
            scratch::extend(
                taps,
                sources.zip(weights).map(|(source, weight)| Tap { source, weight }),
            );
        })
    }

    pub fn round_weights(&mut self) {
        for tap in &mut self.taps {
            tap.weight = (tap.weight * WEIGHT_STEPS).round_ties_even() / WEIGHT_STEPS;
        }
    }

    /// The number of outputs.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The taps of each output.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &[Tap]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.taps[std::mem::replace(start, end)..end]))
    }

    /// As [`Taps::iter`], if every output has `N` taps.
    #[inline(always)]
    pub fn groups<const N: usize>(&self) -> Option<&[[Tap; N]]> {
        (self.support == Some(N)).then(|| self.taps.as_chunks().0)
    }

    /// The source pixels that are read.
    pub fn sources(&self) -> Range<usize> {
        let sources = || self.taps.iter().map(|tap| tap.source);
        sources().min().unwrap_or(0)..sources().max().map_or(0, |last| last + 1)
    }
}
