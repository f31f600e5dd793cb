//! A pointwise convolution and the 3x3 depthwise one after it, as in MobileNetV2. The image between
//! them, the largest of such a network, exists only as three rows in each thread's cache.

use remx_sdk::simd::{Level, vectorized};

use super::epilogue::Floats;
use super::product::Product;
use super::{Operands, depthwise, direct};
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

/// A band of rows computes its neighbours' edges again, so it must not be too low.
const LEAST_ROWS: usize = 14;

/// The data of `second` is not read.
pub fn run(level: Level, [first, second]: [&Operands; 2], out: &mut [f32]) {
    let (height, width, channels) =
        (second.conv.height, second.conv.width.input, second.conv.channels);
    let (rows, depth, panels) =
        (height.output(), first.conv.channels, direct::panels(level, &first.conv));
    assert!(
        (height.kernel, height.pad, height.dilation) == (3, 1, 1) && first.conv.filters == channels
    );
    let weights = first.weights.packed.as_deref().expect("the weights are kept");
    assert!(first.epilogue.addend.is_none() && weights.len() == panels.len());
    assert_eq!(first.data.len(), second.conv.batch * height.input * width * depth);
    assert_eq!(out.len(), second.conv.batch * second.conv.output_plane() * channels);
    first.epilogue.check(channels, 0);
    second.epilogue.check(channels, out.len());

    let (threads, all_rows) = (first.conv.threads(), second.conv.batch * rows);
    let count = (all_rows / LEAST_ROWS).clamp(1, 4 * threads).next_multiple_of(threads);
    let (bands, row_len) = (Blocks::about(all_rows, count, 1), width * channels);
    let out = &Floats::new(out.as_mut_ptr(), second.epilogue);
    tasks::run(threads, bands.count(), |task| {
        // Row `r`, counted through all images, is in place `r % 3`.
        let (mut ring, mut next) = (Scratch::new(3 * row_len), 0);
        let (ring, mut runs) = (ring.as_mut_ptr(), Vec::with_capacity(width));
        let place = |row: usize| ring.wrapping_add(row % 3 * row_len);
        for row in bands.get(task) {
            let (image, y) = (row / rows, row % rows);
            let (top, middle) = (image * height.input, y * height.stride);
            let needed = top + middle.saturating_sub(1)..top + height.input.min(middle + 2);
            for new in needed.start.max(next)..needed.end {
                runs.clear();
                runs.extend(
                    first.data[new * width * depth..]
                        .chunks(depth)
                        .take(width)
                        .map(<[f32]>::as_ptr),
                );
                let sink = Floats::new(place(new), first.epilogue);
                for panel in (0..panels.count()).map(|index| panels.get(index)) {
                    let product = Product {
                        runs: &runs,
                        runs_per_row: 1,
                        zeros: std::ptr::null(),
                        part: 0..depth,
                        panel: &weights[panel.place],
                        upcoming: None,
                        prefetch: None,
                        offsets: None,
                        first: panel.filters.start,
                        filters: panel.filters,
                        out_step: channels,
                        sink: &sink,
                    };
                    // SAFETY: each run is one pixel of the data, and the ring is this task's.
                    unsafe { product.run(level) }
                }
            }
            next = needed.end;
            let source = |row: usize| place(top + row).cast_const();
            // SAFETY: the ring has the rows that it reads, and this row belongs to this task alone.
            vectorized!(level, s => unsafe { depthwise::row::<_, false>(s, second, [image, y], source, out) })
        }
    });
}
