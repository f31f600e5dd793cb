//! The product of windows that lie anywhere and a packed panel.

use std::ops::Range;

use super::Finish;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::LINE;
use crate::simd::{Level, Simd, hint, hint_write, vectorized};
use crate::tasks::Blocks;

/// So many rows of a panel stay in the second-level cache while all tiles pass.
const BLOCK_DEPTH: usize = 1024;

/// Each row of the left matrix is a few runs of values.
pub struct Product<'a> {
    /// Where the runs start, as `[row][run]`.
    pub runs: &'a [*const f32],
    pub runs_per_row: usize,
    /// The part of each run that is read.
    pub part: Range<usize>,
    /// One row of whole vectors for each value of a row.
    pub panel: &'a [f32],
    pub filters: Range<usize>,
    pub out: *mut f32,
    /// The element of `out` for the first row and filter, and the distance between rows.
    pub first: usize,
    pub out_step: usize,
    pub finish: Option<&'a Finish<'a>>,
}

/// A part of the depth.
struct Block {
    runs: Range<usize>,
    part: Range<usize>,
    panel: *const f32,
    is_first: bool,
    is_last: bool,
    /// Weights come in the order of their use, so what follows the block is fetched meanwhile:
    /// this many bytes at each step.
    fetched: usize,
}

impl Product<'_> {
    /// # Safety
    /// The part of each run must be readable, and the results the caller's to write. `finish` must
    /// have been checked against the output.
    pub unsafe fn run(&self, level: Level) {
        let vectors = self.filters.len().div_ceil(level.lanes());
        let (width, length) = (vectors * level.lanes(), self.part.len());
        assert!(self.panel.len() == self.runs_per_row * length * width && !self.panel.is_empty());
        assert!(width <= level.panel_width());
        let tiles = (self.runs.len() / self.runs_per_row).div_ceil(TILE_ROWS);
        let fetched = (width * size_of::<f32>()).div_ceil(tiles).min(2 * LINE * size_of::<f32>());
        let mut done = 0;
        for runs in Blocks::up_to(self.runs_per_row, BLOCK_DEPTH / length).iter() {
            for part in Blocks::up_to(length, BLOCK_DEPTH).iter() {
                let (panel, is_first) = (self.panel[done..].as_ptr(), done == 0);
                done += runs.len() * part.len() * width;
                let block = &Block {
                    runs: runs.clone(),
                    part: self.part.start + part.start..self.part.start + part.end,
                    panel,
                    is_first,
                    is_last: done == self.panel.len(),
                    fetched,
                };
                // SAFETY: the caller's promise, and the block lies in the panel.
                unsafe {
                    match vectors {
                        1 => vectorized!(level, s => self.tiles::<_, 1>(s, block)),
                        2 => vectorized!(level, s => self.tiles::<_, 2>(s, block)),
                        3 => vectorized!(level, s => self.tiles::<_, 3>(s, block)),
                        _ => vectorized!(level, s => self.tiles::<_, 4>(s, block)),
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for `run`, and the filters must need exactly `VECTORS` vectors.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const VECTORS: usize>(&self, s: S, block: &Block) {
        if const { VECTORS > S::TILE_VECTORS } {
            unreachable!("the panel is wider than the registers");
        }
        let (mut row, rows) = (0, self.runs.len() / self.runs_per_row);
        let size = block.runs.len() * block.part.len() * VECTORS * S::LANES;
        let ahead = &mut block.panel.wrapping_add(size);
        while row < rows {
            // SAFETY: no tile is taller than the rows that remain.
            row += unsafe {
                match rows - row {
                    1 => self.tile::<S, 1, VECTORS>(s, block, row, ahead),
                    2 => self.tile::<S, 2, VECTORS>(s, block, row, ahead),
                    3 => self.tile::<S, 3, VECTORS>(s, block, row, ahead),
                    4 | 7 | 8 => self.tile::<S, 4, VECTORS>(s, block, row, ahead),
                    5 | 9 | 10 => self.tile::<S, 5, VECTORS>(s, block, row, ahead),
                    _ => self.tile::<S, TILE_ROWS, VECTORS>(s, block, row, ahead),
                }
            };
        }
    }

    /// Computes `ROWS` rows from `top` on, and returns that number.
    ///
    /// # Safety
    /// As for `tiles`, and those rows must exist.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        block: &Block,
        top: usize,
        ahead: &mut *const f32,
    ) -> usize {
        let first = self.first + top * self.out_step;
        if let Some(finish) = self.finish {
            let addend = finish.addend.filter(|_| block.is_last);
            for i in 0..ROWS {
                for j in (0..VECTORS * S::LANES).step_by(LINE) {
                    let at = first + i * self.out_step + j;
                    hint_write(self.out.wrapping_add(at));
                    if let Some(addend) = addend {
                        hint(addend.as_ptr().wrapping_add(at));
                    }
                }
            }
        }
        let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
        let (mut panel, mut next, fetched) = (block.panel, *ahead, block.fetched);
        // SAFETY: the caller vouches for the runs, the panel and the results.
        unsafe {
            for run in block.runs.clone() {
                let mut rows = [panel; ROWS];
                for i in 0..ROWS {
                    rows[i] = *self.runs.get_unchecked((top + i) * self.runs_per_row + run);
                }
                for k in block.part.clone() {
                    hint(next);
                    if VECTORS * S::LANES > LINE {
                        hint(next.wrapping_add(LINE));
                    }
                    next = next.wrapping_byte_add(fetched);
                    crate::matrix::microkernel::accumulate(s, &mut sums, &rows, k, panel);
                    panel = panel.add(VECTORS * S::LANES);
                }
            }
            *ahead = next;
            if self.filters.len() == VECTORS * S::LANES {
                // Spelled out, because a loop that is not unrolled would keep the sums in memory.
                macro_rules! store_columns {
                    ($($j:literal)*) => {$(
                        if $j < VECTORS {
                            self.store(s, block, &sums, $j % VECTORS, [first, S::LANES]);
                        }
                    )*};
                }
                store_columns!(0 1 2 3);
            } else {
                let ragged = sums;
                for j in 0..VECTORS {
                    let count = S::LANES.min(self.filters.len() - j * S::LANES);
                    self.store(s, block, &ragged, j, [first, count]);
                }
            }
        }
        ROWS
    }

    /// Stores `count` filters of one `vector`, for the rows that start at `first`.
    ///
    /// # Safety
    /// As for `tile`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        block: &Block,
        tile: &[[S::Vector; VECTORS]; ROWS],
        vector: usize,
        [first, count]: [usize; 2],
    ) {
        let (out, step, column) = (self.out, self.out_step, vector * S::LANES);
        let mut sums = [s.splat(0.0); ROWS];
        for i in 0..ROWS {
            sums[i] = tile[i][vector];
        }
        // SAFETY: the caller's promise.
        unsafe {
            if !block.is_first {
                for i in 0..ROWS {
                    sums[i] = sums[i] + s.read_some(out.add(first + column + i * step), count);
                }
            }
            if let Some(finish) = self.finish.filter(|_| block.is_last) {
                let finisher = finish.of(s, self.filters.start + column);
                for i in 0..ROWS {
                    finisher.write(sums[i], out, first + column + i * step, count);
                }
            } else {
                for i in 0..ROWS {
                    s.write_some(sums[i], out.add(first + column + i * step), count);
                }
            }
        }
    }
}
