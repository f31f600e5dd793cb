//! Strided matrices, and copying them into the layouts that kernels want.

use std::ops::Range;

use crate::simd::{Level, SQUARE, Simd, Vector, vectorized};
use crate::tasks::{Cells, address, cells};

/// A matrix whose every element is known to lie inside its slice.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    steps: [usize; 2],
}

/// How many values a strided matrix spans, or `usize::MAX` if that overflows.
pub fn span(shape: [usize; 2], steps: [usize; 2]) -> usize {
    if shape.contains(&0) {
        return 0;
    }
    let reach = |axis: usize| (shape[axis] - 1).saturating_mul(steps[axis]);
    reach(0).saturating_add(reach(1)).saturating_add(1)
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f32], shape: [usize; 2], steps: [usize; 2]) -> Self {
        assert!(span(shape, steps) <= values.len(), "a matrix reaches past its buffer");
        Self { values, shape, steps }
    }

    pub fn row_major(values: &'a [f32], shape: [usize; 2], row_step: usize) -> Self {
        Self::new(values, shape, [row_step, 1])
    }

    pub fn values(&self) -> &'a [f32] {
        self.values
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub fn steps(&self) -> [usize; 2] {
        self.steps
    }

    pub fn has_contiguous_rows(&self) -> bool {
        self.steps[1] == 1 || self.shape[1] == 1
    }

    pub fn transposed(self) -> Self {
        let ([rows, columns], [row_step, column_step]) = (self.shape, self.steps);
        Self { values: self.values, shape: [columns, rows], steps: [column_step, row_step] }
    }

    /// A block that is not empty.
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let start = rows.start * self.steps[0] + columns.start * self.steps[1];
        Self::new(&self.values[start..], [rows.len(), columns.len()], self.steps)
    }

    /// Copies into contiguous rows that are `step` apart.
    pub fn copy_to(self, level: Level, to: Cells, step: usize) {
        assert!(span(self.shape, [step, 1]) <= to.len());
        // SAFETY: both matrices are in bounds, and cells cannot overlap a shared slice.
        vectorized!(level, s => unsafe { self.copy(s, address(to), step) })
    }

    /// Copies into a panel for the microkernel: rows of `width` values, filled up with zeros.
    pub fn pack(self, level: Level, panel: &mut [f32], width: usize) {
        if self.shape[1] < width {
            panel[..self.shape[0] * width].fill(0.0);
        }
        self.copy_to(level, cells(panel), width);
    }

    /// # Safety
    /// A matrix of this shape with rows `step` apart must be writable at `to`, apart from `self`.
    #[inline(always)]
    unsafe fn copy<S: Simd>(self, s: S, to: *mut f32, step: usize) {
        let ([rows, columns], [row_step, column_step]) = (self.shape, self.steps);
        let from = self.values.as_ptr();
        // SAFETY: every position is inside the shape. A ragged edge is covered by moving the last
        // vector or square back, so that it overlaps the one before.
        unsafe {
            if column_step == 1 && columns >= S::LANES {
                let last = columns - S::LANES;
                for i in 0..rows {
                    for vector in 0..columns.div_ceil(S::LANES) {
                        let j = last.min(vector * S::LANES);
                        s.read(from.add(i * row_step + j)).write(to.add(i * step + j));
                    }
                }
            } else if row_step == 1 && rows >= SQUARE && columns >= SQUARE {
                let (down, across) = (rows.div_ceil(SQUARE), columns.div_ceil(SQUARE));
                // Finish the lines of whichever side is spread wider in memory before moving on.
                let along_source = column_step > step;
                let (outer, inner) = if along_source { (across, down) } else { (down, across) };
                for a in 0..outer {
                    for b in 0..inner {
                        let (i, j) = if along_source { (b, a) } else { (a, b) };
                        let (i, j) =
                            ((i * SQUARE).min(rows - SQUARE), (j * SQUARE).min(columns - SQUARE));
                        s.transpose_square(
                            from.add(j * column_step + i),
                            column_step,
                            to.add(i * step + j),
                            step,
                        );
                    }
                }
            } else if rows > columns {
                for j in 0..columns {
                    for i in 0..rows {
                        *to.add(i * step + j) = *from.add(i * row_step + j * column_step);
                    }
                }
            } else {
                for i in 0..rows {
                    for j in 0..columns {
                        *to.add(i * step + j) = *from.add(i * row_step + j * column_step);
                    }
                }
            }
        }
    }
}
