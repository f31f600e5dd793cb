//! The weight gradient: the products of transformed windows and gradients, summed over all tiles.

use std::ops::Range;

use super::terms::Terms;
use super::transforms::{Input, OutputGradient, Transform, WeightGradient, map_square};
use super::{LaneMaxima, TAPS, TransformedTiles};
use crate::convolution::Convolution;
use crate::convolution::patch::{Layout, Patch};
use crate::matrix::Prefetch;
use crate::matrix::microkernel::{Offsets, PanelProduct, Strips};
use crate::rows;
use crate::scratch::{Scratch, spread};
use crate::simd::{Level, MAX_LANES, Vector, vectorized};
use crate::tasks::cells;

/// A patch, the images that it is in, and some of their channels.
pub type Source<'a> = (&'a Patch, (&'a [f32], Layout), Range<usize>);

/// The gradient for some channels and filters, before it is transformed back.
pub struct PointSums {
    tile_side: usize,
    /// `[point][channel][filter]`
    sums: Scratch,
    shape: [usize; 2],
    terms: Terms,
    is_empty: bool,
}

impl PointSums {
    pub fn new(tile_side: usize, channels: usize, filters: usize) -> Self {
        let sums = Scratch::new((tile_side + 2).pow(2) * spread(channels * spread(filters)));
        Self {
            tile_side,
            sums,
            shape: [channels, filters],
            terms: Terms::default(),
            is_empty: true,
        }
    }

    /// The distances between points and between channels.
    fn steps(&self) -> [usize; 2] {
        [spread(self.shape[0] * spread(self.shape[1])), spread(self.shape[1])]
    }

    /// Adds the terms of one tile, which has the head gradient and the data of `conv`. Adds the sums
    /// of its filters to `bias`, unless that is empty.
    pub fn add(
        &mut self,
        level: Level,
        conv: &Convolution,
        sources: [Source; 2],
        bias: &mut [f32],
    ) {
        match self.tile_side {
            2 => self.add_tiles::<2, 4>(level, conv, sources, bias),
            _ => self.add_tiles::<4, 6>(level, conv, sources, bias),
        }
    }

    fn add_tiles<const TILE: usize, const SIDE: usize>(
        &mut self,
        level: Level,
        conv: &Convolution,
        [head, data]: [Source; 2],
        bias: &mut [f32],
    ) where
        Input: Transform<SIDE, SIDE>,
        OutputGradient: Transform<TILE, SIDE>,
    {
        let (size @ [_, height, width], ones) = (conv.output_size(), [1.0; 4 * MAX_LANES]);
        let [mut heads, mut inputs] = [conv.filters, conv.channels]
            .map(|len| TransformedTiles::<TILE, SIDE>::of_all(conv, len));
        let mut maxima = [(); 2].map(|()| LaneMaxima::new(level, size));
        inputs.read_patch::<Input, SIDE>(
            level,
            (data.0, conv.input_size()),
            data.1,
            data.2,
            |strip, pixels| {
                let step = strip.len().next_multiple_of(level.lanes());
                maxima[0].raise([(0, pixels)].into_iter(), step, &ones[..strip.len()]);
            },
        );
        heads.read_patch::<OutputGradient, TILE>(
            level,
            (head.0, size),
            head.1,
            head.2,
            |strip, pixels| {
                let step = strip.len().next_multiple_of(level.lanes());
                let lines = pixels.chunks(width * step).enumerate();
                let lines = lines.map(|(row, line)| ((row + row / height * 2) * (width + 2), line));
                maxima[1].raise(lines, step, &ones[..strip.len()]);
                if let Some(bias) = bias.get_mut(strip) {
                    vectorized!(level, s => rows::add_column_sums(s, pixels, step, bias));
                }
            },
        );
        self.terms.add_patch(level, maxima.map(LaneMaxima::into_magnitudes), TILE);
        let [sum_step, channel_step] = self.steps();
        let strips = Strips::new(level, conv.filters.next_multiple_of(level.lanes()));
        let beta = if std::mem::take(&mut self.is_empty) { 0.0 } else { 1.0 };
        for (point, sums) in self.sums.chunks_mut(sum_step).enumerate() {
            for strip in strips.iter() {
                PanelProduct {
                    left: &inputs.values[point * inputs.point_step..],
                    left_rows: Offsets::strided(conv.channels, 1),
                    left_columns: Offsets::strided(inputs.len(), inputs.tile_step),
                    panel: &heads.values[point * heads.point_step + strip.start..],
                    panel_step: heads.tile_step,
                    columns: strip.len(),
                    out: cells(&mut sums[strip.start..]),
                    out_rows: Offsets::strided(conv.channels, channel_step),
                    alpha: 1.0,
                    beta,
                    bias: None,
                    upcoming: &Prefetch::nothing(),
                }
                .run(level);
            }
        }
    }

    /// Writes the gradient as `[channel, tap][filter]`, and gives the sizes of its terms.
    pub fn into_taps(self, level: Level, taps: &mut [f32]) -> Terms {
        match self.tile_side {
            2 => self.transform::<4>(level, taps),
            _ => self.transform::<6>(level, taps),
        }
        self.terms
    }

    fn transform<const SIDE: usize>(&self, level: Level, taps: &mut [f32])
    where
        WeightGradient: Transform<SIDE, 3>,
    {
        let ([channels, filters], [point_step, step]) = (self.shape, self.steps());
        assert!(
            self.sums.len() == SIDE * SIDE * point_step && taps.len() == channels * TAPS * step
        );
        vectorized!(level, s => for channel in 0..channels {
            for lane in (0..filters).step_by(s.lanes()) {
                let from = self.sums[channel * step + lane..].as_ptr();
                let to = taps[channel * TAPS * step + lane..].as_mut_ptr();
                // SAFETY: the assertion covers the points and the taps, and rows are whole vectors.
                unsafe {
                    map_square::<_, WeightGradient, SIDE, 3>(
                        s,
                        #[inline(always)]
                        |y, x| s.read(from.add((y * SIDE + x) * point_step)),
                        #[inline(always)]
                        |y, x, sum| sum.write(to.add((y * 3 + x) * step)),
                    );
                }
            }
        });
    }
}
