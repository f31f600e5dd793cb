//! Batches of strided matrices, and their products.

use std::ops::Range;

use remx_sdk::simd::Level;
use serde::{Deserialize, Serialize};

use super::{Gemm, Matrix, gemm_shared, span};
use crate::tasks::{self, Blocks, Shared, address};

/// Matrices of one shape, somewhere in one of a call's arrays.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Batch {
    /// Its place among the call's inputs, or its outputs.
    pub array: usize,
    pub offset: usize,
    /// The length and the stride of each axis that numbers the matrices, outermost first.
    pub axes: Vec<[usize; 2]>,
    pub shape: [usize; 2],
    pub steps: [usize; 2],
}

impl Batch {
    pub fn count(&self) -> usize {
        self.axes.iter().map(|[length, _]| length).product()
    }

    /// Where one matrix starts in the array.
    pub fn start(&self, mut index: usize) -> usize {
        let mut start = self.offset;
        for [length, stride] in self.axes.iter().rev() {
            (start, index) = (start + index % length * stride, index / length);
        }
        start
    }

    /// How many values the array must have.
    pub fn reach(&self) -> usize {
        self.start(self.count() - 1) + span(self.shape, self.steps)
    }

    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.steps.reverse();
        self
    }

    pub fn has_contiguous_rows(&self) -> bool {
        self.steps[1] == 1 || self.shape[1] == 1
    }

    pub fn matrix<'a>(&self, array: &'a [f32], index: usize) -> Matrix<'a> {
        Matrix::new(&array[self.start(index)..], self.shape, self.steps)
    }

    /// Writes some rows of one matrix.
    ///
    /// # Safety
    /// Nothing else may touch those elements, and no two of them are the same.
    pub unsafe fn write(
        &self,
        level: Level,
        (array, index, rows): (&Shared, usize, Range<usize>),
        values: Matrix,
    ) {
        assert!(values.shape() == [rows.len(), self.shape[1]] && rows.end <= self.shape[0]);
        // SAFETY: only those elements are touched.
        let to = unsafe { &array.cells()[self.start(index) + rows.start * self.steps[0]..] };
        match self.has_contiguous_rows() {
            true => values.copy_to(level, to, self.steps[0]),
            false => values.transposed().copy_to(level, to, self.steps[1]),
        }
    }
}

/// `out = alpha * left * right` for each index of a batch. The rows of `out` are contiguous.
#[derive(Deserialize, Serialize)]
pub struct BatchedProduct {
    pub left: Batch,
    pub right: Batch,
    pub out: Batch,
    pub alpha: f32,
}

impl BatchedProduct {
    /// # Safety
    /// No two elements of `self.out` may be the same.
    pub unsafe fn run(&self, level: Level, [left, right]: [&[f32]; 2], out: &mut [f32]) {
        let ([m, k], n) = (self.left.shape, self.right.shape[1]);
        assert!(self.out.shape == [m, n] && self.out.has_contiguous_rows());
        let (count, out) = (self.out.count(), Shared::new(out));
        let threads = tasks::threads_for(count * (m + 4) * (n + 4) * (k + 4) / 16);
        // A few large products each use all threads.
        let threads = if count < threads { 1 } else { threads };
        let blocks = Blocks::about(count, 8 * threads, 1);
        tasks::run(threads, blocks.count(), |task| {
            for index in blocks.get(task) {
                let (a, b) = (self.left.matrix(left, index), self.right.matrix(right, index));
                let product = Gemm { a, b, alpha: self.alpha, beta: 0.0, bias: None };
                // SAFETY: each matrix belongs to one task.
                unsafe {
                    let to = &out.cells()[self.out.start(index)..];
                    let (to, step) = (Shared::from_raw(address(to), to.len()), self.out.steps[0]);
                    match threads {
                        1 => gemm_shared(level, &product, None, &to, step),
                        _ => product.run_here(level, None, &to, step),
                    }
                }
            }
        });
    }
}
