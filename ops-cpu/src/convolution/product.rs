//! The product of windows that lie anywhere and a packed panel.

use std::ops::Range;

use remx_sdk::simd::{Level, Simd, hint, vectorized};

use crate::matrix::Prefetch;
use crate::matrix::microkernel::{TILE_ROWS, accumulate, tile_rows};
use crate::scratch::LINE;
use crate::tasks::Blocks;

/// How values are multiplied, and where their sums go.
pub trait Sink {
    /// Whether each value is a few small integers, and each sum an `i32`.
    const OF_INTEGERS: bool;
    /// So many rows of a panel stay in the second-level cache while all tiles pass.
    const BLOCK_DEPTH: usize;
    /// Whether a product may have [`Product::offsets`]. Otherwise that loop is not compiled.
    const TAKES_OFFSETS: bool = true;

    /// Says that a line of results from element `at` on will be stored.
    fn expect(&self, at: usize);

    /// What the vector of sums for element `at` starts from.
    ///
    /// # Safety
    /// As for [`Sink::store`].
    #[inline(always)]
    unsafe fn initial<S: Simd>(&self, s: S, _at: usize) -> S::Vector {
        s.splat(0.0)
    }

    /// Stores a vector of filters for some rows.
    ///
    /// # Safety
    /// Those results must be the caller's to write.
    unsafe fn store<S: Simd, const ROWS: usize>(&self, s: S, sums: [S::Vector; ROWS], to: Place);

    /// Says that these filters of these pixels have been stored, and are still in the cache.
    ///
    /// # Safety
    /// As for [`Sink::store`].
    unsafe fn finish(&self, _pixels: Range<usize>, _filters: Range<usize>) {}
}

/// Where some sums go.
#[derive(Clone, Copy)]
pub struct Place {
    /// The first element, and the distance between rows.
    pub at: usize,
    pub step: usize,
    pub filter: usize,
    pub count: usize,
    /// Whether they are the first and the last part of the whole sums.
    pub is_first: bool,
    pub is_last: bool,
}

/// Each row of the left matrix is a few runs of values.
pub struct Product<'a, K> {
    /// Where the runs start, as `[row][run]`.
    pub runs: &'a [*const f32],
    pub runs_per_row: usize,
    /// A run that adds nothing, or null.
    pub zeros: *const f32,
    /// Where the values of a run are, unless they follow one another.
    pub offsets: Option<&'a [usize]>,
    /// The part of each run that is read.
    pub part: Range<usize>,
    /// One row of whole vectors for each value of a row.
    pub panel: &'a [f32],
    /// The weights to fetch meanwhile, if they are not those that follow the panel.
    pub upcoming: Option<*const f32>,
    /// Other memory to fetch meanwhile.
    pub prefetch: Option<&'a Prefetch>,
    pub filters: Range<usize>,
    /// The element of the sink for the first row and filter, and the distance between rows.
    pub first: usize,
    pub out_step: usize,
    pub sink: &'a K,
}

/// A part of the depth.
struct Block {
    runs: Range<usize>,
    part: Range<usize>,
    panel: *const f32,
    is_first: bool,
    is_last: bool,
    /// Where the next weights start, and how many bytes of them are fetched at each step.
    upcoming: *const f32,
    fetched: usize,
}

