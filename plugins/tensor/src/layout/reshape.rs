//! Operators that change the shape and keep the order of the elements.

use remx_sdk::prelude::*;
use remx_sdk::role;
use remx_tensor_spec::rules;

use crate::dims::{at_least_1d, distinct_axes, product, solve, tie};
use crate::dtypes::like_first_input;
use crate::in_place::copy_all;

define! {
    /// The same elements in another shape. In `shape`, 0 keeps a dimension, -1 stands for whatever
    /// is left, -2 keeps all remaining dimensions, -3 merges two, and -4 splits one into the next
    /// two items.
    "Reshape" = Reshaped<Reshape>, aliases(["reshape"]), role(role::RESHAPE), same_bytes();
    /// Merges all axes but the first.
    "Flatten" = Reshaped<Flatten>, aliases(["flatten", "_npx_batch_flatten"]), same_bytes();
    /// Inserts an axis of length 1.
    "expand_dims" = Reshaped<Expand>, aliases(["_npi_expand_dims"]), same_bytes();
    /// Removes axes of length 1. The result has at least one axis.
    "squeeze" = Reshaped<Squeeze>, same_bytes();
    /// Gives `lhs` the shape of `rhs`, or replaces a range of its axes by a range of those of `rhs`.
    "reshape_like" = Reshaped<Like>, aliases(["_npx_reshape_like"]),
        inputs(["lhs", "rhs: Only its shape is used."]), same_bytes();
}

pub trait NewShape: Params + Send + Sync + 'static {
    /// It need not state that the input and the output have one size.
    fn shapes(&self, shapes: &mut Shapes) -> Result<()>;
}

#[derive(Params)]
pub struct Reshaped<N: NewShape>(N);

#[operator]
impl<N: NewShape> Operator for Reshaped<N> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)?;
        rules::same_size(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        like_first_input(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        copy_all::<T>(call.input_slice(0), call.output_slice(0));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.output_grad(0).reshape(&g.input(0).shape())])
    }
}

#[derive(Params)]
struct Reshape {
    /// The new shape, with the codes 0 to -4.
    #[param(default = "()", min = -4)]
    shape: Vec<i64>,
    /// Reads the codes and the dimensions from the right.
    #[param(default = false)]
    reverse: bool,
    /// The old form of `shape`, in which 0 stands for whatever is left.
    #[param(default = "()", min = 0)]
    target_shape: Vec<i64>,
    /// With `target_shape`, keeps the first dimension.
    #[param(default = false)]
    keep_highest: bool,
}

/// What the codes make of `dims`. The dimension for -1 stays unknown.
fn decode(codes: &[i64], dims: &[i64]) -> Result<Vec<i64>> {
    let (mut codes, mut dims) = (codes.iter().copied(), dims.iter().copied());
    let (mut result, mut has_rest) = (Vec::new(), false);
    while let Some(code) = codes.next() {
        let mut next = || dims.next().ok_or_else(|| error!("no dimension is left for code {code}"));
        match code {
            0 => result.push(next()?),
            -2 => result.extend(&mut dims),
            -3 => result.push(product(&[next()?, next()?])),
            -4 => {
                let (whole, mut pair) =
                    (next()?, [codes.next(), codes.next()].map(|c| c.unwrap_or(0)));
                let are_lengths =
                    pair != [-1, -1] && pair.iter().all(|&code| code > 0 || code == -1);
                ensure!(are_lengths, "-4 must be followed by two lengths, of which one may be -1");
                solve(&mut pair, whole);
                let fits = whole == UNKNOWN || product(&pair) == whole;
                ensure!(fits, "{whole} cannot be split into {}", Tuple(&pair));
                result.extend(pair);
            }
            _ => {
                ensure!(code != -1 || !has_rest, "only one item can be -1");
                has_rest |= code == -1;
                result.push(code);
                dims.next();
            }
        }
    }
    Ok(result)
}

impl NewShape for Reshape {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let mut codes = self.shape.clone();
        if codes.is_empty() {
            codes = self.target_shape.iter().map(|&dim| if dim == 0 { -1 } else { dim }).collect();
            match codes.first_mut() {
                Some(first) if self.keep_highest => *first = 0,
                None if !shapes.is_numpy() && product(&dims) != 1 => return Ok(()),
                _ => {}
            }
        }
        let orient = |items: &mut [i64]| {
            if self.reverse && !self.shape.is_empty() {
                items.reverse();
            }
        };
        orient(&mut codes);
        orient(&mut dims);
        let place = |error: Error| error.within(format_args!("shape {}", Tuple(&self.shape)));
        let mut result = decode(&codes, &dims).map_err(place)?;
        orient(&mut result);
        shapes.set(Out(0), result)
    }
}

