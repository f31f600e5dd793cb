//! The weight gradient: the products of transformed windows and gradients, summed over all tiles.

use std::ops::Range;

use remx_sdk::simd::{Level, MAX_LANES, Vector, vectorized};

use super::transforms::{Input, OutputGradient, Transform, WeightGradient, map_square};
use super::{LaneMaxima, Magnitudes, TAPS, TransformedTiles};
use crate::convolution::Convolution;
use crate::convolution::patch::Patch;
use crate::matrix::microkernel::{Offsets, add_product};
use crate::rows;
use crate::scratch::{Scratch, spread};

/// Sums the gradient over `patches`, of the head gradient and of the data, and writes it to `taps`
/// as `[channel, tap][filter]`. Adds to `bias`, unless that is empty. Returns the sizes of the
/// data and of the head gradient in each patch.
pub fn weight_gradient<const TILE: usize, const SIDE: usize>(
    level: Level,
    patches: impl Iterator<Item = (Convolution, [Patch; 2])>,
    [(head, own_filters), (data, own_channels)]: [(&[f32], &Range<usize>); 2],
    [taps, bias]: [&mut [f32]; 2],
) -> Vec<[Magnitudes; 2]>
where
    Input: Transform<SIDE, SIDE>,
    OutputGradient: Transform<TILE, SIDE>,
    WeightGradient: Transform<SIDE, 3>,
{
    let (filters, channels) = (own_filters.len(), own_channels.len());
    // The sums are `[point][channel][filter]`.
    let (step, point_step) = (spread(filters), spread(channels * spread(filters)));
    let (mut sums, mut sizes) = (Scratch::new(SIDE * SIDE * point_step), Vec::new());
    let (ones, columns) = ([1.0; 4 * MAX_LANES], filters.next_multiple_of(level.lanes()));
    for (index, (conv, [outputs, windows])) in patches.enumerate() {
        let size @ [_, height, width] = conv.output_size();
        let [mut heads, mut inputs] = [filters, channels]
            .map(|len| TransformedTiles::<TILE, SIDE>::of_all(level, &conv, len));
        let mut maxima = [(); 2].map(|()| LaneMaxima::new(level, size));
        inputs.read_patch::<Input, SIDE>(
            (&windows, data, own_channels.clone()),
            |strip, pixels, step| {
                maxima[0].raise([(0, pixels)].into_iter(), step, &ones[..strip.len()]);
            },
        );
        heads.read_patch::<OutputGradient, TILE>(
            (&outputs, head, own_filters.clone()),
            |strip, pixels, step| {
                let lines = pixels.chunks(width * step).enumerate();
                let lines = lines.map(|(row, line)| ((row + row / height * 2) * (width + 2), line));
                maxima[1].raise(lines, step, &ones[..strip.len()]);
                rows::add_column_sums(level, pixels, step, bias.get_mut(strip).unwrap_or_default());
            },
        );
        sizes.push(maxima.map(LaneMaxima::into_magnitudes));
        let (tiles, beta) = (Offsets::strided(inputs.len(), inputs.tile_step), index.min(1) as f32);
        for (point, sums) in sums.chunks_mut(point_step).enumerate() {
            let left =
                (&inputs.values[point * inputs.point_step..], Offsets::strided(channels, 1), tiles);
            let right = (&heads.values[point * heads.point_step..], heads.tile_step, columns);
            add_product(level, left, right, (sums, Offsets::strided(channels, step), beta));
        }
    }
    assert_eq!(taps.len(), channels * TAPS * step);
    vectorized!(level, s => for channel in 0..channels {
        for lane in (0..filters).step_by(s.lanes()) {
            let from = sums[channel * step + lane..].as_ptr();
            let to = taps[channel * TAPS * step + lane..].as_mut_ptr();
            // SAFETY: there is room for all points and taps, and rows are whole vectors.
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
    sizes
}
