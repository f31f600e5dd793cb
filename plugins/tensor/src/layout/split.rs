//! One array made into several.

use remx_sdk::prelude::*;
use remx_tensor_spec::parts::{Along, AtIndices, Equal};

use super::copy::gather_each;
use super::join::parts;
use crate::dims::{Lanes, sum, tie};

define! {
    /// Cuts an array into equal parts along an axis.
    "SliceChannel" = Splitter<Equal>, aliases(["split"]);
    /// Cuts an array along an axis, at the given positions or into nearly equal parts.
    "_split_v2" = Splitter<AtIndices>, aliases(["_npi_split"]);
}

pub trait Split: Params + Send + Sync + 'static {
    /// Whether a single part is called `output0`, not `output`.
    const ALWAYS_NUMBERED: bool;

    fn along(&self) -> &Along;

    fn count(&self) -> usize;

    /// The length of each part. They add up to `length`.
    fn lengths(&self, length: i64) -> Result<Vec<i64>>;
}

#[derive(Params)]
pub struct Splitter<S: Split>(S);

#[operator]
impl<S: Split> Operator for Splitter<S> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(self.0.count() > 0, "indices or sections must give at least one part");
        if S::ALWAYS_NUMBERED || self.0.count() > 1 {
            signature.set_outputs((0..self.0.count()).map(|i| format!("output{i}")));
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let (rank, squeeze) = (dims.len(), self.0.along().squeeze_axis);
        let axis = axis_index(self.0.along().axis, rank)?;
        if dims[axis] == UNKNOWN {
            let length = |i| shapes.dims(Out(i)).and_then(|dims| dims.get(axis).copied());
            let length = |i| if squeeze { 1 } else { length(i).unwrap_or(UNKNOWN) };
            dims[axis] = sum(&(0..self.0.count()).map(length).collect::<Vec<_>>());
            shapes.set(In(0), dims.clone())?;
        }
        let lengths = match dims[axis] {
            UNKNOWN => vec![UNKNOWN; self.0.count()],
            length => self.0.lengths(length)?,
        };
        for (i, length) in lengths.into_iter().enumerate() {
            ensure!(!squeeze || length == 1, "squeeze_axis needs parts of length 1, not {length}");
            let middle = if squeeze { &[][..] } else { &[length] };
            shapes.set(Out(i), [&dims[..axis], middle, &dims[axis + 1..]].concat())?;
            let others = (0..rank).filter(|&other| other != axis);
            tie(
                shapes,
                [In(0), Out(i)],
                others.map(|a| (a, a - usize::from(squeeze && a > axis))),
            )?;
        }
        Ok(())
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (data, whole) = (call.input_slice::<T>(0), call.shape(In(0)));
        let axis = axis_index(self.0.along().axis, whole.len())?;
        let sizes = (0..call.output_count()).map(|i| call.size(Out(i)));
        let wanted = parts(whole, axis, sizes).enumerate().filter(|(i, _)| call.wants(*i));
        gather_each(data, wanted.map(|(i, part)| (part, call.output_slice(i))));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let whole = g.input(0).shape();
        let outer = Lanes::along(&whole, Some(self.0.along().axis))?.outer;
        let rows = |head: &Value| head.reshape(&[outer, head.size() / outer.max(1)]);
        let joined = op("Concat").attr("dim", 1).call(g.output_grads().iter().map(rows));
        Ok(vec![joined.reshape(&whole)])
    }
}

impl Split for Equal {
    const ALWAYS_NUMBERED: bool = true;

    fn along(&self) -> &Along {
        &self.along
    }

    fn count(&self) -> usize {
        self.num_outputs
    }

    fn lengths(&self, length: i64) -> Result<Vec<i64>> {
        let count = self.num_outputs as i64;
        ensure!(length % count == 0, "num_outputs {count} does not divide the length {length}");
        Ok(vec![length / count; self.num_outputs])
    }
}

impl Split for AtIndices {
    const ALWAYS_NUMBERED: bool = false;

    fn along(&self) -> &Along {
        &self.along
    }

    fn count(&self) -> usize {
        if self.sections > 0 { self.sections } else { self.indices.len() }
    }

    fn lengths(&self, length: i64) -> Result<Vec<i64>> {
        if let count @ 1.. = self.sections as i64 {
            return Ok((0..count)
                .map(|i| length / count + i64::from(i < length % count))
                .collect());
        }
        let place =
            |&index: &i64| (if index < 0 { index + length } else { index }).clamp(0, length);
        let bounds: Vec<i64> = self.indices.iter().map(place).chain([length]).collect();
        let fits = bounds[0] == 0 && bounds.is_sorted();
        ensure!(fits, "indices {} must start at 0 and cannot decrease", Tuple(&self.indices));
        Ok(bounds.windows(2).map(|pair| pair[1] - pair[0]).collect())
    }
}