#[derive(Params)]
struct Flatten;

impl NewShape for Flatten {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)).map(at_least_1d) else { return Ok(()) };
        shapes.set(Out(0), [dims[0], product(&dims[1..])])
    }
}

#[derive(Params)]
struct Expand {
    /// The position of the new axis in the result.
    axis: i32,
}

impl NewShape for Expand {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let from_output = || shapes.dims(Out(0))?.len().checked_sub(1);
        let Some(rank) = shapes.dims(In(0)).map(|dims| dims.len()).or_else(from_output) else {
            return Ok(());
        };
        let (axis, mut dims) = (axis_index(self.axis, rank + 1)?, shapes.rank(In(0), rank)?);
        dims.insert(axis, 1);
        shapes.set(Out(0), dims)?;
        tie(shapes, [In(0), Out(0)], (0..rank).map(|i| (i, i + usize::from(i >= axis))))
    }
}

#[derive(Params)]
struct Squeeze {
    /// The axes to remove. Without it, all of length 1 are.
    axis: Option<Vec<i64>>,
}

impl NewShape for Squeeze {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let removed = match &self.axis {
            Some(axes) => distinct_axes(axes, dims.len())?,
            None if dims.contains(&UNKNOWN) => return Ok(()),
            None => (0..dims.len()).filter(|&axis| dims[axis] == 1).collect(),
        };
        for &axis in &removed {
            let length = std::mem::replace(&mut dims[axis], 1);
            ensure!([1, UNKNOWN].contains(&length), "axis {axis} has length {length}, not 1");
        }
        let kept = (0..dims.len()).filter(|axis| !removed.contains(axis)).map(|axis| dims[axis]);
        shapes.set(Out(0), at_least_1d(kept.collect()))?;
        shapes.set(In(0), dims)
    }
}

#[derive(Params)]
struct Like {
    /// The first axis of `lhs` to replace.
    lhs_begin: Option<i32>,
    /// The axis of `lhs` before which to stop.
    lhs_end: Option<i32>,
    /// The first axis of `rhs` to use.
    rhs_begin: Option<i32>,
    /// The axis of `rhs` before which to stop.
    rhs_end: Option<i32>,
}

fn axis_range(side: &str, bounds: [Option<i32>; 2], rank: usize) -> Result<[usize; 2]> {
    let rank = rank as i32;
    let place = |axis: i32| if axis < 0 { axis + rank } else { axis };
    let (begin, end) = (bounds[0].map_or(0, place), bounds[1].map_or(rank, place));
    let fits = 0 <= begin && begin <= end && end <= rank;
    ensure!(fits, "{side}_begin {begin} and {side}_end {end} are no range of {rank} axes");
    Ok([begin as usize, end as usize])
}

impl NewShape for Like {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(lhs), Some(rhs)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        let [begin, end] = axis_range("lhs", [self.lhs_begin, self.lhs_end], lhs.len())?;
        let [from, to] = axis_range("rhs", [self.rhs_begin, self.rhs_end], rhs.len())?;
        shapes.set(Out(0), [&lhs[..begin], &rhs[from..to], &lhs[end..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    fn reshape(codes: &str, reverse: bool) -> Option<Vec<usize>> {
        let case = Case::new("Reshape").attr("shape", codes).attr("reverse", reverse);
        Some(case.input(&[2, 3, 4], &[0; 24]).run().ok()?[0].shape().to_vec())
    }

    #[test]
    fn each_code_has_its_meaning() {
        assert_eq!(reshape("(0, -1)", false).unwrap(), [2, 12]);
        assert_eq!(reshape("(-1, 0)", true).unwrap(), [6, 4]);
        assert_eq!(reshape("(-3, -2)", false).unwrap(), [6, 4]);
        assert_eq!(reshape("(-2, 1)", false).unwrap(), [2, 3, 4, 1]);
        assert_eq!(reshape("(-4, 1, -1, -1)", false).unwrap(), [1, 2, 12]);
    }

    #[test]
    fn codes_that_do_not_fit_are_refused() {
        for codes in ["(-1, -1)", "(5, -1)", "(23,)", "(0, 0, 0, 0)", "(-4, 0, -1, -2)", "(-4, 2)"]
        {
            assert_eq!(reshape(codes, false), None, "{codes}");
        }
    }
}
