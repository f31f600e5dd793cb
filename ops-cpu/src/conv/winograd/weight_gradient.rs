//! The weight gradient: the products of transformed windows and gradients, summed over all tiles.

use std::sync::Mutex;

use super::bands::{Bands, POINTS, TILE};
use super::magnitudes::{Magnitudes, Source};
use super::terms::Terms;
use super::transforms::{self, Spaced, apply};
use super::{BAND_TILES, TAPS, shapes, steps, weight_step};
use crate::conv::Convolution;
use crate::conv::patch::shifted;
use crate::matrix::microkernel::{Offsets, PanelProduct};
use crate::matrix::{Matrix, Prefetch};
use crate::rows;
use crate::scratch::Scratch;
use crate::simd::{Level, vectorized};
use crate::tasks::{self, Blocks, Shared, cells, unravel};

/// A task of the weight gradient sums this many channels and filters.
const TASK_CHANNELS: usize = 64;
/// The weight gradient cuts the bands into shares, with sums of their own, to have this many tasks.
const TASKS: usize = 8;

/// Returns false, and writes nothing, if the method would spoil the result.
#[must_use]
pub fn weight_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    data: &[f32],
    weight_grad: &mut [f32],
    bias_grad: Option<&mut [f32]>,
) -> bool {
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
    let terms = Mutex::new(vec![Terms::default(); extents.iter().product()]);
    tasks::run(conv.threads(), extents.iter().product(), |task| {
        let [share, strip_block, block] = unravel(task, extents);
        let (block, own_bands) = (channels.get(block), shares.get(share));
        let mut inputs = Scratch::new(POINTS * input_steps.point);
        let mut grads = Scratch::new(POINTS * grad_steps.point);
        let own_strips = task_strips.get(strip_block);
        let own_filters = strips.get(own_strips.start).start..strips.get(own_strips.end - 1).end;
        let (mut own_terms, gains) =
            (Terms::default(), vec![1.0; block.len().max(own_filters.len())]);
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
            for strip in own_strips.clone() {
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
            for region in band.regions(&to) {
                let sides = [(data, from, &block, 3), (out_grad, to, &own_filters, 1)];
                let maps = sides.map(|(values, shape, channels, side)| {
                    let source = Source { values, shape, has_channels_last: false };
                    let gains = (channels.start, &gains[..channels.len()]);
                    Magnitudes::new(level, source, gains, &region, side)
                });
                own_terms.add_region(level, maps, TILE);
            }
        }
        terms.lock().expect("no task panics with the lock")[task] = own_terms;
    });
    let terms = terms.into_inner().expect("no task panics with the lock");
    let total = |block| terms.iter().skip(block).step_by(blocks).fold(Terms::default(), Terms::add);
    if !(0..blocks).all(|block| total(block).are_even()) {
        return false;
    }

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
    true
}
