//! The loops that read, write and add to what an array of indices selects.

use std::ops::Range;

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, PIECE, pieces};
use remx_tensor_spec::{Kind, Lookup, Mode};

use crate::dims::Lanes;
use crate::layout::fill;

pub fn out_of_range(index: i64, length: usize) -> Error {
    error!("indices holds {index}, which is out of range for an axis of length {length}")
}

#[inline]
fn position(mode: Mode, index: i64, length: usize) -> Option<usize> {
    let length = length as i64;
    Some(match mode {
        _ if (0..length).contains(&index) => index,
        _ if length == 0 => return None,
        Mode::Clip => index.clamp(0, length - 1),
        Mode::Raise if !(-length..0).contains(&index) => return None,
        Mode::Raise | Mode::Wrap => index.rem_euclid(length),
    } as usize)
}

/// Up to this many positions are worked out once and kept. More are worked out as they are used,
/// so that they take no memory.
const MOST_KEPT: usize = 1 << 18;

/// `count` positions on the middle axis of `lanes`, the same in each outer block.
pub struct Places<'a> {
    lanes: Lanes,
    count: usize,
    kept: Vec<usize>,
    lookup: Lookup,
    indices: Elements<'a, i64>,
    /// The axes of the array that the indices are for.
    indexed: &'a [usize],
    /// The array, around the lookup's axis.
    around: Lanes,
}

impl<'a> Places<'a> {
    /// Where in an array of `shape` the call's input `index_input` points.
    pub fn new(
        lookup: Lookup,
        shape: &'a [usize],
        call: &'a Call,
        index_input: usize,
    ) -> Result<Self> {
        let (indices, around) =
            (Elements::of(call, index_input), Lanes::along(shape, lookup.axis)?);
        let (lanes, count, indexed) = match lookup.kind {
            Kind::Slices => (around, indices.size(), shape),
            Kind::Elements => (Lanes::along(shape, None)?, indices.size(), shape),
            Kind::Coordinates => {
                let index_shape = call.shape(In(index_input));
                let (indexed, rest) = shape.split_at(index_shape[0]);
                let [length, inner] = [indexed, rest].map(|dims| dims.iter().product());
                (Lanes { outer: 1, length, inner }, index_shape[1..].iter().product(), indexed)
            }
        };
        let mut places = Self { lanes, count, kept: Vec::new(), lookup, indices, indexed, around };
        let mut kept = scratch::filled(0, if count <= MOST_KEPT { count } else { 0 });
        parallel::try_rows(&mut kept, PIECE, 2 * PIECE, |piece, rows| {
            places.resolve(piece * PIECE, rows)
        })?;
        if count > MOST_KEPT && (matches!(lookup.mode, Mode::Raise) || around.length == 0) {
            let mut rows = vec![0; PIECE];
            pieces(0..count)
                .try_for_each(|piece| places.resolve(piece.start, &mut rows[..piece.len()]))?;
        }
        places.kept = kept;
        Ok(places)
    }

    /// Works out the positions from `start` on, or finds an index that is out of range.
    fn resolve(&self, start: usize, rows: &mut [usize]) -> Result<()> {
        let resolve = |index: i64, length: usize| {
            position(self.lookup.mode, index, length).ok_or_else(|| out_of_range(index, length))
        };
        let (Lanes { outer, length, inner }, mut reader) = (self.around, self.indices.reader());
        let range = start..start + rows.len();
        match self.lookup.kind {
            Kind::Slices => {
                for (row, &index) in rows.iter_mut().zip(reader.read(range)) {
                    *row = resolve(index, length)?;
                }
            }
            Kind::Elements => {
                let (per_block, inner) = ((self.count / outer.max(1)).max(1), inner.max(1));
                let (mut block, mut at, mut column) =
                    (start / per_block, start % per_block, start % inner);
                for (row, &index) in rows.iter_mut().zip(reader.read(range)) {
                    *row = (block * length + resolve(index, length)?) * inner + column;
                    column = if column + 1 == inner { 0 } else { column + 1 };
                    (block, at) =
                        if at + 1 == per_block { (block + 1, 0) } else { (block, at + 1) };
                }
            }
            Kind::Coordinates => {
                rows.fill(0);
                for (first, &length) in (0..).map(|axis| axis * self.count).zip(self.indexed) {
                    let indices = reader.read(first + range.start..first + range.end);
                    for (row, &index) in rows.iter_mut().zip(indices) {
                        let index =
                            resolve(index, length).map_err(|e| e.with_kind(ErrorKind::INDEX))?;
                        *row = *row * length + index;
                    }
                }
            }
        }
        Ok(())
    }

