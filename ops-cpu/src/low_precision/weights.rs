//! A layer's weights, in panels of filters whose rows are lanes of `[tap][channel]`.

use std::ops::Range;

use super::tiles::SIDE;
use super::{Kind, Multiplier, SIGN, bytes_mut};
use crate::convolution::Convolution;
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

pub struct Weights {
    pub(super) multiplier: Multiplier,
    /// The lanes of a window. Those past its last channel have zeros.
    pub(super) depth: usize,
    pub(super) strips: Blocks,
    pub(super) panels: Scratch,
    /// For bytes: what [`correction`] gives for each filter, up to a whole panel.
    pub(super) corrections: Vec<f32>,
}

/// The bits of the `i32` that makes up for shifting the data.
pub(super) fn correction(multiplier: Multiplier, filter: &[u8]) -> f32 {
    let total = filter.iter().fold(0i32, |sum, &weight| sum.wrapping_add((weight as i8).into()));
    let shift = if multiplier.shifts(true) { i32::from(SIGN) } else { -i32::from(SIGN) };
    f32::from_bits(total.wrapping_mul(-shift) as u32)
}

/// From `[channel][tap]` to `[tap][channel]`.
fn reorder<const SIZE: usize>(from: &[u8], to: &mut [u8], taps: usize) {
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    for (tap, to) in to.chunks_mut(from.len() / taps).enumerate() {
        to.iter_mut().zip(from[tap..].iter().step_by(taps)).for_each(|(to, from)| *to = *from);
    }
}

impl Weights {
    /// `weight` has the bytes of `[filters, channels, height, width]`. There must be one group.
    pub fn pack(mut multiplier: Multiplier, conv: &Convolution, weight: &[u8]) -> Self {
        let window = conv.channels * conv.taps() * multiplier.element_size();
        assert!(conv.groups == 1 && weight.len() == conv.filters * window);
        let lanes = window.div_ceil(size_of::<f32>());
        multiplier.tiles.take_if(|_| lanes < SIDE);
        let (level, depth) = (multiplier.level, lanes.next_multiple_of(multiplier.granule()));
        let strips = Blocks::of(conv.filters, multiplier.panel_width());
        let mut panels = Scratch::lasting(conv.filters.next_multiple_of(level.lanes()) * depth);
        let threads = tasks::threads_for(weight.len() / 2);
        tasks::for_each_chunk(threads, &mut panels, strips.size * depth, |strip, panel| {
            let (width, mut rows) = (panel.len() / depth, Scratch::new(panel.len()));
            rows.fill(0.0);
            let filters = weight[strips.get(strip).start * window..].chunks(window);
            for (filter, row) in filters.zip(rows.chunks_mut(depth)) {
                let row = &mut bytes_mut(row)[..window];
                match multiplier.kind {
                    _ if conv.taps() == 1 => row.copy_from_slice(filter),
                    Kind::Bytes => reorder::<1>(filter, row, conv.taps()),
                    Kind::Bfloat16 => reorder::<2>(filter, row, conv.taps()),
                }
            }
            Matrix::new(&rows, [depth, width], [1, depth]).pack(level, panel, width);
        });
        let mut corrections = Vec::new();
        if multiplier.kind == Kind::Bytes {
            corrections.extend(weight.chunks(window).map(|filter| correction(multiplier, filter)));
            corrections.resize(strips.count() * strips.size, 0.0);
        }
        Self { multiplier, depth, strips, panels, corrections }
    }

    pub fn multiplier(&self) -> Multiplier {
        self.multiplier
    }

    /// With its filters.
    pub(super) fn panel(&self, strip: usize) -> (&[f32], Range<usize>) {
        let filters = self.strips.get(strip);
        let width = filters.len().next_multiple_of(self.multiplier.level.lanes());
        (&self.panels[filters.start * self.depth..][..width * self.depth], filters)
    }
}
