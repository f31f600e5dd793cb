//! The LQ and singular value decompositions, and the pseudo-inverse.

use remx_sdk::prelude::*;

use crate::algebra::{
    as_column, as_row, mirrored, product, side_of_diagonal, split_shape, t, transposed,
    transposed_if,
};
use crate::batch::each_matrix;
use crate::routines::{Triangle, lq, singular};
use crate::rules::{floats, promoted_from, relate, relate_wide};
use crate::spectra::least_gap;
use crate::triangular::divided;

#[derive(Params)]
struct Gelqf;

/// `Q` with orthonormal rows and a lower triangular `L`, for which `A` is `L * Q`. `A` has no more
/// rows than columns.
#[operator(
    name = "_linalg_gelqf",
    aliases = ["linalg_gelqf"],
    inputs = ["A"],
    outputs = ["output0", "output1"],
)]
impl Operator for Gelqf {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate_wide(shapes, &[(In(0), "mn"), (Out(0), "mn"), (Out(1), "mm")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let [q, l] = item.outputs else { unreachable!("there are two outputs") };
            lq(item.inputs[0], item.rows, q, l)
        })
    }

    /// As in Seeger et al., arXiv:1710.08717.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let ((q, l), (dq, dl)) = ((g.output(0), g.output(1)), (g.output_grad(0), g.output_grad(1)));
        let middle = mirrored(product(t(l), dl) - product(dq, t(q)));
        let side = Triangle { lower: true, transpose: true, rightside: false };
        Ok(vec![divided(dq + product(middle, q), l, side)])
    }
}

#[derive(Params)]
struct Svd;

/// `UT`, `L` and `V` for which `A` is `UT * diag(L) * V`. `L` falls, `UT` and `V` have orthonormal
/// rows, and the largest element in each row of `V` is positive. `A` has no more rows than columns.
#[operator(name = "_npi_svd", inputs = ["A"], outputs = ["output0", "output1", "output2"])]
impl Operator for Svd {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate_wide(shapes, &[(In(0), "mn"), (Out(0), "mm"), (Out(1), "m"), (Out(2), "mn")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        floats(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        each_matrix(call, &|item| {
            let [left, values, right] = item.outputs else { unreachable!("there are three") };
            singular(item.inputs[0], left, values, right)
        })
    }

    /// As in Seeger et al., arXiv:1710.08717.
    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [u, values, v] = [0, 1, 2].map(|i| g.output(i));
        let [du, dvalues, dv] = [0, 1, 2].map(|i| g.output_grad(i));
        let (of_row, of_column, least) = (as_column(values), as_row(values), least_gap(values));
        let dv = map([dv, of_row], |[dv, value]| dv / value.max(least));
        let of_v = product(dv, t(v));
        let turn = map([of_v, of_column, product(t(du), u)], |[v, value, u]| v * value + u);
        let operands =
            [turn, transposed(turn), of_v, as_row(dvalues), of_row, of_column, side_of_diagonal(u)];
        let middle = map(operands, |[turn, opposite, of_v, dvalue, row, column, side]| {
            let (gap, sum) = ((row - column).abs().max(least), (row + column).max(least));
            side.eq(0).select(dvalue - of_v, (opposite - turn) * side / gap * (column / sum))
        });
        Ok(vec![product(u, product(middle, v) + dv)])
    }
}

/// Singular values count as zero unless they are above `rcond` times the largest.
fn pseudo_inverse(forward: &Forward, rcond: Value) -> Result<Vec<Value>> {
    let out = forward.output_spec(0)?;
    if out.size() == 0 {
        return Ok(vec![Value::full(out.shape(), out.dtype(), 0.0)]);
    }
    let a = forward.input(0).cast(out.dtype());
    let (_, rows, columns) = split_shape(a);
    let factors = op("_npi_svd").call_all([transposed_if(rows > columns, a)]);
    let [u, values, v] = [0, 1, 2].map(|index| factors[index]);
    let largest = op("max").attr("axis", -1).attr("keepdims", true).call([values]);
    let inverses = map([values, largest, as_column(rcond)], |[value, largest, rcond]| {
        value.gt(largest * rcond).select(value.recip(), 0)
    });
    let u = u * as_row(inverses.reshape(&values.shape()));
    Ok(vec![if rows > columns { product(u, v) } else { product(t(v), t(u)) }])
}

#[derive(Params)]
struct Pinv {
    /// Says that `A` is symmetric, which does not change the result.
    #[param(default = false, name = "hermitian")]
    _hermitian: bool,
}

/// The Moore-Penrose pseudo-inverse of each matrix.
#[operator(
    name = "_npi_pinv",
    inputs = ["A", "rcond: For each matrix, the relative size up to which a singular value is 0."],
    zero_gradient,
)]
impl Operator for Pinv {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), "mn"), (Out(0), "nm")])?;
        let (Some(a), Some(rcond)) = (shapes.known(In(0)), shapes.known(In(1))) else {
            return Ok(());
        };
        let batch = &a[..a.len() - 2];
        let mut pairs = rcond.iter().rev().zip(batch.iter().rev().chain(std::iter::repeat(&1)));
        let fits = pairs.all(|(&own, &length)| own == 1 || own == length);
        ensure!(fits, "rcond of shape {} does not fit the batch {}", Tuple(&rcond), Tuple(batch));
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.require_float(In(1))?;
        promoted_from(types, 1)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        pseudo_inverse(forward, forward.input(1))
    }
}

#[derive(Params)]
struct PinvScalar {
    /// Relative to the largest singular value, the size up to which one counts as 0.
    #[param(default = 1e-15)]
    rcond: f64,
    #[param(flatten)]
    _rest: Pinv,
}

/// The Moore-Penrose pseudo-inverse of each matrix.
#[operator(name = "_npi_pinv_scalar_rcond", inputs = ["A"], zero_gradient)]
impl Operator for PinvScalar {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        relate(shapes, &[(In(0), "mn"), (Out(0), "nm")])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        promoted_from(types, 1)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        pseudo_inverse(forward, Value::full(&[1], forward.output_spec(0)?.dtype(), self.rcond))
    }
}
