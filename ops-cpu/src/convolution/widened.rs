//! A pointwise convolution, the depthwise one after it, and perhaps another pointwise one, as in
//! MobileNetV2. The images between them, the largest of such a network, exist only as a few rows in
//! each thread's cache.

use std::ops::Range;

use remx_sdk::simd::Level;

use super::depthwise::{self, Strip};
use super::epilogue::Floats;
use super::windows::Windows;
use super::{Axis, Convolution, Epilogue, Layout, Method, Operands, direct};
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, Shared, address, unravel};

/// A band computes its neighbours' edges again, so it should have this many rows of the data. It may
/// have fewer, down to the second number, if threads would be idle.
const BAND_ROWS: [usize; 2] = [14, 7];
/// About so many pixels of the data are widened at a time.
const GROUP_PIXELS: usize = 200;
/// So many weights stay in the second-level cache while the rows pass.
const MOST_WEIGHTS: usize = 128 << 10;

/// Only the first layer's data is read, and only a third may have an addend.
pub fn run(level: Level, layers: &[Operands], out: &mut [f32]) {
    let _flushing = crate::subnormals::flush();
    let [first, second, rest @ ..] = layers else { panic!("there must be two layers or three") };
    let (conv, last) = (second.conv, &layers[layers.len() - 1].conv);
    assert!(conv.is_depthwise() && first.epilogue.addend.or(second.epilogue.addend).is_none());
    assert_eq!(first.data.len(), conv.batch * conv.input_plane() * first.conv.channels);
    assert_eq!(out.len(), conv.batch * conv.output_plane() * last.filters);
    layers.iter().for_each(|layer| layer.epilogue.check(layer.conv.filters, out.len()));

    let threads = layers.iter().map(|layer| layer.conv.threads()).max().unwrap_or(1);
    let [usual, most] = BAND_ROWS.map(|rows| (conv.height.input / rows).max(1));
    let weights: usize = layers.iter().map(|layer| layer.filters.values.len()).sum();
    // Otherwise each task has one panel of the channels, which is too little for a third layer.
    let has_all_channels = conv.batch * most >= threads && weights <= MOST_WEIGHTS;
    if second.weights.method != Method::Depthwise || !(has_all_channels || rest.is_empty()) {
        let (last, before) = (layers[layers.len() - 1], &layers[..layers.len() - 1]);
        let mut data = Scratch::new(conv.batch * last.conv.input_plane() * conv.channels);
        match before {
            [only] => only.run(level, Layout::Nhwc, &mut data),
            _ => run(level, before, &mut data),
        }
        return Operands { data: &data, ..last }.run(level, Layout::Nhwc, out);
    }

    // Less than a vector of channels would be summed in another order, so that joins the strip before.
    let panels = direct::panels(level, &first.conv);
    let is_ragged = panels.get(panels.count() - 1).filters.len() < level.lanes();
    let strips =
        if has_all_channels { 1 } else { (panels.count() - usize::from(is_ragged)).max(1) };
    let others = conv.batch * strips;
    let mut count = (4 * threads).div_ceil(others).min(usual);
    if count * others < 4 * threads {
        count = count.next_multiple_of(threads / num_integer::gcd(threads, others)).min(most);
    }
    let bands = Blocks::about(conv.height.output(), count, 1);
    let (extents, out) = ([conv.batch, bands.count(), strips], Shared::new(out));
    tasks::run(threads, others * bands.count(), |task| {
        let [image, band, strip] = unravel(task, extents);
        let panels = strip..if strip + 1 == strips { panels.count() } else { strip + 1 };
        let task = Task { level, layers, image, panels };
        // SAFETY: these channels of this band belong to this task alone.
        unsafe { task.run(bands.get(band), address(out.cells())) }
    });
}

struct Task<'a> {
    level: Level,
    layers: &'a [Operands<'a>],
    image: usize,
    /// Of the first layer.
    panels: Range<usize>,
}

