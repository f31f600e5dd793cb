//! 3x3 convolutions with a quarter of the multiplications, by Winograd's F(4x4, 3x3).
//!
//! Tiles and kernels are transformed to 36 points, where the convolution is 36 matrix products.
//! Rounding errors are several times those of a direct sum, and an infinity or NaN in the input
//! spoils every 4x4 tile that it touches.

mod bands;
pub mod transforms;

use self::bands::{Bands, Images, POINTS, Steps};
use self::transforms::{Mirrored, Spaced, apply};
use super::Convolution;
use super::patch::shifted;
use crate::matrix::microkernel::{Offsets, PanelProduct};
use crate::matrix::{Matrix, Prefetch};
use crate::rows;
use crate::scratch::{Scratch, spread};
use crate::simd::{Level, vectorized};
use crate::tasks::{self, Blocks, Shared, cells, unravel};

const TAPS: usize = 9;
/// The tiles that are multiplied together: enough to pay for streaming the weights past them.
const BAND_TILES: usize = 48;
/// A task of the weight gradient sums this many channels and filters.
const TASK_CHANNELS: usize = 64;
/// The weight gradient cuts the bands into shares, with sums of their own, to have this many tasks.
const TASKS: usize = 8;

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

fn shapes(conv: &Convolution) -> (Images, Images) {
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

pub fn forward(
    level: Level,
    conv: &Convolution,
    data: &[f32],
    weight: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    let (from, to) = shapes(conv);
    let weights = transform_weights(level, weight, [from.channels, to.channels], false);
    correlate(level, conv.threads(), (data, from), &weights, bias, (out, to));
}

/// The forward pass of the mirrored kernels, with the padding that undoes the shrinking.
pub fn data_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    weight: &[f32],
    data_grad: &mut [f32],
) {
    let (data, out) = shapes(conv);
    let (from, to) =
        (Images { pad: data.pad.map(|pad| 2 - pad), ..out }, Images { pad: [0; 2], ..data });
    let weights = transform_weights(level, weight, [from.channels, to.channels], true);
    correlate(level, conv.threads(), (out_grad, from), &weights, None, (data_grad, to));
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

fn correlate(
    level: Level,
    threads: usize,
    (source, from): (&[f32], Images),
    weights: &[f32],
    bias: Option<&[f32]>,
    (target, to): (&mut [f32], Images),
) {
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
            windows.read::<transforms::Input>(source, channels, points, |_| ());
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
}

pub fn weight_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    data: &[f32],
    weight_grad: &mut [f32],
    bias_grad: Option<&mut [f32]>,
) {
    let ((from, to), width) = (shapes(conv), level.panel_width());
    let bands = Bands::new(&to, BAND_TILES);
    let channels =
        Blocks::about(conv.channels, conv.channels.div_ceil(TASK_CHANNELS), level.lanes());
    let strips = Blocks::of(conv.filters, width);
    let task_strips = Blocks::up_to(strips.count(), TASK_CHANNELS / width);
    let blocks = channels.count() * task_strips.count();
    let shares = Blocks::about(bands.count(), (TASKS / blocks).min(bands.count() / 2), 1);
    let (input_steps, grad_steps) =
        (steps(level, bands.tiles(), channels.size), steps(level, bands.tiles(), width));

    // The sums are `[strip][share][point][channel][filter]`, with the bias after the last point.
    let sum_step = weight_step(level, conv.channels);
    let share_len = POINTS * sum_step + width;
    let strip_len = shares.count() * share_len;
    let mut sums = Scratch::new(strips.count() * strip_len);
    let sums = Shared::new(&mut sums);

    let extents = [shares.count(), task_strips.count(), channels.count()];
    tasks::run(conv.threads(), extents.iter().product(), |task| {
        let [share, strip_block, block] = unravel(task, extents);
        let (block, own_bands) = (channels.get(block), shares.get(share));
        let mut inputs = Scratch::new(POINTS * input_steps.point);
        let mut grads = Scratch::new(POINTS * grad_steps.point);
        for index in own_bands.clone() {
            let (band, is_first) = (bands.get(index), index == own_bands.start);
            let mut windows = band.staging(level, &from);
            for part in Blocks::of(block.len(), width).iter() {
                let points = (&mut inputs[part.start..], input_steps);
                windows.read::<transforms::Input>(
                    data,
                    shifted(&part, block.start),
                    points,
                    |_| (),
                );
            }
            let mut tiles = band.staging(level, &to);
            for strip in task_strips.get(strip_block) {
                let (filters, start) = (strips.get(strip), strip * strip_len + share * share_len);
                // SAFETY: the bias sums belong to the task that has the first channels.
                let mut bias_sums = (block.start == 0)
                    .then(|| unsafe { sums.part(start + POINTS * sum_step, width) });
                if is_first && let Some(bias_sums) = &mut bias_sums {
                    bias_sums.fill(0.0);
                }
                tiles.read::<transforms::OutputGradient>(
                    out_grad,
                    filters.clone(),
                    (&mut grads, grad_steps),
                    |staged| {
                        if let Some(bias_sums) = &mut bias_sums {
                            rows::add_panel_rows(level, staged, bias_sums);
                        }
                    },
                );
                for point in 0..POINTS {
                    // SAFETY: these channels of this share and strip belong to this task alone.
                    let own_sums = unsafe {
                        sums.part(
                            start + point * sum_step + block.start * width,
                            block.len() * width,
                        )
                    };
                    let next = own_sums.as_ptr().wrapping_add(sum_step);
                    PanelProduct {
                        left: &inputs[point * input_steps.point..],
                        left_rows: Offsets::strided(block.len(), 1),
                        left_columns: Offsets::strided(band.tiles(), input_steps.tile),
                        panel: &grads[point * grad_steps.point..],
                        panel_step: width,
                        columns: filters.len().next_multiple_of(level.lanes()),
                        out: cells(own_sums),
                        out_rows: Offsets::strided(block.len(), width),
                        alpha: 1.0,
                        beta: if is_first { 0.0 } else { 1.0 },
                        bias: None,
                        upcoming: &Prefetch::new(
                            next,
                            [1, block.len() * width],
                            [0, 1],
                            block.len(),
                        ),
                    }
                    .run(level);
                }
            }
        }
    });

    let window = conv.channels * TAPS;
    let (weight_grad, bias_grad) = (Shared::new(weight_grad), bias_grad.map(Shared::new));
    tasks::run(tasks::threads_for(strips.count() * strip_len / 2), strips.count(), |strip| {
        let filters = strips.get(strip);
        // SAFETY: each task has one strip of the sums, and that strip's filters in both gradients.
        let (sums, weight_grad, bias_grad) = unsafe {
            (
                sums.part(strip * strip_len, strip_len),
                weight_grad.part(filters.start * window, filters.len() * window),
                bias_grad.as_ref().map(|grad| grad.part(filters.start, filters.len())),
            )
        };
        let total = rows::add_into_first(level, sums, share_len);
        let mut kernels = Scratch::new(window * width);
        vectorized!(level, s => for channel in 0..conv.channels {
            for lane in (0..filters.len()).step_by(s.lanes()) {
                let from = (&total[channel * width + lane..], Spaced(sum_step));
                let to = (&mut kernels[channel * TAPS * width + lane..], Spaced(width));
                apply::<_, transforms::WeightGradient, 6, 3>(s, from, to, None);
            }
        });
        let by_filter = Matrix::row_major(&kernels, [window, filters.len()], width).transposed();
        by_filter.copy_to(level, cells(weight_grad), window);
        if let Some(bias_grad) = bias_grad {
            bias_grad.copy_from_slice(&total[POINTS * sum_step..][..filters.len()]);
        }
    });
}