impl<K: Sink> Product<'_, K> {
    /// # Safety
    /// The part of each run must be readable, and the results the caller's to write. For integers,
    /// the level must be one that [`Level::for_bytes`] gives.
    pub unsafe fn run(&self, level: Level) {
        let vectors = self.filters.len().div_ceil(level.lanes());
        let (width, length) = (vectors * level.lanes(), self.part.len());
        assert!(self.panel.len() == self.runs_per_row * length * width && !self.panel.is_empty());
        assert!(vectors <= 4 && (K::TAKES_OFFSETS || self.offsets.is_none()));
        let tiles = (self.runs.len() / self.runs_per_row).div_ceil(TILE_ROWS);
        let fetched = (width * size_of::<f32>()).div_ceil(tiles).min(2 * LINE * size_of::<f32>());
        // Divisions would take as long as a small product.
        let [all_runs, parts] = match self.runs_per_row * length <= K::BLOCK_DEPTH {
            true => [self.runs_per_row, length].map(|len| Blocks::of(len, len)),
            false => [
                Blocks::up_to(self.runs_per_row, K::BLOCK_DEPTH / length),
                Blocks::up_to(length, K::BLOCK_DEPTH),
            ],
        };
        let mut done = 0;
        for runs in all_runs.iter() {
            for part in parts.iter() {
                let (panel, is_first) = (self.panel[done..].as_ptr(), done == 0);
                let upcoming = self.upcoming.map(|weights| weights.wrapping_add(done));
                done += runs.len() * part.len() * width;
                let block = &Block {
                    runs: runs.clone(),
                    part: self.part.start + part.start..self.part.start + part.end,
                    panel,
                    is_first,
                    is_last: done == self.panel.len(),
                    upcoming: upcoming.unwrap_or(self.panel[done..].as_ptr()),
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
        let (mut row, rows) = (0, self.runs.len() / self.runs_per_row);
        let ahead = &mut { block.upcoming };
        while row < rows {
            if let Some(prefetch) = self.prefetch {
                prefetch.advance();
            }
            // SAFETY: no tile is taller than the rows that remain.
            row += unsafe {
                match tile_rows::<S, VECTORS>(rows - row) {
                    1 => self.tile::<S, 1, VECTORS>(s, block, row, ahead),
                    2 => self.tile::<S, 2, VECTORS>(s, block, row, ahead),
                    3 => self.tile::<S, 3, VECTORS>(s, block, row, ahead),
                    4 => self.tile::<S, 4, VECTORS>(s, block, row, ahead),
                    5 => self.tile::<S, 5, VECTORS>(s, block, row, ahead),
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
        for i in 0..ROWS {
            for j in (0..VECTORS * S::LANES).step_by(if K::OF_INTEGERS { 4 * LINE } else { LINE }) {
                self.sink.expect(first + i * self.out_step + j);
            }
        }
        let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
        let (mut panel, mut next, fetched) = (block.panel, *ahead, block.fetched);
        // SAFETY: the caller vouches for the runs, the panel and the results.
        unsafe {
            for i in 0..ROWS {
                for j in 0..VECTORS {
                    sums[i][j] = self.sink.initial(s, first + i * self.out_step + j * S::LANES);
                }
            }
            for run in block.runs.clone() {
                let mut rows = [panel; ROWS];
                for i in 0..ROWS {
                    rows[i] = *self.runs.get_unchecked((top + i) * self.runs_per_row + run);
                }
                if rows.iter().all(
                    #[inline(always)]
                    |&row| row == self.zeros,
                ) {
                    panel = panel.add(block.part.len() * VECTORS * S::LANES);
                    continue;
                }
                if let Some(offsets) = self.offsets.filter(|_| K::TAKES_OFFSETS) {
                    for &offset in &offsets[block.part.clone()] {
                        accumulate(s, K::OF_INTEGERS, &mut sums, &rows, offset, panel);
                        panel = panel.add(VECTORS * S::LANES);
                    }
                    continue;
                }
                for k in block.part.clone() {
                    hint(next);
                    if VECTORS * S::LANES > LINE {
                        hint(next.wrapping_add(LINE));
                    }
                    next = next.wrapping_byte_add(fetched);
                    accumulate(s, K::OF_INTEGERS, &mut sums, &rows, k, panel);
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
        let (mut sums, column) = ([s.splat(0.0); ROWS], vector * S::LANES);
        for i in 0..ROWS {
            sums[i] = tile[i][vector];
        }
        let (at, filter) = (first + column, self.filters.start + column);
        let Block { is_first, is_last, .. } = *block;
        let place = Place { at, step: self.out_step, filter, count, is_first, is_last };
        // SAFETY: the caller's promise.
        unsafe { self.sink.store(s, sums, place) }
    }
}
