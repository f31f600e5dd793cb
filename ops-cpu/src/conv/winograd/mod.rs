//! 3x3 convolutions with a quarter of the multiplications, by Winograd's F(4x4, 3x3).
//!
//! Tiles and kernels are transformed to 36 points, where the convolution is 36 matrix products.
//! Rounding errors are several times those of a direct sum. Where a tile would pass them, or an
//! infinity or NaN, to a result that does not read their source, that result is computed directly.

mod bands;
mod magnitudes;
mod outliers;
mod screen;
mod terms;
pub mod transforms;
mod weight_gradient;

use std::sync::Mutex;

pub use self::bands::Images;
use self::bands::{Bands, POINTS, Steps, TILE};
pub use self::magnitudes::{Region, Source};
pub use self::outliers::recompute;
use self::screen::Outlier;
pub use self::screen::Screen;
use self::transforms::{Mirrored, Spaced, apply};
pub use self::weight_gradient::weight_gradient;
use super::Convolution;
use crate::matrix::microkernel::{Offsets, PanelProduct};
use crate::matrix::{Matrix, Prefetch};
use crate::scratch::{Scratch, spread};
use crate::simd::{Level, vectorized};
use crate::tasks::{self, Blocks, Shared, cells, unravel};

const TAPS: usize = 9;
/// The tiles that are multiplied together: enough to pay for streaming the weights past them.
const BAND_TILES: usize = 48;

/// Whether the convolution has the right form, and saves more than its transforms cost.
pub fn suits(conv: &Convolution) -> bool {
    let plain = |axis: &super::Axis| {
        (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1) && axis.pad <= 2
    };
    let (data, out) = shapes(conv);
    let tiles = |images: &Images| images.batch * images.tiles()[0] * images.tiles()[1];
    let fills_tiles =
        |images: &Images| 8 * tiles(images) <= images.batch * images.size[0] * images.size[1];
    conv.groups == 1
        && plain(&conv.height)
        && plain(&conv.width)
        && conv.channels.min(conv.filters) >= 16
        // A band is at least one row of tiles, so the width bounds the scratch.
        && conv.width.input <= 512
        // The transformed weights are four times the size, and large ones leave the cache.
        && tiles(&out) >= 24 + conv.channels * conv.filters / 512
        && conv.channels * conv.filters <= 512 * 512
        && fills_tiles(&data)
        && fills_tiles(&out)
}

/// Of the data and of the output.
pub fn shapes(conv: &Convolution) -> (Images, Images) {
    let (batch, axes) = (conv.batch, [conv.height, conv.width]);
    (
        Images {
            batch,
            channels: conv.channels,
            size: axes.map(|axis| axis.input),
            pad: axes.map(|axis| axis.pad),
        },
        Images { batch, channels: conv.filters, size: axes.map(|axis| axis.output()), pad: [0; 2] },
    )
}

/// Returns false, and writes nothing, if the weights do not suit the method.
#[must_use]
pub fn forward(
    level: Level,
    conv: &Convolution,
    data: &[f32],
    weight: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
) -> bool {
    let Some(screen) = Screen::new(level, conv, weight, false) else { return false };
    let (from, to) = shapes(conv);
    let source = Source { values: data, shape: from, has_channels_last: false };
    let weights = transform_weights(level, weight, [from.channels, to.channels], false);
    let found = correlate(level, conv.threads(), source, (&weights, &screen), bias, (out, to));
    repair(level, source, (weight, bias), found, (out, to));
    true
}

/// The forward pass of the mirrored kernels, with the padding that undoes the shrinking. It returns
/// as [`forward`] does.
#[must_use]
pub fn data_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    weight: &[f32],
    data_grad: &mut [f32],
) -> bool {
    let Some(screen) = Screen::new(level, conv, weight, true) else { return false };
    let (data, out) = shapes(conv);
    let (from, to) =
        (Images { pad: data.pad.map(|pad| 2 - pad), ..out }, Images { pad: [0; 2], ..data });
    let source = Source { values: out_grad, shape: from, has_channels_last: false };
    let weights = transform_weights(level, weight, [from.channels, to.channels], true);
    let found =
        correlate(level, conv.threads(), source, (&weights, &screen), None, (data_grad, to));
    if !found.is_empty() {
        repair(level, source, (&mirrored(conv, weight), None), found, (data_grad, to));
    }
    true
}

/// The weights as `[channel][filter][tap]`, with each kernel turned by half a turn.
fn mirrored(conv: &Convolution, weight: &[f32]) -> Scratch {
    let mut turned = Scratch::new(weight.len());
    let threads = tasks::threads_for(weight.len());
    tasks::for_each_chunk(threads, &mut turned, conv.filters * TAPS, |channel, kernels| {
        let given = weight.as_chunks::<TAPS>().0[channel..].iter().step_by(conv.channels);
        for (kernel, given) in kernels.as_chunks_mut().0.iter_mut().zip(given) {
            *kernel = *given;
            kernel.reverse();
        }
    });
    turned
}

