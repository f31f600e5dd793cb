//! Products with very few rows or columns, as dot products along a contiguous inner dimension.

use remx_sdk::simd::{Level, Simd, Vector, hint_all, vectorized};

use super::{Gemm, Matrix};
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, Shared, cells};

/// The rows of the large operand that share each load from the small one.
const GROUP: usize = 4;
/// The most values of a row that are fetched before their turn.
const AHEAD: usize = 512;

/// Which side of the product has few rows or columns. The other is contiguous along the depth.
#[derive(Clone, Copy, PartialEq)]
pub enum Thin {
    Left,
    Right,
}

pub fn multiply(
    level: Level,
    product: &Gemm,
    thin: Thin,
    (out, out_step): (&Shared, usize),
    threads_for: fn(usize) -> usize,
) {
    let (mut few, many) = match thin {
        Thin::Left => (product.a, product.b.transposed()),
        Thin::Right => (product.b.transposed(), product.a),
    };
    let ([few_rows, depth], many_rows) = (few.shape(), many.shape()[0]);
    let next = many.steps()[0];
    let mut copy;
    if !few.has_contiguous_rows() {
        copy = Scratch::new(few_rows * depth);
        few.copy_to(level, cells(&mut copy), depth);
        few = Matrix::row_major(&copy, few.shape(), depth);
    }
    let threads = threads_for(many_rows * depth * (few_rows + 1) / 8);
    let blocks = Blocks::about(many_rows, if threads > 1 { 2 * threads } else { 1 }, GROUP);
    tasks::run(threads, blocks.count(), |task| {
        // SAFETY: a task touches only the results of its own rows of `many`.
        let out = unsafe { out.cells() };
        let block = blocks.get(task);
        // Rows from distant parts of the block make a few long streams, which memory delivers fastest.
        let part = block.len().div_ceil(GROUP);
        for first in block.start..block.start + part {
            let group = std::array::from_fn(|i| many.row((first + i * part).min(block.end - 1)));
            for f in 0..few_rows {
                let sums = vectorized!(level, s => dot_products(s, few.row(f), group));
                if f == 1 {
                    // Memory would stand idle while the rows are read again.
                    group.iter().for_each(|row| {
                        hint_all(row.as_ptr().wrapping_add(next), depth.min(AHEAD))
                    });
                }
                for (m, sum) in (first..block.end).step_by(part).zip(sums) {
                    let (i, j) = if thin == Thin::Left { (f, m) } else { (m, f) };
                    let cell = &out[i * out_step + j];
                    cell.set(product.alpha * sum + product.addend(cell.get(), j));
                }
            }
        }
    });
}

#[inline(always)]
fn dot_products<S: Simd>(s: S, shared: &[f32], rows: [&[f32]; GROUP]) -> [f32; GROUP] {
    assert!(rows.iter().all(|row| row.len() == shared.len()));
    let mut sums = [[s.splat(0.0); GROUP]; 2];
    let mut at = 0;
    while at + 2 * S::LANES <= shared.len() {
        for sums in &mut sums {
            // SAFETY: all rows are as long as `shared`, which has a whole vector at `at`.
            unsafe {
                let x = s.read(shared.as_ptr().add(at));
                for i in 0..GROUP {
                    sums[i] = x.mul_add(s.read(rows[i].as_ptr().add(at)), sums[i]);
                }
            }
            at += S::LANES;
        }
    }
    while at < shared.len() {
        let x = s.load(&shared[at..]);
        for i in 0..GROUP {
            sums[0][i] = x.mul_add(s.load(&rows[i][at..]), sums[0][i]);
        }
        at += S::LANES;
    }
    let mut totals = [0.0; GROUP];
    for i in 0..GROUP {
        totals[i] = (sums[0][i] + sums[1][i]).sum();
    }
    totals
}
