//! A matrix that every step multiplies by.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use remx_sdk::gemm::gemm;
use remx_sdk::prelude::*;

/// A product reads so narrow a matrix as it is, where it would first copy a wider one in pieces.
const PANEL: usize = 64;
/// The elements of float32 in a cache line.
const LINE: usize = 16;
/// With fewer steps the copy does not pay, and with fewer sequences a product makes none.
const LEAST_STEPS: usize = 4;
const LEAST_BATCH: usize = 5;

pub fn matrix<T>(elements: &[T], columns: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape((elements.len() / columns, columns), elements).expect("whole rows")
}

/// `out = a * b + kept * out`
pub fn multiply<T: Float>(
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    kept: T,
    out: &mut [T],
) -> Result<()> {
    gemm(T::one(), a, b, kept, ArrayViewMut2::from_shape((a.nrows(), b.ncols()), out)?)
}

pub struct Factor<'a, T> {
    matrix: ArrayView2<'a, T>,
    /// The matrix in panels of columns, if that pays. They begin at `start`, on a cache line.
    panels: Vec<T>,
    start: usize,
}

impl<'a, T: Float> Factor<'a, T> {
    pub fn new(matrix: ArrayView2<'a, T>, steps: usize, batch: usize) -> Self {
        if T::DTYPE != DType::F32 || steps < LEAST_STEPS || batch < LEAST_BATCH {
            return Self { matrix, panels: Vec::new(), start: 0 };
        }
        let (length, count) = (matrix.nrows() * PANEL, matrix.ncols().div_ceil(PANEL));
        let mut panels = scratch::filled(T::zero(), count * length + LINE);
        let start = (panels.as_ptr().addr() / size_of::<T>()).wrapping_neg() % LINE;
        parallel::rows(&mut panels[start..][..count * length], length, length, |index, panel| {
            let columns = index * PANEL..matrix.ncols().min((index + 1) * PANEL);
            let source = matrix.slice_axis(Axis(1), columns.into());
            for (to, from) in panel.chunks_mut(PANEL).zip(source.rows()) {
                to.iter_mut().zip(0..from.len()).for_each(|(to, column)| *to = from[column]);
            }
        });
        Self { matrix, panels, start }
    }

    /// `out = rows * self + kept * out`
    pub fn apply(&self, rows: &[T], kept: T, out: &mut [T]) -> Result<()> {
        let (rows, length) = (matrix(rows, self.matrix.nrows()), self.matrix.nrows() * PANEL);
        if self.panels.is_empty() {
            return multiply(rows, self.matrix, kept, out);
        }
        let mut out = ArrayViewMut2::from_shape((rows.nrows(), self.matrix.ncols()), out)?;
        let panels = self.panels[self.start..].chunks(length).map(|panel| matrix(panel, PANEL));
        parallel::each(out.axis_chunks_iter_mut(Axis(1), PANEL).zip(panels), |(out, panel)| {
            let (used, _) = panel.split_at(Axis(1), out.ncols());
            gemm(T::one(), rows, used, kept, out).expect("the matrices fit");
        });
        Ok(())
    }
}
