//! Fetching the next block of memory a few lines at a time, while arithmetic hides the wait.

use std::cell::Cell;

use remx_sdk::simd::hint;

use super::microkernel::TILE_ROWS;
use crate::scratch::LINE;

/// The cache lines of a strided block. Its addresses are only ever hints, so none need be valid.
pub struct Prefetch {
    row: Cell<*const f32>,
    line: Cell<usize>,
    remaining: Cell<usize>,
    row_lines: usize,
    row_step: usize,
    per_part: usize,
}

impl Prefetch {
    pub fn nothing() -> Self {
        Self::new(std::ptr::null(), [0, 0], [0, 1], 0)
    }

    /// Spreads a matrix over the next `product_rows` rows that the microkernel computes.
    pub fn new(
        start: *const f32,
        shape: [usize; 2],
        steps: [usize; 2],
        product_rows: usize,
    ) -> Self {
        let (rows, row_len, row_step) = match steps {
            [step, 1] => (shape[0], shape[1], step),
            [1, step] => (shape[1], shape[0], step),
            _ => (0, 0, 0),
        };
        let misaligned = !start.addr().is_multiple_of(LINE * size_of::<f32>())
            || (rows > 1 && !row_step.is_multiple_of(LINE));
        let row_lines = row_len.div_ceil(LINE) + usize::from(misaligned);
        let per_part = (rows * row_lines).div_ceil((product_rows / TILE_ROWS).max(1));
        let remaining = Cell::new(rows * row_lines);
        Self { row: Cell::new(start), line: Cell::new(0), remaining, row_lines, row_step, per_part }
    }

    #[inline(always)]
    pub fn advance(&self) {
        let count = self.per_part.min(self.remaining.get());
        if count == 0 {
            return;
        }
        let (mut row, mut line) = (self.row.get(), self.line.get());
        let mut left = count;
        while left > 0 {
            let end = self.row_lines.min(line + left);
            (line..end).for_each(|line| hint(row.wrapping_add(line * LINE)));
            left -= end - line;
            (row, line) = if end == self.row_lines {
                (row.wrapping_add(self.row_step), 0)
            } else {
                (row, end)
            };
        }
        self.row.set(row);
        self.line.set(line);
        self.remaining.set(self.remaining.get() - count);
    }
}
