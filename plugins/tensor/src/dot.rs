//! Matrix products.

use std::sync::OnceLock;

use ndarray::{ArrayView2, ArrayViewMut2};
use remx_sdk::gemm::gemm;
use remx_sdk::prelude::*;

use crate::dims::{at_least_1d, tie};

define! {
    /// Sums products over the last axis of `lhs` and the first of `rhs`. For two matrices that is
    /// their product.
    "dot" = Dot<false>, aliases(["_sparse_dot"]), inputs(["lhs", "rhs"]);
    /// The products of the matrices in the last two axes, for each position on the other axes.
    "batch_dot" = Dot<true>, aliases(["_npx_batch_dot"]), inputs(["lhs", "rhs"]);
}

/// In a batch of matrices with fewer multiplications, three plain loops end before a tuned routine has begun.
const SMALL_PRODUCT: usize = 256;

#[derive(Params)]
struct Dot<const BATCHED: bool>(remx_tensor_spec::Dot);

impl<const BATCHED: bool> Dot<BATCHED> {
    /// An operand's number of batch axes, and the axis that is summed over.
    fn axes(&self, operand: usize, rank: usize) -> (usize, usize) {
        let is_first = if operand == 0 { self.0.transpose_a } else { !self.0.transpose_b };
        let batch = if BATCHED { rank - 2 } else { 0 };
        (batch, if is_first { batch } else { rank - 1 })
    }

    /// An operand's shape as a number of matrices, as they are stored.
    fn matrices(&self, operand: usize, shape: &[usize]) -> [usize; 3] {
        let is_first = if operand == 0 { self.0.transpose_a } else { !self.0.transpose_b };
        let (batch, summed) = self.axes(operand, shape.len());
        let columns = summed + usize::from(is_first);
        [&shape[..batch], &shape[batch..columns], &shape[columns..]]
            .map(|dims| dims.iter().product())
    }
}

fn matrix<T>(
    data: &[T],
    [_, rows, columns]: [usize; 3],
    index: usize,
    transpose: bool,
) -> Result<ArrayView2<'_, T>> {
    let stored = ArrayView2::from_shape((rows, columns), &data[index * rows * columns..])?;
    Ok(if transpose { stored.reversed_axes() } else { stored })
}

#[operator]
impl<const BATCHED: bool> Operator for Dot<BATCHED> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(lhs), Some(rhs)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        let least = if BATCHED { 3 } else { 1 };
        ensure!(lhs.len().min(rhs.len()) >= least, "lhs and rhs need {least} or more dimensions");
        if BATCHED {
            shapes.rank(In(1), lhs.len())?;
        }
        let ((batch, left), (_, right)) = (self.axes(0, lhs.len()), self.axes(1, rhs.len()));
        tie(shapes, [In(0), In(1)], (0..batch).map(|axis| (axis, axis)).chain([(left, right)]))?;
        let from_lhs = (0..lhs.len()).filter(|&axis| axis != left);
        let from_rhs = (batch..rhs.len()).filter(|&axis| axis != right);
        let out =
            from_lhs.clone().map(|axis| lhs[axis]).chain(from_rhs.clone().map(|axis| rhs[axis]));
        shapes.set(Out(0), at_least_1d(out.collect()))?;
        tie(shapes, [In(0), Out(0)], from_lhs.zip(0..))?;
        tie(shapes, [In(1), Out(0)], (0..batch).zip(0..).chain(from_rhs.zip(lhs.len() - 1..)))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let [a, b] = [0, 1].map(|i| self.matrices(i, call.shape(In(i))));
        let (lhs, rhs) = (call.input_slice::<T>(0), call.input_slice::<T>(1));
        let multiply = |index, out: &mut [T]| {
            let (a, b) = (
                matrix(lhs, a, index, self.0.transpose_a)?,
                matrix(rhs, b, index, self.0.transpose_b)?,
            );
            gemm(T::one(), a, b, T::zero(), ArrayViewMut2::from_shape((a.nrows(), b.ncols()), out)?)
        };
        let (size, failure) = (call.size(Out(0)) / a[0].max(1), OnceLock::new());
        let depth = a[if self.0.transpose_a { 1 } else { 2 }];
        if a[0] > 1 && (1..SMALL_PRODUCT).contains(&(size * depth)) {
            let (rows, columns) = (a[1] * a[2] / depth, b[1] * b[2] / depth);
            let left = if self.0.transpose_a { [1, rows] } else { [depth, 1] };
            let right = if self.0.transpose_b { [1, depth] } else { [columns, 1] };
            parallel::rows(call.output_slice(0), size, size * depth, |index, out: &mut [T]| {
                let (lhs, rhs) = (&lhs[index * rows * depth..], &rhs[index * columns * depth..]);
                for (i, row) in out.chunks_exact_mut(columns).enumerate() {
                    for (j, out) in row.iter_mut().enumerate() {
                        let term =
                            |k| lhs[i * left[0] + k * left[1]] * rhs[k * right[0] + j * right[1]];
                        *out = (0..depth).fold(T::zero(), |sum, k| sum + term(k));
                    }
                }
            });
            return Ok(());
        }
        let cost = size * depth / 8;
        parallel::rows(call.output_slice(0), size, cost, |index, out| {
            if let Err(error) = multiply(index, out) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (ta, tb) = (self.0.transpose_a, self.0.transpose_b);
        let [a, b] = [0, 1].map(|i| self.matrices(i, &g.input(i).shape()));
        let out = [a[0], a[1 + usize::from(ta)], b[2 - usize::from(tb)]];
        let [lhs, rhs, head] = [(g.input(0), a), (g.input(1), b), (g.output_grad(0), out)]
            .map(|(value, shape)| value.reshape(&shape[usize::from(!BATCHED)..]));
        let factors = [
            if ta { [(rhs, tb), (head, true)] } else { [(head, false), (rhs, !tb)] },
            if tb { [(head, true), (lhs, ta)] } else { [(lhs, !ta), (head, false)] },
        ];
        let multiply = |(i, [(a, ta), (b, tb)]): (usize, [(Value, bool); 2])| {
            let call = op(if BATCHED { "batch_dot" } else { "dot" }).attr("transpose_a", ta);
            // Only the gradient of `rhs` is sparse, where `lhs` is a CSR matrix.
            let call = if i == 0 { call.attr("forward_stype", "default") } else { call };
            call.attr("transpose_b", tb).call([a, b]).reshape(&g.input(i).shape())
        };
        Ok(factors.into_iter().enumerate().map(multiply).collect())
    }
}
