//! The general matrix product.

use std::ops::Range;

use remx_sdk::simd::Level;

use super::dots::{self, Thin};
use super::microkernel::{Offsets, PanelProduct, TILE_ROWS, panel_depth};
use super::prefetch::Prefetch;
use super::view::{Extent, Matrix, span};
use crate::scratch::{Scratch, spread};
use crate::subnormals;
use crate::tasks::{self, Blocks, Cells, Shared, cells, unravel};

/// The columns of `b` that are packed together, so that whole runs of cache lines are read.
const PACKED_COLUMNS: usize = 64;
/// Up to this many rows of `a` do not pay for packing a `b` that is no wider than that.
const FEW_ROWS: usize = 64;
/// The rows of an unpacked `b` that are read side by side: few enough for the prefetcher to follow.
const STREAMED_ROWS: usize = 16;
/// An operand of at most this many values is cheap to read in any order.
const CACHED: usize = 8192;

/// The most rows in a block of `a`, which stays in the second-level cache.
const BLOCK_ROWS: usize = 86 * TILE_ROWS;
/// Packing a value takes about as long as so many multiplications.
const PACKING_COST: usize = 12;

/// The most columns in a block of `a`. Narrow panels read it slowly enough for the third-level cache.
fn block_depth(level: Level) -> usize {
    if level.panel_width() > 16 { panel_depth(level) } else { 512 }
}

/// The rows and the columns of the tasks with which the last thread ends first. Each packs its own
/// operands, which costs least when its block is square.
fn grid(level: Level, [m, n]: [usize; 2], threads: usize) -> [Blocks; 2] {
    let least_down = m.div_ceil(BLOCK_ROWS);
    let cut = |down, across| {
        [Blocks::about(m, down, TILE_ROWS), Blocks::about(n, across, level.panel_width())]
    };
    if threads == 1 {
        return cut(least_down, 1);
    }
    let candidates = (1..=3).flat_map(|rounds| {
        let tasks = least_down.next_multiple_of(threads) + (rounds - 1) * threads;
        let square = (tasks * m / n).isqrt().clamp(least_down, tasks);
        let downs = (square / 2).max(least_down)..=tasks.min(2 * square);
        downs.map(move |down| cut(down, tasks / down))
    });
    let time = |[rows, columns]: &[Blocks; 2]| {
        let [height, width] = [rows.get(0).len(), columns.get(0).len()];
        (rows.count() * columns.count()).div_ceil(threads)
            * (height * width + PACKING_COST * (height + width))
    };
    candidates.min_by_key(time).expect("the square one is among them")
}

/// `alpha * a * b + beta * c + bias`.
#[derive(Clone, Copy)]
pub struct Gemm<'a> {
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
    pub alpha: f32,
    /// When zero, what `c` held is ignored, even NaN.
    pub beta: f32,
    /// One value per column.
    pub bias: Option<&'a [f32]>,
}

/// Writes the result to `c`, whose rows are `c_step` apart.
pub fn gemm(level: Level, product: &Gemm, c: &mut [f32], c_step: usize) {
    // SAFETY: all of `c` is borrowed exclusively.
    unsafe { gemm_shared(level, product, None, &Shared::new(c), c_step) }
}

/// A right-hand matrix as panels for the microkernel, one after another.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    pub values: &'a [f32],
    /// Its rows, of which a product may use only the first.
    pub depth: usize,
}

pub fn packed_len(level: Level, [k, n]: [usize; 2]) -> usize {
    k * n.next_multiple_of(level.panel_width())
}

fn pack_strip(level: Level, b: Matrix, strip: usize, panel: &mut [f32]) {
    let ([k, n], width) = (b.shape(), level.panel_width());
    b.block(0..k, strip * width..n.min((strip + 1) * width)).pack(level, panel, width);
}

/// The values of [`Panels`].
pub fn pack(level: Level, b: Matrix) -> Vec<f32> {
    let mut panels = remx_sdk::scratch::filled(0.0, packed_len(level, b.shape()));
    let (threads, size) = (tasks::threads_for(panels.len()), b.shape()[0] * level.panel_width());
    tasks::for_each_chunk(threads, &mut panels, size, |strip, to| pack_strip(level, b, strip, to));
    panels
}

/// As [`pack`], on this thread.
pub fn pack_into(level: Level, b: Matrix, panels: &mut [f32]) {
    let strips = panels.chunks_mut(b.shape()[0] * level.panel_width());
    strips.enumerate().for_each(|(strip, to)| pack_strip(level, b, strip, to));
}

/// As [`gemm`], where what lies between the rows of `c` may belong to other threads. `packed` is what
/// [`pack`] has made of `b`.
///
/// # Safety
/// Nothing else may touch the elements of the result.
pub unsafe fn gemm_shared(
    level: Level,
    product: &Gemm,
    packed: Option<&[f32]>,
    c: &Shared,
    c_step: usize,
) {
    let panels = packed.map(|values| Panels { values, depth: product.b.shape()[0] });
    // SAFETY: the caller's promise.
    unsafe { product.run(level, panels, (c, c_step), tasks::threads_for) }
}

