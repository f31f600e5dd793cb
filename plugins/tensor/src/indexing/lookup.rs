//! The loops that read, write and add to what an array of indices selects.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::{Kind, Lookup, Mode};

use crate::dims::Lanes;
use crate::layout::fill;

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

/// Positions on the middle axis of `lanes`, the same in each outer block.
pub struct Places {
    lanes: Lanes,
    rows: Vec<usize>,
}

impl Places {
    /// Where in an array of `shape` the call's input `index_input` points.
    pub fn new(lookup: Lookup, shape: &[usize], call: &Call, index_input: usize) -> Result<Self> {
        let indices = call.input_slice::<i64>(index_input);
        let resolve = |index: i64, length: usize| {
            // MXNet's `take` refuses every negative index in the mode `raise` (indexing_op.cc).
            let is_refused =
                index < 0 && matches!((lookup.kind, lookup.mode), (Kind::Slices, Mode::Raise));
            position(lookup.mode, index, length).filter(|_| !is_refused).ok_or_else(|| {
                error!(
                    "indices holds {index}, which is out of range for an axis of length {length}"
                )
            })
        };
        let lanes = Lanes::along(shape, lookup.axis)?;
        let mut rows = Vec::with_capacity(indices.len());
        match lookup.kind {
            Kind::Slices => {
                for &index in indices {
                    rows.push(resolve(index, lanes.length)?);
                }
                Ok(Self { lanes, rows })
            }
            Kind::Elements => {
                let Lanes { outer, length, inner } = lanes;
                for (lane, block) in
                    indices.chunks((indices.len() / outer.max(1)).max(1)).enumerate()
                {
                    for (&index, column) in block.iter().zip((0..inner).cycle()) {
                        rows.push((lane * length + resolve(index, length)?) * inner + column);
                    }
                }
                Ok(Self { lanes: Lanes::along(shape, None)?, rows })
            }
            Kind::Coordinates => {
                let index_shape = call.shape(In(index_input));
                let (indexed, rest) = shape.split_at(index_shape[0]);
                rows.resize(index_shape[1..].iter().product(), 0);
                for (&length, indices) in indexed.iter().zip(indices.chunks(rows.len().max(1))) {
                    for (row, &index) in rows.iter_mut().zip(indices) {
                        let index =
                            resolve(index, length).map_err(|e| e.with_kind(ErrorKind::INDEX))?;
                        *row = *row * length + index;
                    }
                }
                let [length, inner] = [indexed, rest].map(|dims| dims.iter().product());
                Ok(Self { lanes: Lanes { outer: 1, length, inner }, rows })
            }
        }
    }

    pub fn read<T: Bits>(&self, data: &[T], out: &mut [T]) {
        const PIECE: usize = 1024;
        let (Lanes { length, inner, .. }, count) = (self.lanes, self.rows.len());
        let piece = PIECE.div_ceil(inner.max(1));
        parallel::rows(out, piece * inner, piece * inner, |index, mut out| {
            let mut start = index * piece;
            while !out.is_empty() {
                let (block, rows) =
                    (&data[start / count * length * inner..], &self.rows[start % count..]);
                let (part, rest) = out.split_at_mut(out.len().min(rows.len() * inner));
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
        let (Lanes { outer, length, inner }, count) = (self.lanes, self.rows.len());
        if values.is_empty() {
            return;
        }
        // Each task owns a range of rows, so that the order of updates is fixed.
        let shares = if outer == 1 && inner >= 16 { parallel::thread_count() } else { 1 };
        let share = length.div_ceil(shares);
        parallel::rows(out, share * inner, count * inner / shares, |task, out| {
            let (block, first) = (task / shares, task % shares * share);
            let values = values[block * count * inner..].chunks_exact(inner);
            for (&row, values) in self.rows.iter().zip(values) {
                if (first..first + share).contains(&row) {
                    let out = &mut out[(row - first) * inner..];
                    out.iter_mut().zip(values).for_each(|(out, &value)| apply(out, value));
                }
            }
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
