//! The sums of a formula along rows, without storing its elements.

use remx_sdk::RawTensor;
use remx_sdk::expr::{Formula, Layout};
use remx_sdk::parallel;

use super::program::Program;
use crate::simd::{Level, vectorized};
use crate::tasks::{self, Blocks};

/// Longer rows are summed in pieces, so that one row can keep many threads busy.
const PIECE: usize = 1 << 15;

/// The sum in `f64` of each of `rows` equal parts of the result, which is not empty.
///
/// # Safety
/// The inputs must have the shapes of the layout.
pub unsafe fn row_sums(
    level: Level,
    formula: &Formula,
    layout: Layout,
    inputs: &[RawTensor],
    rows: usize,
) -> Vec<f64> {
    let pieces = Blocks::up_to(layout.size() / rows, PIECE);
    let program = Program::<f32>::new(level, formula, layout);
    let start =
        |piece: usize| piece / pieces.count() * pieces.len + piece % pieces.count() * pieces.size;
    // The tasks do not depend on the threads, and so neither does the order of the additions.
    let per_task = (PIECE / pieces.size).max(1);
    let mut sums = vec![0.0; rows * pieces.count()];
    let task = |(task, sums): (usize, &mut [f64])| {
        let (first, mut done) = (task * per_task, 0);
        let range = start(first)..start(first + sums.len());
        let reader = &mut |mut at: usize, mut values: &[f32]| {
            while !values.is_empty() {
                let (end, run) = (start(first + done + 1), values);
                let run = &run[..run.len().min(end - at)];
                sums[done] += vectorized!(level, _s => sum(run));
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

#[inline(always)]
fn sum(values: &[f32]) -> f64 {
    let ((blocks, rest), mut lanes) = (values.as_chunks::<32>(), [0.0; 32]);
    for block in blocks {
        (0..32).for_each(|i| lanes[i] += f64::from(block[i]));
    }
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|i| lanes[i] += lanes[i + half]);
    }
    rest.iter().fold(lanes[0], |total, &value| total + f64::from(value))
}
