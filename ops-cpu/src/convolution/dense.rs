//! A dense layer whose weights are used once, as in training. Packing them whole would not pay, so it
//! is a matrix product in blocks, each of which gets its epilogue while it is in the cache.

use std::ops::Range;

use remx_sdk::simd::{Level, vectorized};

use super::{Convolution, Epilogue};
use crate::matrix::{Gemm, Matrix};
use crate::tasks::{self, Shared, address, unravel};

/// A block has up to about so many rows and filters. It has fewer if threads would be idle.
const LARGEST_BLOCK: [usize; 2] = [516, 256];
/// But not fewer than these, since a very thin product is rounded in another way.
const SMALLEST_BLOCK: [usize; 2] = [48, 64];

/// The layer must be pointwise.
pub fn run(
    level: Level,
    conv: &Convolution,
    [data, weight]: [&[f32]; 2],
    epilogue: Epilogue,
    out: &mut [f32],
) {
    conv.check(data, weight, out);
    epilogue.check(conv.filters, out.len());
    let Convolution { channels, filters, .. } = *conv;
    let (size, threads) = ([out.len() / filters, filters], conv.threads());
    let units = [0, 1].map(|axis| (size[axis] / SMALLEST_BLOCK[axis]).max(1));
    let down = size[0].div_ceil(LARGEST_BLOCK[0]);
    let across = filters
        .div_ceil(LARGEST_BLOCK[1])
        .next_multiple_of(threads / num_integer::gcd(threads, down))
        .min(units[1]);
    let extents = [down.max(threads.div_ceil(across)).min(units[0]), across];
    let rows = |index: usize| index * size[0] / extents[0];
    let columns = |index: usize| match index == across {
        true => filters,
        false => index * units[1] / across * SMALLEST_BLOCK[1],
    };
    let a = Matrix::row_major(data, [size[0], channels], channels);
    let b = Matrix::row_major(weight, [filters, channels], channels).transposed();
    let out = Shared::new(out);
    tasks::run(threads, extents[0] * across, |task| {
        let [i, j] = unravel(task, extents);
        let (rows, columns) = (rows(i)..rows(i + 1), columns(j)..columns(j + 1));
        let (a, b) = (a.block(rows.clone(), 0..channels), b.block(0..channels, columns.clone()));
        let bias =
            epilogue.shift.filter(|_| epilogue.has_only_shift()).map(|all| &all[columns.clone()]);
        // SAFETY: this block of the output belongs to this task alone.
        unsafe {
            let (first, all) = (rows.start * filters + columns.start, out.cells());
            let block = Shared::from_raw(address(all).add(first), all.len() - first);
            Gemm { a, b, alpha: 1.0, beta: 0.0, bias }.run_here(level, None, &block, filters);
            finish(level, &epilogue, (address(all), filters), [rows, columns]);
        }
    });
}

/// # Safety
/// `out` must be the start of the output, whose rows are `step` apart, and this block the caller's.
unsafe fn finish(
    level: Level,
    epilogue: &Epilogue,
    (out, step): (*mut f32, usize),
    [rows, columns]: [Range<usize>; 2],
) {
    // SAFETY: the caller's promise.
    unsafe {
        if !epilogue.has_only_shift() {
            vectorized!(level, s => for row in rows.clone() {
                for filter in columns.clone().step_by(s.lanes()) {
                    let (at, count) = (row * step + filter, s.lanes().min(columns.end - filter));
                    epilogue.of(s, filter).write(s.read_some(out.add(at), count), out, at, count);
                }
            });
        }
        if let Some(formula) = epilogue.formula {
            formula.apply_in(out, rows, columns);
        }
    }
}
