//! A convolution with one group, or a dense layer, as `[pixel][window] * [window][filter]`.

use std::ops::Range;

use remx_sdk::simd::MAX_LANES;

use super::microkernel::{Block, Upcoming};
use super::tiles::SIDE;
use super::windows::{CHUNK, Windows};
use super::{Data, Multiplier, Output, VECTORS, Weights, bytes_mut};
use crate::convolution::Convolution;
use crate::scratch::{LINE, Scratch};
use crate::tasks::{self, Blocks};

/// The windows of a task take about so many bytes, which stay in the second-level cache.
const TASK_BYTES: usize = 256 << 10;
const TASK_PIXELS: [usize; 2] = [54, 192];
/// In bytes.
const FEW_WEIGHTS: usize = 160 << 10;
/// The sums of about so many pixels wait for their epilogue, in the first-level cache.
const BLOCK_PIXELS: usize = 24;

/// The pixels and the panels of the tasks, and whether a thread keeps to its pixels.
fn cut(
    multiplier: Multiplier,
    conv: &Convolution,
    weights: &Weights,
    copies: bool,
) -> ([Blocks; 2], bool) {
    let (threads, count) = (conv.threads(), conv.batch * conv.output_plane());
    let (panels, window) = (weights.strips.count(), weights.depth * size_of::<f32>());
    // A thread that keeps its pixels from layer to layer reads nothing that another has written.
    let by_pixels = count >= threads * TASK_PIXELS[0]
        || count * (conv.channels + conv.filters) > conv.filters * conv.channels * conv.taps();
    let mut blocks = count.div_ceil((TASK_BYTES / window).clamp(TASK_PIXELS[0], TASK_PIXELS[1]));
    if by_pixels {
        blocks = blocks.next_multiple_of(threads);
    } else if panels < threads {
        blocks = blocks.next_multiple_of(threads.div_ceil(panels));
    }
    let unit = if blocks > 8 * threads { multiplier.tile_rows() } else { multiplier.granule() };
    let pixels = Blocks::about(count, blocks, unit);
    // Each task copies its own windows.
    let wanted = if copies || threads == 1 { threads } else { 4 * threads };
    let strips = Blocks::of(panels, panels / wanted.div_ceil(pixels.count()));
    ([pixels, strips], by_pixels)
}

/// # Safety
/// The output must have room for all results, and be the caller's to write.
pub unsafe fn multiply(conv: &Convolution, data: Data, weights: &Weights, out: &dyn Output) {
    let (mut multiplier, count) = (weights.multiplier, conv.batch * conv.output_plane());
    multiplier.tiles.take_if(|_| count < SIDE / 2);
    let (pixel_bytes, step) =
        (conv.channels * multiplier.element_size(), weights.depth * size_of::<f32>());
    assert_eq!(data.bytes.len(), conv.batch * conv.input_plane() * pixel_bytes);
    assert!(weights.strips.len == conv.filters && pixel_bytes * conv.taps() <= step);
    let is_matrix = conv.is_pointwise() && pixel_bytes == step && !data.is_shifted;
    let ([pixels, strips], by_pixels) = cut(multiplier, conv, weights, !is_matrix);
    let windows = Windows::new(multiplier, conv, data);
    let layer = Layer { multiplier, weights, data, is_matrix, windows, out };
    tasks::run(conv.threads(), pixels.count() * strips.count(), |task| {
        let (block, strip) = match by_pixels {
            true => (task / strips.count(), task % strips.count()),
            false => (task % pixels.count(), task / pixels.count()),
        };
        // SAFETY: the caller's promise, and these filters of these pixels belong to this task alone.
        unsafe { layer.run(pixels.get(block), strips.get(strip)) }
    });
}

struct Layer<'a> {
    multiplier: Multiplier,
    weights: &'a Weights,
    data: Data<'a>,
    /// Whether the data has each window as the product reads it.
    is_matrix: bool,
    windows: Windows<'a>,
    out: &'a dyn Output,
}

impl Layer<'_> {
    /// # Safety
    /// Those results must be the caller's to write.
    unsafe fn run(&self, pixels: Range<usize>, strips: Range<usize>) {
        let Self { multiplier, weights: &Weights { depth, ref corrections, .. }, data, .. } = *self;
        let (step, lanes) = (depth * size_of::<f32>(), multiplier.level.lanes());
        let block_pixels = BLOCK_PIXELS.next_multiple_of(multiplier.tile_rows());
        // Few weights stay in the cache while the pixels pass. Else the pixels stay for each panel.
        let has_few_weights = strips.len() * multiplier.panel_width() * step <= FEW_WEIGHTS;
        let passes =
            Blocks::of(pixels.len(), if has_few_weights { block_pixels } else { pixels.len() });
        let padded = |pixels: usize| pixels.next_multiple_of(multiplier.granule()) * step;
        let (mut sums, mut copy) = (Scratch::new(block_pixels * multiplier.panel_width()), None);
        let zeros = &[0.0; VECTORS * MAX_LANES];
        // SAFETY: this starts no other task.
        let mut active = unsafe { multiplier.activate() };
        for pass in passes.iter().map(|own| pixels.start + own.start..pixels.start + own.end) {
            let in_place = || data.bytes[pass.start * step..].get(..padded(pass.len()));
            let windows = self.is_matrix.then(in_place).flatten().unwrap_or_else(|| {
                let new = || Scratch::new((padded(passes.size) + CHUNK) / size_of::<f32>());
                let rows = bytes_mut(copy.get_or_insert_with(new));
                self.windows.copy(pass.clone(), rows, step);
                rows
            });
            let tiles = pass.len().div_ceil(multiplier.tile_rows());
            for (panel, filters) in strips.clone().map(|strip| self.weights.panel(strip)) {
                let vectors = filters.len().div_ceil(lanes);
                let is_new = pass.start == pixels.start;
                let fetched =
                    if is_new { (vectors * lanes).div_ceil(tiles).min(2 * LINE) } else { 0 };
                let upcoming = &mut Upcoming {
                    next: panel.as_ptr_range().end,
                    step: fetched * size_of::<f32>(),
                };
                let initial = if data.is_shifted { &corrections[filters.start..] } else { zeros };
                for rows in Blocks::of(pass.len(), block_pixels).iter() {
                    let own = pass.start + rows.start..pass.start + rows.end;
                    self.out.expect(own.clone(), filters.clone());
                    let block = Block {
                        data: windows[rows.start * step..].as_ptr(),
                        data_step: step,
                        rows: rows.len(),
                        panel: panel.as_ptr(),
                        vectors,
                        depth,
                        initial: initial.as_ptr(),
                        sums: sums.as_mut_ptr(),
                    };
                    // SAFETY: the caller's promise, and each part has the size that it needs.
                    unsafe {
                        active.multiply(&block, upcoming);
                        self.out.store(&sums, own, filters.clone());
                    }
                }
            }
        }
    }
}
