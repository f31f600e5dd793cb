//! Strided matrices, and copying them into the layouts that kernels want.

use std::marker::PhantomData;
use std::ops::Range;

use remx_sdk::simd::{Level, SQUARE, Simd, Vector, hint, vectorized};

use crate::tasks::{Cells, address, cells};

/// Rows that are this far apart are fetched ahead, since the prefetcher follows only a few.
const FAR: usize = 128;
/// Rows that are a multiple of this apart would evict those in use from the first-level cache.
const ALIASED: usize = 512;

/// The memory from a matrix's first element to its last. Unlike a slice, it makes no claim on the gaps
/// between them, which another thread may be writing.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub start: *const f32,
    pub len: usize,
    borrow: PhantomData<&'a [f32]>,
}

// SAFETY: only elements that nothing writes are read through it.
unsafe impl Sync for Extent<'_> {}

impl<'a> From<&'a [f32]> for Extent<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self { start: values.as_ptr(), len: values.len(), borrow: PhantomData }
    }
}

/// A matrix whose every element is known to lie inside its extent.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: Extent<'a>,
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
        Self { values: values.into(), shape, steps }
    }

    /// # Safety
    /// Its elements must be readable, and not be written, during `'a`.
    pub unsafe fn from_raw(start: *const f32, shape: [usize; 2], steps: [usize; 2]) -> Self {
        Self {
            values: Extent { start, len: span(shape, steps), borrow: PhantomData },
            shape,
            steps,
        }
    }

    pub fn row_major(values: &'a [f32], shape: [usize; 2], row_step: usize) -> Self {
        Self::new(values, shape, [row_step, 1])
    }

    pub fn extent(&self) -> Extent<'a> {
        self.values
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [f32] {
        assert!(self.has_contiguous_rows() && index < self.shape[0]);
        // SAFETY: these are all elements of the matrix.
        unsafe {
            std::slice::from_raw_parts(self.values.start.add(index * self.steps[0]), self.shape[1])
        }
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
        assert!(!rows.is_empty() && rows.end <= self.shape[0]);
        assert!(!columns.is_empty() && columns.end <= self.shape[1]);
        let start = rows.start * self.steps[0] + columns.start * self.steps[1];
        // SAFETY: these are all elements of the matrix.
        unsafe {
            Self::from_raw(self.values.start.add(start), [rows.len(), columns.len()], self.steps)
        }
    }

    /// Copies into contiguous rows that are `step` apart.
    pub fn copy_to(self, level: Level, to: Cells, step: usize) {
        assert!(span(self.shape, [step, 1]) <= to.len());
        // Rows that follow one another on both sides are one row, however short they are.
        let is_dense = self.has_contiguous_rows() && [self.steps[0], step] == [self.shape[1]; 2];
        let len = self.shape[0] * self.shape[1];
        let matrix =
            if is_dense { Self { shape: [1, len], steps: [len, 1], ..self } } else { self };
        // SAFETY: both matrices are in bounds, and cells cannot overlap elements that are shared.
        vectorized!(level, s => unsafe { matrix.copy(s, address(to), step) })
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
        let from = self.values.start;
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
            } else if column_step == 1 && columns > 2 {
                for i in 0..rows {
                    s.read_first(from.add(i * row_step), columns)
                        .write_first(to.add(i * step), columns);
                }
            } else if row_step == 1 && rows >= SQUARE && columns >= SQUARE {
                // Finish the lines of whichever side is spread wider in memory before moving on.
                match column_step > step {
                    true => {
                        transpose::<S, true>(s, [columns, rows], (from, column_step), (to, step))
                    }
                    false => {
                        transpose::<S, false>(s, [rows, columns], (from, column_step), (to, step))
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

/// Goes along the rows of the source, or else of the target. Those have this `shape`.
///
/// # Safety
/// As for [`Matrix::copy`], and both sides are at least a square.
#[inline(always)]
unsafe fn transpose<S: Simd, const ALONG_SOURCE: bool>(
    s: S,
    [rows, len]: [usize; 2],
    (from, from_step): (*const f32, usize),
    (to, to_step): (*mut f32, usize),
) {
    let (wide, step) = if ALONG_SOURCE { (from, from_step) } else { (to.cast_const(), to_step) };
    let fetches = step >= FAR && !step.is_multiple_of(ALIASED);
    let ahead = if len > FAR { SQUARE } else { 2 * SQUARE };
    for row in (0..rows).step_by(SQUARE).map(|row| row.min(rows - SQUARE)) {
        for start in (0..len).step_by(SQUARE) {
            if fetches {
                // A line spans two squares, so each asks for half of the rows.
                let next = wide.wrapping_add((row + ahead + start / 2 % SQUARE) * step + start);
                (0..SQUARE / 2).for_each(|i| hint(next.wrapping_add(i * step)));
            }
            let at = start.min(len - SQUARE);
            let (i, j) = if ALONG_SOURCE { (row, at) } else { (at, row) };
            // SAFETY: the square is inside the shape.
            unsafe {
                s.transpose_square(
                    from.add(i * from_step + j),
                    from_step,
                    to.add(j * to_step + i),
                    to_step,
                )
            };
        }
    }
}
