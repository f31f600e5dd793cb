//! Finds the results that Winograd's method would spoil.
//!
//! Its transforms mix all pixels of a tile, which cancel again only up to rounding. So the error of
//! each output follows the largest value in the tile, whether or not the output's window has it.

use std::ops::Range;
use std::sync::Mutex;

use remx_sdk::simd::{Level, vectorized};

use super::magnitudes::{Extremes, LaneMaxima, Magnitudes, raise, reduce_lanes, squares};
use super::{Images, TAPS};
use crate::convolution::patch::Tile;
use crate::convolution::{Convolution, Filters};
use crate::tasks::{self, Blocks};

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

/// What the search needs to know of the weights.
pub struct Screen {
    /// For each channel that is read, its largest weight relative to the largest of all.
    pub gains: Vec<f32>,
}

impl Screen {
    /// None if the weights themselves do not suit the method: they are not finite, or some tap is
    /// nothing beside another, as in a masked convolution.
    pub fn new(level: Level, conv: &Convolution, given: Filters) -> Option<Self> {
        let len = TAPS * if given.is_mirrored { conv.filters } else { conv.channels };
        let threads = tasks::threads_for(given.values.len() / 4);
        let blocks = Blocks::about(given.values.len(), threads, len);
        // The largest weight at each place of a window, and of each filter, as they were given.
        let mut parts = tasks::map(threads, blocks.count(), |block| {
            let own = given.values[blocks.get(block)].chunks(len);
            let (mut window, mut filters) = (vec![0.0; len], vec![0.0; own.len() * level.lanes()]);
            vectorized!(level, s => {
                for (filter, lanes) in own.zip(filters.chunks_exact_mut(s.lanes())) {
                    s.store(raise(s, &mut window, filter), lanes);
                }
            });
            (window, reduce_lanes(level, &filters))
        });
        let (mut window, mut filters) = parts.remove(0);
        for (other, more) in parts {
            vectorized!(level, s => _ = raise(s, &mut window, &other));
            filters.extend(more);
        }
        let of_tap = |tap| window.iter().copied().skip(tap).step_by(TAPS).max_by(f32::total_cmp);
        let taps = (0..TAPS).filter_map(of_tap);
        let (least, greatest) =
            (taps.clone().min_by(f32::total_cmp)?, taps.max_by(f32::total_cmp)?);
        let channels = window.chunks(TAPS).map(|taps| taps.iter().copied().fold(0.0, f32::max));
        let largest = if given.is_mirrored { filters } else { channels.collect() };
        let gains = largest.iter().map(|weight| (weight / greatest).max(LEAST_GAIN)).collect();
        (greatest <= LARGEST && greatest <= MOST_SINGLE_CONTRAST * least).then_some(Self { gains })
    }

    /// Adds the outputs of each uneven tile of a region to those `found`. Tiles have this `side`.
    pub(super) fn search(
        &self,
        level: Level,
        data: Images,
        (region, side): (&Tile, usize),
        found: &Mutex<Vec<Outlier>>,
    ) {
        let (image, Tile { rows, columns, .. }) = (region.images.start, region);
        let (left, right) =
            (columns.start.max(data.pad[1]), (columns.end + 2).min(data.pad[1] + data.size[1]));
        let lines = (rows.start..rows.end + 2).enumerate().filter_map(|(index, row)| {
            let start = data.start(image, row, left).filter(|_| left < right)?;
            let line = &data.values[start..][..(right - left) * data.channels];
            Some((index * (columns.len() + 2) + left - columns.start, line))
        });
        let mut maxima = LaneMaxima::new(level, [1, rows.len(), columns.len()]);
        maxima.raise(lines, data.channels, &self.gains);
        let mut own = outliers(level, &maxima.into_magnitudes(), side);
        for Outlier { place, .. } in &mut own {
            *place = [image, rows.start + place[1], columns.start + place[2]];
        }
        if !own.is_empty() {
            found.lock().expect("no search panics with the lock").append(&mut own);
        }
    }
}

/// The outputs of each uneven tile over these `pixels`. Tiles have this `side`.
pub fn outliers(level: Level, pixels: &Magnitudes, side: usize) -> Vec<Outlier> {
    let (windows, mut outliers) = (pixels.of_windows(level), Vec::new());
    let is_uneven = |tile: &[Range<usize>; 2]| {
        // The middle of a small tile is in all of its windows, so those show no contrast.
        let is_small = tile.iter().all(|outputs| outputs.len() <= 3);
        !is_even(is_small.then_some(pixels), &windows, tile)
    };
    for (image, whole) in pixels.images().enumerate() {
        if vectorized!(level, _s => is_even(Some(pixels), &windows, &whole)) {
            continue;
        }
        for [rows, columns] in squares(whole.clone(), side).filter(is_uneven) {
            for row in rows {
                outliers.extend(columns.clone().map(|column| Outlier {
                    place: [image, row - whole[0].start, column],
                    is_blank: windows.values[row * windows.step() + column] == 0.0,
                }));
            }
        }
    }
    outliers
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
