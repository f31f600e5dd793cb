//! The LQ and singular value decompositions.

use remx_sdk::prelude::*;

use crate::algebra::{as_column, as_row, mirrored, product, side_of_diagonal, t, transposed};
use crate::batch::each_matrix;
use crate::routines::{Triangle, lq, singular};
use crate::rules::{floats, floats_from_any, relate_wide};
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
        floats_from_any(types)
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