impl Task<'_> {
    /// # Safety
    /// Its part of these `rows` of the output must be the caller's to write.
    unsafe fn run(&self, rows: Range<usize>, out: *mut f32) {
        let (level, first, second) = (self.level, &self.layers[0], &self.layers[1]);
        let Convolution { height, width, channels: all, .. } = second.conv;
        let channels = direct::panels(level, &first.conv).filters(self.panels.clone());
        let (step, third) = (channels.len(), self.layers.get(2));
        let groups = Blocks::up_to(rows.len(), GROUP_PIXELS / (width.input * height.stride));
        // Row `r` of the widened image is in place `r % places`.
        let (places, row_len) = (covered(height, 0..groups.size).1, width.input * step);
        let mut ring = Scratch::new(places * row_len);
        let mut filtered = Scratch::new(third.map_or(0, |_| groups.size * width.output() * all));
        let (ring, mut next) = (ring.as_mut_ptr(), 0);
        let place = |row: usize| ring.wrapping_add(row % places * row_len);
        let strip = Strip { channels: channels.clone(), step, ahead: 0 };
        for group in groups.iter().map(|own| rows.start + own.start..rows.start + own.end) {
            let (needed, _) = covered(height, group.clone());
            next = next.max(needed.start);
            while next < needed.end {
                let end = needed.end.min((next + 1).next_multiple_of(places));
                let pixels = self.pixels([height.input, width.input], next..end);
                let data = &first.data[pixels.start * first.conv.channels..];
                // SAFETY: the ring has room for these rows, one after another.
                unsafe { multiply(level, first, data, (pixels, self.panels.clone()), place(next)) };
                next = end;
            }
            let pixels = self.pixels([height.output(), width.output()], group.clone());
            let to = third.map_or(out.wrapping_add(pixels.start * all), |_| filtered.as_mut_ptr());
            let sink = Floats::new(to, second.epilogue);
            // SAFETY: the ring has the rows that are read, and the results are this task's.
            unsafe {
                for (index, y) in group.enumerate() {
                    let place = (&|row| place(row).cast_const()) as &dyn Fn(usize) -> *const f32;
                    depthwise::row(
                        level,
                        second,
                        &strip,
                        [y, index * width.output()],
                        place,
                        &sink,
                    );
                }
                if let Some(formula) = second.epilogue.formula {
                    formula.apply((to.add(channels.start), all), pixels.clone(), channels.clone());
                }
                if let Some(third) = third {
                    let (panels, filters) =
                        (direct::panels(level, &third.conv), third.conv.filters);
                    let to = out.add(pixels.start * filters);
                    multiply(level, third, &filtered, (pixels, 0..panels.count()), to);
                }
            }
        }
    }

    /// Those of some rows, counted through all images of this size.
    fn pixels(&self, [height, width]: [usize; 2], rows: Range<usize>) -> Range<usize> {
        (self.image * height + rows.start) * width..(self.image * height + rows.end) * width
    }
}

/// The rows of the data under some windows, and the most that so many windows can cover.
fn covered(axis: Axis, outputs: Range<usize>) -> (Range<usize>, usize) {
    let (top, span) =
        (outputs.start * axis.stride, (outputs.len() - 1) * axis.stride + axis.window());
    let inside = |padded: usize| padded.saturating_sub(axis.pad).min(axis.input);
    (inside(top)..inside(top + span), span.min(axis.input))
}

/// Some panels of a pointwise layer, for some pixels. Those start `data`, and their results are written
/// to `to` without gaps.
///
/// # Safety
/// There must be room for them. With an addend it must be all panels.
unsafe fn multiply(
    level: Level,
    Operands { conv, weights, epilogue, .. }: &Operands,
    data: &[f32],
    (pixels, own): (Range<usize>, Range<usize>),
    to: *mut f32,
) {
    let packed = weights.packed.as_deref().expect("the weights are kept");
    let panels = direct::panels(level, conv);
    let filters = panels.filters(own.clone());
    let addend = epilogue.addend.map(|all| &all[pixels.start * conv.filters..]);
    let sink = Floats::new(to, Epilogue { addend, ..*epilogue });
    let windows = Windows::of_pixels(&data[..pixels.len() * conv.channels], conv.channels);
    // SAFETY: each run is one pixel of the data, and the caller vouches for the results.
    unsafe {
        for panel in own.map(|index| panels.get(index)) {
            let mut product = windows.product(conv, &panel, &packed[panel.place.clone()], &sink);
            (product.first, product.out_step) =
                (panel.filters.start - filters.start, filters.len());
            product.run(level);
        }
        if let Some(formula) = epilogue.formula {
            formula.apply((to, filters.len()), pixels, filters);
        }
    }
}
