//! Scales numbers to bytes, and joins them.

use remx_nn_spec::integer::{largest, least};
use remx_sdk::DType;
use remx_sdk::simd::{Level, Simd, Vector, vectorized};

use super::Bytes;
use crate::tasks::{self, Blocks};
use crate::widening::Element;

#[derive(Clone, Copy)]
pub enum Numbers<'a> {
    Floats(&'a [f32]),
    Bytes(Bytes<'a>),
}

impl Numbers<'_> {
    fn len(self) -> usize {
        match self {
            Self::Floats(values) => values.len(),
            Self::Bytes(values) => values.bytes.len(),
        }
    }
}

/// Each of the `rows` of `out` gets that row of each part, times its factor, limited and rounded.
pub fn rescale(level: Level, parts: &[(Numbers, f32)], rows: usize, dtype: DType, out: &mut [u8]) {
    assert!(parts.iter().all(|(part, _)| part.len().is_multiple_of(rows)));
    assert_eq!(parts.iter().map(|(part, _)| part.len()).sum::<usize>(), out.len());
    let limits = [least(dtype) as f32, largest(dtype) as f32];
    let (threads, step) = (tasks::threads_for(out.len() / 2), out.len() / rows);
    // A lone part can be cut anywhere.
    let blocks = Blocks::about(out.len(), threads, if parts.len() == 1 { 64 } else { step });
    remx_sdk::parallel::each(blocks.iter().zip(out.chunks_mut(blocks.size)), |(block, out)| {
        let mut column = 0;
        for &(part, factor) in parts {
            let (first, width, step) = match parts.len() {
                1 => (block.start, block.len(), block.len()),
                _ => (block.start / step * (part.len() / rows), part.len() / rows, step),
            };
            let scale = Scale { factor, limits, width };
            let rows = out[column..].chunks_mut(step);
            match part {
                // Of parts that are joined, the one with the widest range stays as it is.
                Numbers::Bytes(all) if factor == 1.0 && all.is_signed == (dtype == DType::I8) => {
                    let pairs = all.bytes[first..].chunks_exact(width).zip(rows);
                    pairs.for_each(|(from, to)| to[..width].copy_from_slice(from))
                }
                Numbers::Floats(all) => vectorized!(level, s => scale.run(s, &all[first..], rows)),
                Numbers::Bytes(all) if all.is_signed => {
                    vectorized!(level, s => scale.run(s, &all.as_signed()[first..], rows))
                }
                Numbers::Bytes(all) => {
                    vectorized!(level, s => scale.run(s, &all.bytes[first..], rows))
                }
            }
            column += width;
        }
    });
}

struct Scale {
    factor: f32,
    limits: [f32; 2],
    /// Of the part's rows.
    width: usize,
}

impl Scale {
    #[inline(always)]
    fn run<'a, S: Simd, E: Element>(
        &self,
        s: S,
        from: &[E],
        rows: impl Iterator<Item = &'a mut [u8]>,
    ) {
        let Self { factor, limits, width } = *self;
        let (factor, low, high) = (s.splat(factor), s.splat(limits[0]), s.splat(limits[1]));
        let whole = width / S::LANES * S::LANES;
        for (from, to) in from.chunks_exact(width).zip(rows) {
            let (from, to) = (from.as_ptr(), to[..width].as_mut_ptr());
            let convert = std::convert::identity(
                #[inline(always)]
                // SAFETY: both rows have `count` elements at `at`.
                |at: usize, count: usize| unsafe {
                    let value = high.min_or(low.max_or(E::read(s, from.add(at), count) * factor));
                    s.write_some_bytes(value.round_ties_even(), to.add(at), count);
                },
            );
            for at in (0..whole).step_by(S::LANES) {
                convert(at, S::LANES);
            }
            if whole < width {
                convert(whole, width - whole);
            }
        }
    }
}
