//! Comparing two sets of boxes, and pairing them off.

use remx_sdk::prelude::*;

use super::formulas::{columns, corners};
use super::rectangle::Format;
use super::{limit, ranked};
use crate::common::row;

#[derive(Params)]
struct Overlap {
    /// `corner` is (left, top, right, bottom) and `center` is (x, y, width, height).
    #[param(default = "corner")]
    format: Format,
}

/// The intersection over the union of each box of `lhs` and each box of `rhs`.
#[operator(
    name = "_contrib_box_iou",
    inputs = ["lhs: Boxes, as (..., 4).", "rhs: Boxes, as (..., 4)."],
)]
impl Operator for Overlap {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let mut out: Vec<i64> = Vec::new();
        for port in [In(0), In(1)] {
            let Some(dims) = shapes.dims(port) else { return Ok(()) };
            ensure!(dims.len() >= 2, "{} must have at least 2 dimensions", shapes.name(port));
            out.extend(&dims[..dims.len() - 1]);
            shapes.set(port, [&dims[..dims.len() - 1], &[4]].concat())?;
        }
        shapes.set(Out(0), out)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.all_same()?;
        types.require_float(In(0))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (lhs, rhs) = (forward.input(0), forward.input(1));
        let [a, b, c, d] = columns(lhs, &[lhs.size() / 4, 1]);
        let [e, f, g, h] = columns(rhs, &[rhs.size() / 4]);
        let ratios = map([a, b, c, d, e, f, g, h], |[a, b, c, d, e, f, g, h]| {
            let [one, other] = [[a, b, c, d], [e, f, g, h]].map(|own| corners(own, self.format));
            let [across, down] = [0, 1]
                .map(|low| (one[low + 2].min(other[low + 2]) - one[low].max(other[low])).max(0));
            let area = |[left, top, right, bottom]: [Expr; 4]| (right - left) * (bottom - top);
            let common = across * down;
            common.gt(0).select(common / (area(one) + area(other) - common), 0)
        });
        Ok(vec![ratios.reshape(forward.output_spec(0)?.shape())])
    }
}

/// Takes the best of the candidates whose row and column are both free, at most `limit` times.
/// A candidate is an index into the matrix, with a score. Returns the rows with their columns.
pub fn match_greedily(
    candidates: impl Iterator<Item = (usize, f64)>,
    [rows, columns]: [usize; 2],
    limit: usize,
) -> Vec<(usize, usize)> {
    let (mut free_rows, mut free_columns) =
        (scratch::filled(true, rows), scratch::filled(true, columns));
    let pairs =
        ranked(candidates, usize::MAX).into_iter().map(|index| (index / columns, index % columns));
    let free = pairs.filter(|&(row, column)| {
        let is_free = free_rows[row] && free_columns[column];
        if is_free {
            (free_rows[row], free_columns[column]) = (false, false);
        }
        is_free
    });
    scratch::collect(free.take(limit.min(rows).min(columns)))
}

#[derive(Params)]
struct Matching(remx_vision_spec::Matching);

/// Pairs the rows and columns of each matrix off, always taking the best score that is left.
///
/// Returns each row's column and each column's row, or -1 where there is none.
#[operator(
    name = "_contrib_bipartite_matching",
    inputs = ["data: The scores, as (..., rows, columns)."],
    outputs = ["output0", "output1"],
    zero_gradient,
)]
impl Operator for Matching {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        let [ref batch @ .., rows, columns] = data[..] else {
            bail!("data must have at least 2 dimensions")
        };
        shapes.set(Out(0), [batch, &[rows]].concat())?;
        shapes.set(Out(1), [batch, &[columns]].concat())
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (batch, &[rows, columns]) =
            call.shape(In(0)).split_last_chunk().expect("the rule checks the rank");
        let (data, count) = (call.input_slice::<T>(0), batch.iter().product());
        let sign = if self.0.is_ascend { -1.0 } else { 1.0 };
        let matches = parallel::map(count, |matrix| {
            let scores =
                row(data, matrix, count).iter().map(|score| sign * score.as_f64()).enumerate();
            let candidates =
                scores.filter(|&(_, score)| score > sign * f64::from(self.0.threshold));
            match_greedily(candidates, [rows, columns], limit(self.0.topk))
        });
        let (by_row, by_column) = (call.output_slice::<T>(0), call.output_slice::<T>(1));
        by_row.fill(-T::one());
        by_column.fill(-T::one());
        for (matrix, pairs) in matches.into_iter().enumerate() {
            for (row, column) in pairs {
                by_row[matrix * rows + row] = T::of(column as f64);
                by_column[matrix * columns + column] = T::of(row as f64);
            }
        }
        Ok(())
    }
}
