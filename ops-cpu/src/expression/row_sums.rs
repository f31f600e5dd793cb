//! The sums of a formula along rows, without storing its elements.

use remx_sdk::RawTensor;
use remx_sdk::expr::{Formula, Layout};
use remx_sdk::parallel;
use remx_sdk::simd::Level;

use super::program::Program;
use crate::rows;
use crate::tasks::{self, Blocks};

/// Longer rows are summed in pieces, so that one row can keep many threads busy.
const PIECE: usize = 1 << 15;

/// The sum of each of `count` equal parts of the result, which is not empty. It adds in `f64`, as `sum` does.
///
/// # Safety
/// The inputs must have the shapes of the layout.
pub unsafe fn row_sums(
    level: Level,
    formula: &Formula,
    layout: Layout,
    inputs: &[RawTensor],
    count: usize,
) -> Vec<f64> {
    let pieces = Blocks::up_to(layout.size() / count, PIECE);
    let program = Program::<f32>::new(level, formula, layout);
    let start =
        |piece: usize| piece / pieces.count() * pieces.len + piece % pieces.count() * pieces.size;
    // The tasks do not depend on the threads, and so neither does the order of the additions.
    let per_task = (PIECE / pieces.size).max(1);
    let mut sums = remx_sdk::scratch::filled(0.0, count * pieces.count());
    let task = |(task, sums): (usize, &mut [f64])| {
        let (first, mut done) = (task * per_task, 0);
        let range = start(first)..start(first + sums.len());
        let reader = &mut |mut at: usize, mut values: &[f32]| {
            while !values.is_empty() {
                let (end, run) = (start(first + done + 1), values);
                let run = &run[..run.len().min(end - at)];
                sums[done] += rows::wide_sum(level, run);
                (at, values) = (at + run.len(), &values[run.len()..]);
                done += usize::from(at == end);
            }
        };
        // SAFETY: the caller's promise, and nothing is written.
        unsafe { program.run_range(inputs, &[], range, reader) };
    };
    match tasks::threads_for(program.cycles) {
        1 => sums.chunks_mut(per_task).enumerate().for_each(task),
        _ => parallel::each(sums.chunks_mut(per_task).enumerate(), task),
    }
    sums.chunks(pieces.count()).map(|pieces| pieces.iter().sum()).collect()
}
