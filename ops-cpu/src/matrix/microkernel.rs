//! The multiply-accumulate loop behind matrix products and the gradients of convolutions.
//!
//! It multiplies rows of a left matrix by a narrow panel. The left matrix is read one value at a
//! time, at a row's offset plus a column's offset, so it can as well be the windows of an image.

use std::ops::Range;

use remx_sdk::simd::{Level, Simd, Vector, hint, vectorized};

use super::prefetch::Prefetch;
use super::view::{Extent, span};
use crate::scratch::LINE;
use crate::tasks::{Blocks, Cells, address, cells};

/// The rows of accumulators that stay in registers.
pub const TILE_ROWS: usize = 6;

/// Some columns, cut into panels. One vector alone would leave the multipliers waiting, so where
/// panels have two, an odd one joins the last panel, which then has tiles of fewer rows.
#[derive(Clone, Copy)]
pub struct Strips {
    blocks: Blocks,
    pub count: usize,
}

impl Strips {
    pub fn new(level: Level, columns: usize) -> Self {
        let blocks = Blocks::about(columns, columns.div_ceil(level.panel_width()), level.lanes());
        let vectors = columns.div_ceil(level.lanes());
        let joins = blocks.size == 2 * level.lanes() && vectors % 2 == 1;
        Self { blocks, count: blocks.count() - usize::from(joins) }
    }

    pub fn get(self, index: usize) -> Range<usize> {
        let own = self.blocks.get(index);
        own.start..if index + 1 == self.count { self.blocks.len } else { own.end }
    }

    pub fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |index| self.get(index))
    }
}

/// The rows of the next tile, out of so many. Four rows still hide the latency of the additions, so
/// 4 + 4 is better than 6 + 2.
#[inline(always)]
pub fn tile_rows<S: Simd, const VECTORS: usize>(rows: usize) -> usize {
    if const { VECTORS > S::TILE_VECTORS && VECTORS > 3 } {
        unreachable!("the panel is wider than the registers");
    }
    match rows {
        _ if VECTORS > S::TILE_VECTORS => rows.min(3),
        7 | 8 => 4,
        9 | 10 => 5,
        _ => rows.min(TILE_ROWS),
    }
}

/// How many rows a panel can have and still leave room in the first-level cache.
pub fn panel_depth(level: Level) -> usize {
    (4608 / level.panel_width()).clamp(128, 288)
}

/// A list of offsets and the largest of them.
pub struct OffsetTable {
    offsets: Vec<usize>,
    largest: usize,
}

impl OffsetTable {
    pub fn new(offsets: Vec<usize>) -> Self {
        Self { largest: offsets.iter().copied().max().unwrap_or(0), offsets }
    }

    pub fn get(&self, range: Range<usize>) -> Offsets<'_> {
        Offsets {
            len: range.len(),
            step: 0,
            listed: Some(&self.offsets[range]),
            bound: self.largest,
        }
    }
}

/// Where the rows or the columns of a matrix lie.
#[derive(Clone, Copy)]
pub struct Offsets<'a> {
    len: usize,
    step: usize,
    listed: Option<&'a [usize]>,
    /// No offset is larger.
    bound: usize,
}

impl Offsets<'_> {
    pub fn strided(len: usize, step: usize) -> Self {
        Self { len, step, listed: None, bound: len.saturating_sub(1).saturating_mul(step) }
    }

    #[inline(always)]
    fn at(&self, index: usize) -> usize {
        match self.listed {
            Some(offsets) => offsets[index],
            None => index * self.step,
        }
    }
}

/// `out = alpha * left * panel + beta * out + bias`, for one panel of columns.
#[derive(Clone, Copy)]
pub struct PanelProduct<'a> {
    pub left: Extent<'a>,
    pub left_rows: Offsets<'a>,
    pub left_columns: Offsets<'a>,
    /// One row per column of `left`, each readable up to a whole number of vectors.
    pub panel: Extent<'a>,
    pub panel_step: usize,
    /// At most those of one of the [`Strips`].
    pub columns: usize,
    pub out: Cells<'a>,
    /// Rows may overlap: they are updated one after another.
    pub out_rows: Offsets<'a>,
    pub alpha: f32,
    /// When zero, `out` is not read.
    pub beta: f32,
    /// One value per column.
    pub bias: Option<&'a [f32]>,
    /// What the caller will need next.
    pub upcoming: &'a Prefetch,
}

/// Adds `left * right` to `out`, or stores it if `beta` is 0, for any number of `columns`. Each matrix
/// comes with where its rows are, and `left` with where its columns are too.
pub fn add_product(
    level: Level,
    (left, left_rows, left_columns): (&[f32], Offsets, Offsets),
    (right, panel_step, columns): (&[f32], usize, usize),
    (out, out_rows, beta): (&mut [f32], Offsets, f32),
) {
    let (alpha, bias, upcoming) = (1.0, None, &Prefetch::nothing());
    for strip in Strips::new(level, columns).iter() {
        let (panel, columns, out) =
            (&right[strip.start..], strip.len(), cells(&mut out[strip.start..]));
        PanelProduct {
            left: left.into(),
            left_rows,
            left_columns,
            panel: panel.into(),
            panel_step,
            columns,
            out,
            out_rows,
            alpha,
            beta,
            bias,
            upcoming,
        }
        .run(level);
    }
}