    /// At most [`PIECE`] of the positions.
    #[inline]
    fn rows<'b>(&'b self, range: Range<usize>, buffer: &'b mut Vec<usize>) -> &'b [usize] {
        if self.count <= MOST_KEPT {
            return &self.kept[range];
        }
        buffer.resize(range.len(), 0);
        self.resolve(range.start, buffer).unwrap_or_else(|error| error.unwind());
        buffer
    }

    pub fn read<T: Bits>(&self, data: &[T], out: &mut [T]) {
        let (Lanes { length, inner, .. }, count) = (self.lanes, self.count);
        let piece = PIECE.div_ceil(inner.max(1));
        parallel::rows(out, piece * inner, piece * inner, |index, mut out| {
            let (mut start, mut buffer) = (index * piece, Vec::new());
            while !out.is_empty() {
                let (block, first) = (&data[start / count * length * inner..], start % count);
                let rows = self.rows(first..count.min(first + out.len() / inner), &mut buffer);
                let (part, rest) = out.split_at_mut(rows.len() * inner);
                if inner == 1 {
                    part.iter_mut().zip(rows).for_each(|(out, &row)| *out = block[row]);
                } else {
                    for (out, &row) in part.chunks_exact_mut(inner).zip(rows) {
                        out.copy_from_slice(&block[row * inner..][..inner]);
                    }
                }
                (start, out) = (start + rows.len(), rest);
            }
        });
    }

    /// Of several values for one place, the last stays.
    pub fn write<T: Bits>(&self, values: &[T], out: &mut [T]) {
        self.update(values, out, |out, value| *out = value);
    }

    fn update<T: Copy + Send + Sync>(
        &self,
        values: &[T],
        out: &mut [T],
        apply: impl Fn(&mut T, T) + Sync,
    ) {
        let (Lanes { outer, length, inner }, count) = (self.lanes, self.count);
        if values.is_empty() {
            return;
        }
        // Each task owns some rows, from `first` on, so that the order of updates is fixed.
        let update_rows = |first: usize, out: &mut [T], indices: Range<usize>, values: &[T]| {
            let (owned, mut buffer) = (first..first + out.len() / inner, Vec::new());
            for piece in pieces(indices) {
                let values = values[piece.start * inner..].chunks_exact(inner);
                for (&row, values) in self.rows(piece, &mut buffer).iter().zip(values) {
                    if owned.contains(&row) {
                        let out = &mut out[(row - first) * inner..];
                        out.iter_mut().zip(values).for_each(|(out, &value)| apply(out, value));
                    }
                }
            }
        };
        if let Kind::Elements = self.lookup.kind {
            // The indices of a block point into that block.
            let (span, per_block) = (length / self.around.outer, count / self.around.outer);
            let blocks = PIECE.div_ceil(per_block);
            return parallel::rows(out, blocks * span, 4 * blocks * per_block, |task, out| {
                let first = task * blocks * per_block;
                update_rows(
                    task * blocks * span,
                    out,
                    first..count.min(first + blocks * per_block),
                    values,
                );
            });
        }
        let shares = if outer == 1 && inner >= 16 { parallel::thread_count() } else { 1 };
        let share = length.div_ceil(shares);
        parallel::rows(out, share * inner, count * inner / shares, |task, out| {
            let values = &values[task / shares * count * inner..];
            update_rows(task % shares * share, out, 0..count, values);
        });
    }
}

#[derive(Params)]
struct Spread(Lookup);

/// Zeros, with the values added in the selected places.
#[operator(name = "_spread_lookup", inputs = ["values", "indices"], internal)]
impl Operator for Spread {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let (places, out) =
            (Places::new(self.0, call.shape(Out(0)), call, 1)?, call.output_slice::<T>(0));
        fill(out, T::zero());
        places.update(call.input_slice(0), out, |out, value| *out += value);
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![self.0.select(g.output_grad(0), g.input(1), &g.input(0).shape())])
    }
}
