//! float64 products with a vector, for which packing the matrix would cost more than multiplying.

use std::borrow::Cow;

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2};

use crate::simd::vectorized;
use crate::{parallel, scratch};

/// Up to so many rows are taken one by one.
const MOST_ROWS: usize = 2;
/// The values of a result that stay in the cache while rows are added to them.
const RUN: usize = 512;
const LANES: usize = 32;

/// As [`gemm`](super::gemm), if the shapes and strides suit. Returns whether they did.
pub fn multiply(
    [alpha, beta]: [f64; 2],
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
    mut c: ArrayViewMut2<f64>,
) -> bool {
    if c.ncols() == 1 && c.nrows() > 1 {
        return multiply([alpha, beta], b.t(), a.t(), c.reversed_axes());
    }
    let ((m, k), n) = (a.dim(), b.ncols());
    if [m, n, k].contains(&0) || !(m <= MOST_ROWS || (k == 1 && n >= LANES)) {
        return false;
    }
    let is_dense = |line: ArrayView1<f64>| line.to_slice().is_some();
    let by_columns = k > 1 && is_dense(b.column(0));
    if !is_dense(c.row(0)) || !(by_columns || is_dense(b.row(0))) {
        return false;
    }
    let run = if by_columns { (parallel::GRAIN / k).clamp(1, RUN) } else { RUN };
    let row = |i: usize, out: &mut [f64]| {
        let copy = || Cow::Owned(scratch::collect(a.row(i).iter().copied()));
        let x = &*a.row(i).to_slice().map_or_else(copy, Cow::Borrowed);
        parallel::rows(out, run, run * k / 4, |index, out| {
            let (columns, sums) = (index * run..index * run + out.len(), &mut [0.0; RUN]);
            vectorized!(_s => {
                if by_columns {
                    for (sum, column) in sums.iter_mut().zip(columns) {
                        *sum = dot(x, b.column(column).to_slice().expect("it is dense"));
                    }
                } else {
                    for (&factor, row) in x.iter().zip(b.rows()) {
                        let row = &row.to_slice().expect("it is dense")[columns.clone()];
                        sums.iter_mut().zip(row).for_each(|(sum, &y)| *sum += factor * y);
                    }
                }
                for (out, &sum) in out.iter_mut().zip(&*sums) {
                    *out = alpha * sum + if beta == 0.0 { 0.0 } else { beta * *out };
                }
            })
        });
    };
    match c.as_slice_mut().filter(|_| m > MOST_ROWS) {
        Some(all) => parallel::rows(all, n, n, row),
        None => (0..m).for_each(|i| row(i, c.row_mut(i).into_slice().expect("it is dense"))),
    }
    true
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (a, b)| sum + a * b)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ShapeBuilder};

    use crate::gemm::gemm;

    #[test]
    fn thin_products_agree_with_ndarray_in_every_order() {
        let shapes = [(1, 70, 1), (1, 70, 600), (2, 33, 5), (40, 65, 1), (9, 1, 40), (1, 1, 1)];
        for ((m, k, n), orders) in shapes.into_iter().flat_map(|it| (0..8).map(move |i| (it, i))) {
            let matrix = |shape: (usize, usize), bit: u32| {
                let by_columns = orders >> bit & 1 == 1;
                Array2::from_shape_fn(shape.set_f(by_columns), |(i, j)| ((3 * i + j) % 7) as f64)
            };
            let (a, b, mut c) = (matrix((m, k), 0), matrix((k, n), 1), matrix((m, n), 2));
            let expected = a.dot(&b) * 2.0 - &c;
            gemm(2.0, a.view(), b.view(), -1.0, c.view_mut()).unwrap();
            assert_eq!(c, expected);
            c.fill(f64::NAN);
            gemm(1.0, a.view(), b.view(), 0.0, c.view_mut()).unwrap();
            assert_eq!(c, a.dot(&b));
        }
    }
}