impl PanelProduct<'_> {
    pub fn run(&self, level: Level) {
        let (rows, depth) = (self.left_rows.len, self.left_columns.len);
        let vectors = self.columns.div_ceil(level.lanes());
        assert!(rows > 0 && depth > 0 && rows == self.out_rows.len);
        assert!((1..=4).contains(&vectors));
        assert!(self.left_rows.bound.saturating_add(self.left_columns.bound) < self.left.len);
        assert!(span([depth, vectors * level.lanes()], [self.panel_step, 1]) <= self.panel.len);
        assert!(self.out_rows.bound.saturating_add(self.columns) <= self.out.len());
        assert!(self.bias.is_none_or(|bias| bias.len() >= self.columns));
        // SAFETY: the assertions above cover every access.
        unsafe {
            match vectors {
                1 => vectorized!(level, s => self.tiles::<_, 1>(s)),
                2 => vectorized!(level, s => self.tiles::<_, 2>(s)),
                3 => vectorized!(level, s => self.tiles::<_, 3>(s)),
                _ => vectorized!(level, s => self.tiles::<_, 4>(s)),
            }
        }
    }

    /// # Safety
    /// The checks of `run` must have passed, and the columns must need exactly `VECTORS` vectors.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const VECTORS: usize>(&self, s: S) {
        let (mut row, rows) = (0, self.left_rows.len);
        while row < rows {
            self.upcoming.advance();
            // SAFETY: no tile is taller than the rows that remain.
            row += unsafe {
                match tile_rows::<S, VECTORS>(rows - row) {
                    1 => self.tile::<S, 1, VECTORS>(s, row),
                    2 => self.tile::<S, 2, VECTORS>(s, row),
                    3 => self.tile::<S, 3, VECTORS>(s, row),
                    4 => self.tile::<S, 4, VECTORS>(s, row),
                    5 => self.tile::<S, 5, VECTORS>(s, row),
                    _ => self.tile::<S, TILE_ROWS, VECTORS>(s, row),
                }
            };
        }
    }

    /// Computes `ROWS` rows from `first` on, and returns that number.
    ///
    /// # Safety
    /// As for `tiles`, and those rows must exist.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        first: usize,
    ) -> usize {
        let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
        let mut rows = [self.left.start; ROWS];
        let mut panel = self.panel.start;
        // Rows that are far apart defeat the hardware's prefetcher.
        if self.out_rows.step > 4 * LINE {
            for i in 0..ROWS {
                let row = address(self.out).wrapping_add((first + i) * self.out_rows.step);
                for j in (0..VECTORS * S::LANES).step_by(LINE) {
                    hint(row.wrapping_add(j));
                }
            }
        }
        // SAFETY: all offsets are within the bounds that `run` checked.
        unsafe {
            for (i, row) in rows.iter_mut().enumerate() {
                *row = row.add(self.left_rows.at(first + i));
            }
            if let Some(offsets) = self.left_columns.listed {
                for &offset in offsets {
                    accumulate(s, false, &mut sums, &rows, offset, panel);
                    panel = panel.wrapping_add(self.panel_step);
                }
            } else {
                for k in 0..self.left_columns.len {
                    accumulate(s, false, &mut sums, &rows, k * self.left_columns.step, panel);
                    panel = panel.wrapping_add(self.panel_step);
                }
            }
            self.store(s, sums, first);
        }
        ROWS
    }

    /// # Safety
    /// As for `tile`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        mut sums: [[S::Vector; VECTORS]; ROWS],
        first: usize,
    ) {
        if self.alpha != 1.0 {
            for sum in sums.as_flattened_mut() {
                *sum = *sum * s.splat(self.alpha);
            }
        }
        if let Some(bias) = self.bias {
            for j in 0..VECTORS {
                let bias = s.load(&bias[j * S::LANES..]);
                for i in 0..ROWS {
                    sums[i][j] = sums[i][j] + bias;
                }
            }
        }
        let mut rows = [address(self.out); ROWS];
        let beta = s.splat(self.beta);
        // SAFETY: each row of `out` has `columns` values, and no more are touched.
        unsafe {
            for i in 0..ROWS {
                rows[i] = rows[i].add(self.out_rows.at(first + i));
            }
            if self.columns < VECTORS * S::LANES {
                // A copy, because indexing `sums` in a loop that is not unrolled would keep it in memory.
                let ragged = sums;
                for (row, sums) in rows.iter().zip(&ragged) {
                    for (j, &sum) in sums.iter().enumerate() {
                        let (at, count) =
                            (row.add(j * S::LANES), (self.columns - j * S::LANES).min(S::LANES));
                        let sum = if self.beta == 0.0 {
                            sum
                        } else {
                            s.read_some(at, count).mul_add(beta, sum)
                        };
                        s.write_some(sum, at, count)
                    }
                }
            } else if self.beta == 0.0 {
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        sums[i][j].write(rows[i].add(j * S::LANES));
                    }
                }
            } else {
                for i in 0..ROWS {
                    for j in 0..VECTORS {
                        let at = rows[i].add(j * S::LANES);
                        s.read(at).mul_add(beta, sums[i][j]).write(at);
                    }
                }
            }
        }
    }
}

/// Adds the outer product of one column of the left matrix and one row of the panel.
///
/// # Safety
/// Each of `rows` must be readable at `offset`, and `VECTORS` vectors at `panel`. For integers
/// see [`Vector::add_integer_products`].
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub unsafe fn accumulate<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    of_integers: bool,
    sums: &mut [[S::Vector; VECTORS]; ROWS],
    rows: &[*const f32; ROWS],
    offset: usize,
    panel: *const f32,
) {
    let mut right = [s.splat(0.0); VECTORS];
    // SAFETY: the caller vouches for the memory.
    unsafe {
        for j in 0..VECTORS {
            right[j] = s.read(panel.add(j * S::LANES));
        }
        for i in 0..ROWS {
            let left = s.splat(*rows[i].add(offset));
            for j in 0..VECTORS {
                sums[i][j] = match of_integers {
                    true => sums[i][j].add_splat_integer_products(left, right[j]),
                    false => left.splat_mul_add(right[j], sums[i][j]),
                };
            }
        }
    }
}
