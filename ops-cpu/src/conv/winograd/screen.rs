//! Finds the results that Winograd's method would spoil.
//!
//! Its transforms mix all pixels of a tile, which cancel again only up to rounding. So the error of
//! each output follows the largest value in the tile, whether or not the output's window has it.

use std::ops::Range;
use std::sync::Mutex;

use super::TAPS;
use super::magnitudes::{Extremes, Magnitudes, Region, Source, raise, reduce_lanes};
use crate::conv::Convolution;
use crate::simd::{Level, vectorized};

/// How much larger than the values that define a result the others in its tile may be.
pub const MOST_CONTRAST: f32 = 16.0;
/// The same for single pixels and for the kernels' taps, which vary more than windows do.
pub const MOST_SINGLE_CONTRAST: f32 = 256.0;
/// Below this, times any gain, no transform or sum overflows.
pub const LARGEST: f32 = 1e15;
const LEAST_GAIN: f32 = 1e-12;

/// An output pixel that is to be computed from its window alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outlier {
    /// The image, the row and the column.
    pub place: [usize; 3],
    /// Its window has only zeros.
    pub is_blank: bool,
}

/// What the search needs to know of a layer's weights.
pub struct Screen {
    /// For each channel that is read, its largest weight relative to the largest of all.
    gains: Vec<f32>,
}

impl Screen {
    /// None if the weights themselves do not suit the method: they are not finite, or some tap is
    /// nothing beside another, as in a masked convolution. `backwards` is for the data gradient.
    pub fn new(level: Level, conv: &Convolution, weight: &[f32], backwards: bool) -> Option<Self> {
        let mut window = vec![0.0; conv.channels * TAPS];
        let mut filters = vec![0.0; conv.filters * level.lanes()];
        vectorized!(level, s => {
            for (filter, lanes) in weight.chunks(window.len()).zip(filters.chunks_exact_mut(s.lanes())) {
                s.store(raise(s, &mut window, filter, 1.0), lanes);
            }
            reduce_lanes(s, &mut filters);
        });
        filters.truncate(conv.filters);
        let of_tap = |tap| window.iter().copied().skip(tap).step_by(TAPS).max_by(f32::total_cmp);
        let taps = (0..TAPS).filter_map(of_tap);
        let (least, greatest) =
            (taps.clone().min_by(f32::total_cmp)?, taps.max_by(f32::total_cmp)?);
        let channels = window.chunks(TAPS).map(|taps| taps.iter().copied().fold(0.0, f32::max));
        let largest = if backwards { filters } else { channels.collect() };
        let gains = largest.iter().map(|weight| (weight / greatest).max(LEAST_GAIN)).collect();
        (greatest <= LARGEST && greatest <= MOST_SINGLE_CONTRAST * least).then_some(Self { gains })
    }

    /// Adds the outputs of each uneven tile of a region to those `found`. Tiles have this `side`.
    pub fn search(
        &self,
        level: Level,
        source: Source,
        (region, side): (&Region, usize),
        found: &Mutex<Vec<Outlier>>,
    ) {
        let pixels = Magnitudes::new(level, source, (0, &self.gains), region, 3);
        let windows = pixels.of_windows(level);
        let whole = [0..region.rows.len(), 0..region.columns.len()];
        if vectorized!(level, _s => is_even(Some(&pixels), &windows, &whole)) {
            return;
        }
        let mut outliers = Vec::new();
        let is_uneven = |tile: &[Range<usize>; 2]| {
            // The middle of a small tile is in all of its windows, so those show no contrast.
            let is_small = tile.iter().all(|outputs| outputs.len() <= 3);
            !is_even(is_small.then_some(&pixels), &windows, tile)
        };
        for [rows, columns] in windows.tiles(side).filter(is_uneven) {
            for row in rows {
                outliers.extend(columns.clone().map(|column| Outlier {
                    place: [region.image, region.rows.start + row, region.columns.start + column],
                    is_blank: windows.values[row * windows.step() + column] == 0.0,
                }));
            }
        }
        found.lock().expect("no search panics with the lock").append(&mut outliers);
    }
}

/// Whether the windows of a rectangle of outputs are alike in size, and any `pixels` that are not 0.
/// If so, that holds for each part of it.
#[inline(always)]
fn is_even(pixels: Option<&Magnitudes>, windows: &Magnitudes, outputs: &[Range<usize>; 2]) -> bool {
    let Extremes { least, greatest, .. } = windows.extremes(outputs);
    let mut limit = LARGEST.min(MOST_CONTRAST * least);
    if let Some(pixels) = pixels {
        let read = outputs.clone().map(|range| range.start..range.end + 2);
        limit = limit.min(MOST_SINGLE_CONTRAST * pixels.extremes(&read).least_positive);
    }
    greatest <= limit
}