impl Gemm<'_> {
    /// As [`gemm_shared`], on this thread.
    ///
    /// # Safety
    /// Nothing else may touch the elements of the result.
    pub unsafe fn run_here(&self, level: Level, packed: Option<Panels>, c: &Shared, step: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.run(level, packed, (c, step), |_| 1) }
    }

    /// # Safety
    /// As for [`gemm_shared`].
    unsafe fn run(
        &self,
        level: Level,
        packed: Option<Panels>,
        (c, c_step): (&Shared, usize),
        threads_for: fn(usize) -> usize,
    ) {
        // SAFETY: only the elements of the result are touched.
        let cells = unsafe { c.cells() };
        let ([m, k], [b_rows, n]) = (self.a.shape(), self.b.shape());
        assert!(k == b_rows && self.bias.is_none_or(|bias| bias.len() == n));
        assert!(span([m, n], [c_step, 1]) <= cells.len() && (m <= 1 || c_step >= n));
        if m == 0 || n == 0 {
            return;
        }
        let _flushing = subnormals::flush();
        let long = k >= 4 * level.lanes();
        let threads = threads_for((m + 4).saturating_mul(n + 4).saturating_mul(k + 4) / 16);
        if k == 0 {
            for i in 0..m {
                for (j, cell) in cells[i * c_step..][..n].iter().enumerate() {
                    cell.set(self.addend(cell.get(), j));
                }
            }
        } else if long && m <= 4 && self.b.transposed().has_contiguous_rows() {
            dots::multiply(level, self, Thin::Left, (c, c_step), threads_for);
        } else if long && n <= 4 && self.a.has_contiguous_rows() {
            dots::multiply(level, self, Thin::Right, (c, c_step), threads_for);
        } else if n == 1 && m > 1 && c_step == 1 && self.bias.is_none() {
            let (a, b) = (self.b.transposed(), self.a.transposed());
            Gemm { a, b, ..*self }.in_blocks(level, None, (c, m), threads);
        } else {
            self.in_blocks(level, packed, (c, c_step), threads);
        }
    }

    /// What is added to the scaled product at a place in `column` that held `old`.
    pub(super) fn addend(&self, old: f32, column: usize) -> f32 {
        let kept = if self.beta == 0.0 { 0.0 } else { self.beta * old };
        kept + self.bias.map_or(0.0, |bias| bias[column])
    }

    fn in_blocks(
        &self,
        level: Level,
        packed: Option<Panels>,
        (c, c_step): (&Shared, usize),
        threads: usize,
    ) {
        let (m, n) = (self.a.shape()[0], self.b.shape()[1]);
        let [rows, columns] = grid(level, [m, n], threads);
        tasks::run(threads, rows.count() * columns.count(), |task| {
            let [i, j] = unravel(task, [rows.count(), columns.count()]);
            // SAFETY: each task writes its own block of `c`, whose rows do not overlap.
            self.block(level, packed, [rows.get(i), columns.get(j)], unsafe { c.cells() }, c_step);
        });
    }

    fn block(
        &self,
        level: Level,
        packed: Option<Panels>,
        [rows, columns]: [Range<usize>; 2],
        c: Cells,
        c_step: usize,
    ) {
        let (m, [k, n], width) = (self.a.shape()[0], self.b.shape(), level.panel_width());
        let b_is_small = span([k, n], self.b.steps()) <= CACHED;
        let b_is_panel = self.b.steps()[0] <= if m > FEW_ROWS { width } else { PACKED_COLUMNS };
        let b_in_place = packed.is_none()
            && self.b.has_contiguous_rows()
            && (b_is_small || b_is_panel || m <= 2 * TILE_ROWS);
        let a_in_place = span(self.a.shape(), self.a.steps()) <= CACHED
            || columns.len() <= width && self.a.steps().contains(&1)
            || (self.a.has_contiguous_rows() && columns.len() <= 4 * width);
        let streamed = b_in_place && !b_is_small && !b_is_panel && n > width;
        let depths = Blocks::up_to(k, if streamed { STREAMED_ROWS } else { block_depth(level) });
        let a_step = spread(depths.size);
        let mut a_copy = Scratch::new(if a_in_place { 0 } else { rows.len() * a_step });
        let mut panels = Scratch::new(depths.size * PACKED_COLUMNS);

        for depth in depths.iter() {
            let mut a = self.a.block(rows.clone(), depth.clone());
            if !a_in_place {
                a.copy_to(level, cells(&mut a_copy), a_step);
                a = Matrix::row_major(&a_copy, a.shape(), a_step);
            }
            let multiply =
                |panel: Extent, panel_step, columns: Range<usize>, upcoming: &Prefetch| {
                    PanelProduct {
                        left: a.extent(),
                        left_rows: Offsets::strided(rows.len(), a.steps()[0]),
                        left_columns: Offsets::strided(depth.len(), a.steps()[1]),
                        panel,
                        panel_step,
                        columns: columns.len(),
                        out: &c[rows.start * c_step + columns.start..],
                        out_rows: Offsets::strided(rows.len(), c_step),
                        alpha: self.alpha,
                        beta: if depth.start == 0 { self.beta } else { 1.0 },
                        bias: self.bias.filter(|_| depth.start == 0).map(|bias| &bias[columns]),
                        upcoming,
                    }
                    .run(level)
                };
            if let Some(Panels { values, depth: panel_rows }) = packed {
                for first in columns.clone().step_by(width) {
                    let panel = &values[first * panel_rows + depth.start * width..];
                    let following = panel.as_ptr().wrapping_add(panel_rows * width);
                    let upcoming =
                        Prefetch::new(following, [depth.len(), width], [width, 1], rows.len());
                    multiply(panel.into(), width, first..columns.end.min(first + width), &upcoming);
                }
                continue;
            }
            let mut next = columns.start;
            while b_in_place && next + width <= columns.end {
                let b = self.b.block(depth.clone(), next..next + width);
                multiply(b.extent(), b.steps()[0], next..next + width, &Prefetch::nothing());
                next += width;
            }
            for first in (next..columns.end).step_by(PACKED_COLUMNS) {
                let end = columns.end.min(first + PACKED_COLUMNS);
                let strips = (first..end).step_by(width).map(|start| start..end.min(start + width));
                for (strip, panel) in strips.clone().zip(panels.chunks_mut(depths.size * width)) {
                    self.b.block(depth.clone(), strip).pack(level, panel, width);
                }
                let (k_next, n_next) =
                    if end < columns.end { (depth.start, end) } else { (depth.end, next) };
                let start = self
                    .b
                    .extent()
                    .start
                    .wrapping_add(k_next * self.b.steps()[0] + n_next * self.b.steps()[1]);
                let shape = [depths.size.min(k - k_next), PACKED_COLUMNS.min(columns.end - n_next)];
                let upcoming = Prefetch::new(
                    start,
                    shape,
                    self.b.steps(),
                    rows.len() * strips.clone().count(),
                );
                for (strip, panel) in strips.zip(panels.chunks(depths.size * width)) {
                    multiply(panel.into(), width, strip, &upcoming);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::testing::{pick, seeded, small_integers};

    #[test]
    fn random_products_match_the_definition() {
        let rng = &mut seeded();
        let sizes = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 33, 64, 70, 131, 200, 300, 601];
        for _ in 0..700 {
            let [m, n, k] = [(); 3].map(|()| pick(rng, &sizes));
            if m * n * k > 4_000_000 {
                continue;
            }
            let [a_steps, b_steps] = [[m, k], [k, n]].map(|[rows, columns]| {
                let layouts = [
                    [columns, 1],
                    [1, rows],
                    [columns + 3, 1],
                    [1, rows + 1],
                    [2, 2 * rows],
                    [0, 1],
                ];
                pick(rng, &layouts)
            });
            let a = small_integers(rng, span([m, k], a_steps));
            let b = small_integers(rng, span([k, n], b_steps));
            let bias = rng.random_bool(0.3).then(|| small_integers(rng, n));
            let (alpha, beta) = (pick(rng, &[1.0, -0.5]), pick(rng, &[0.0, 0.0, 1.0, 2.0]));
            let step = n + pick(rng, &[0, 0, 5]);
            let mut before = small_integers(rng, m * step);
            let mut expected = before.clone();
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let term =
                    |l| a[i * a_steps[0] + l * a_steps[1]] * b[l * b_steps[0] + j * b_steps[1]];
                let at = i * step + j;
                expected[at] = alpha * (0..k).map(term).sum::<f32>()
                    + beta * before[at]
                    + bias.as_ref().map_or(0.0, |bias| bias[j]);
                if beta == 0.0 {
                    before[at] = f32::NAN;
                }
            }
            let (a, b) = (Matrix::new(&a, [m, k], a_steps), Matrix::new(&b, [k, n], b_steps));
            for level in Level::all() {
                let mut c = before.clone();
                gemm(level, &Gemm { a, b, alpha, beta, bias: bias.as_deref() }, &mut c, step);
                assert!(c == expected, "{level:?}: {m}x{k} {a_steps:?} by {k}x{n} {b_steps:?}");
                let (product, packed) =
                    (Gemm { a, b, alpha, beta, bias: bias.as_deref() }, pack(level, b));
                c.clone_from(&before);
                // SAFETY: all of `c` is borrowed exclusively.
                unsafe { gemm_shared(level, &product, Some(&packed), &Shared::new(&mut c), step) };
                assert!(c == expected, "{level:?}: {m}x{k} by a packed {k}x{n}");
            }
        }
    }
}