fn repair(
    level: Level,
    source: Source,
    (weight, bias): (&[f32], Option<&[f32]>),
    outliers: Vec<Outlier>,
    (target, to): (&mut [f32], Images),
) {
    let (target, [height, width]) = (Shared::new(target), to.size);
    recompute(level, source, weight, outliers, |[image, row, column], sums| {
        let first = (image * to.channels * height + row) * width + column;
        // SAFETY: each pixel is stored by one task.
        let cells = unsafe { target.cells() }[first..].iter().step_by(height * width);
        for (filter, (cell, sum)) in cells.zip(sums).enumerate() {
            cell.set(sum + bias.map_or(0.0, |bias| bias[filter]));
        }
    });
}

/// The distance between the points of transformed weights, which are `[strip][point][channel][column]`.
fn weight_step(level: Level, channels: usize) -> usize {
    spread(channels * level.panel_width())
}

fn transform_weights(
    level: Level,
    weight: &[f32],
    [sources, targets]: [usize; 2],
    backwards: bool,
) -> Scratch {
    let (width, step) = (level.panel_width(), weight_step(level, sources));
    let strips = Blocks::of(targets, width);
    let (source_step, target_step) =
        if backwards { (targets * TAPS, TAPS) } else { (TAPS, sources * TAPS) };
    let mut weights = Scratch::new(strips.count() * POINTS * step);
    tasks::for_each_chunk(
        tasks::threads_for(weights.len() / 2),
        &mut weights,
        POINTS * step,
        |strip, points| {
            let (strip, mut kernels) = (strips.get(strip), Scratch::new(TAPS * width));
            for source in 0..sources {
                let first = &weight[source * source_step + strip.start * target_step..];
                Matrix::new(first, [TAPS, strip.len()], [1, target_step]).pack(
                    level,
                    &mut kernels,
                    width,
                );
                vectorized!(level, s => for lane in (0..strip.len()).step_by(s.lanes()) {
                    let (from, to) = (&kernels[lane..], (&mut points[source * width + lane..], Spaced(step)));
                    if backwards {
                        apply::<_, transforms::Weight, 3, 6>(s, (from, Mirrored(width)), to, None);
                    } else {
                        apply::<_, transforms::Weight, 3, 6>(s, (from, Spaced(width)), to, None);
                    }
                });
            }
        },
    );
    weights
}

/// The layout of `tiles` transformed tiles of `channels`.
fn steps(level: Level, tiles: usize, channels: usize) -> Steps {
    let tile = channels.next_multiple_of(level.lanes());
    Steps { tile, point: spread(tiles * tile) }
}

/// Returns the outputs that it has spoiled.
fn correlate(
    level: Level,
    threads: usize,
    source: Source,
    (weights, screen): (&[f32], &Screen),
    bias: Option<&[f32]>,
    (target, to): (&mut [f32], Images),
) -> Vec<Outlier> {
    let (from, found) = (source.shape, Mutex::default());
    let (width, weight_step) = (level.panel_width(), weight_step(level, from.channels));
    let bands = Bands::new(&to, if from.channels > 32 { BAND_TILES * 2 / 3 } else { BAND_TILES });
    let strips = Blocks::of(to.channels, width);
    let task_strips = Blocks::about(strips.count(), threads.div_ceil(bands.count()), 1);
    let (input_steps, result_steps) =
        (steps(level, bands.tiles(), from.channels), steps(level, bands.tiles(), width));
    let extents = [task_strips.count(), bands.count()];
    let target = Shared::new(target);
    tasks::run(threads, extents.iter().product(), |task| {
        let [strip_block, band] = unravel(task, extents);
        let band = bands.get(band);
        let mut inputs = Scratch::new(POINTS * input_steps.point);
        let mut results = Scratch::new(POINTS * result_steps.point);
        let mut windows = band.staging(level, &from);
        for channels in Blocks::of(from.channels, width).iter() {
            let points = (&mut inputs[channels.start..], input_steps);
            windows.read::<transforms::Input>(source.values, channels, points, |_| ());
        }
        for region in band.regions(&to).filter(|_| strip_block == 0) {
            screen.search(level, source, (&region, TILE), &found);
        }
        let mut tiles = band.staging(level, &to);
        for strip in task_strips.get(strip_block) {
            let channels = strips.get(strip);
            for point in 0..POINTS {
                let panel = &weights[(strip * POINTS + point) * weight_step..];
                let next = panel.as_ptr().wrapping_add(weight_step);
                PanelProduct {
                    left: &inputs[point * input_steps.point..],
                    left_rows: Offsets::strided(band.tiles(), input_steps.tile),
                    left_columns: Offsets::strided(from.channels, 1),
                    panel,
                    panel_step: width,
                    columns: channels.len().next_multiple_of(level.lanes()),
                    out: cells(&mut results[point * result_steps.point..]),
                    out_rows: Offsets::strided(band.tiles(), width),
                    alpha: 1.0,
                    beta: 0.0,
                    bias: None,
                    upcoming: &Prefetch::new(next, [1, weight_step], [0, 1], band.tiles()),
                }
                .run(level);
            }
            let bias = bias.map_or(&[][..], |bias| &bias[channels.clone()]);
            // SAFETY: these channels of this band belong to this task alone.
            tiles.write((&results, result_steps), bias, channels, unsafe { target.cells() });
        }
    });
    found.into_inner().expect("no search panics with the lock")
}
