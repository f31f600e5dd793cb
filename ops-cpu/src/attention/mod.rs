//! Attention and its gradients, a few queries at a time.
//!
//! The scores are a batch of matrices with a row for each query and a column for each key. A
//! [`Program`] makes a tile of whole rows, works on it in the cache and multiplies it away, so the
//! scores are never stored. Masks, biases and dropout are formulas, so any of them fits.

mod task;

use remx_sdk::expr::{Formula, Layout};
use remx_sdk::params::ParamValue;
use remx_sdk::simd::Level;
use remx_sdk::{DType, RawTensor, Result, ensure, error};
use serde::{Deserialize, Serialize};

use self::task::Task;
use crate::expression::Compiled;
use crate::matrix::microkernel::TILE_ROWS;
use crate::matrix::{Batch, Matrix};
use crate::rows::add_into_first;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, Shared};

/// The queries of a tile. Fewer would store a gradient's sums too often, and more leave the cache.
const QUERIES: usize = 8 * TILE_ROWS;
/// Enough tasks for many cores. Their number does not follow the threads, so neither does the rounding.
const TASKS: usize = 48;
/// A task has at least so many tiles, which share the packing of the keys and the values.
const TILES_PER_TASK: usize = 4;

/// A buffer for some rows of scores, by its number.
pub type Tile = usize;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Operand {
    Tile(Tile),
    /// Broadcast to the scores: each of its steps is 0, or that of a dense matrix.
    Input(Batch),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Step {
    /// `left` has a row for each query, and `right` a column for each key.
    Scores {
        left: Batch,
        right: Batch,
        alpha: f32,
        to: Tile,
    },
    Formula {
        formula: String,
        operands: Vec<Operand>,
        to: Vec<Tile>,
    },
    /// `lengths` has one column.
    Softmax {
        scores: Tile,
        factor: f32,
        lengths: Option<Batch>,
        to: Tile,
    },
    SoftmaxGradient {
        head: Tile,
        probabilities: Tile,
        factor: f32,
        to: Tile,
    },
    /// `out = alpha * weights * right`, with a row for each query.
    Mix {
        weights: Tile,
        right: Batch,
        alpha: f32,
        out: Batch,
    },
    /// The same with the transposed weights, so with a row for each key.
    MixTransposed {
        weights: Tile,
        right: Batch,
        alpha: f32,
        out: Batch,
    },
    /// For scores that something else reads.
    Store {
        from: Tile,
        output: usize,
    },
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    /// The matrices, the queries and the keys.
    pub shape: [usize; 3],
    pub tiles: usize,
    pub steps: Vec<Step>,
}

/// A program for inputs of certain types.
pub struct Attention {
    level: Level,
    program: Program,
    types: Vec<DType>,
    queries: Blocks,
    /// For each step that has a formula: for a whole tile, and for the last.
    formulas: Vec<Option<[Compiled; 2]>>,
}

impl Attention {
    pub fn new(level: Level, program: Program, types: Vec<DType>) -> Result<Self> {
        let [_, queries, keys] = program.shape;
        let queries = Blocks::about(queries, queries.div_ceil(QUERIES), TILE_ROWS);
        let compile = |step: &Step| {
            let Step::Formula { formula, operands, to } = step else { return Ok(None) };
            let formula = Formula::parse(formula).ok_or_else(|| error!("no formula: {formula}"))?;
            ensure!(formula.results().len() == to.len(), "a formula has too many results");
            let dtype = |operand: &Operand| match operand {
                Operand::Tile(_) => DType::F32,
                Operand::Input(input) => types[input.array],
            };
            let types: Vec<DType> = operands.iter().map(dtype).collect();
            let for_tile = |index: usize| -> Result<Compiled> {
                let tile = [queries.get(index).len(), keys];
                let shape = |operand: &Operand| match operand {
                    Operand::Tile(_) => tile,
                    Operand::Input(it) => {
                        [0, 1].map(|i| if it.steps[i] == 0 { 1 } else { tile[i] })
                    }
                };
                let shapes: Vec<[usize; 2]> = operands.iter().map(shape).collect();
                let shapes: Vec<&[usize]> = shapes.iter().map(|shape| &shape[..]).collect();
                let (layout, targets) = (Layout::new(&shapes, &tile)?, vec![DType::F32; to.len()]);
                Ok(Compiled::new(level, &formula, layout, &types, &targets))
            };
            Ok(Some([for_tile(0)?, for_tile(queries.count() - 1)?]))
        };
        let formulas = program.steps.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { level, program, types, queries, formulas })
    }

    /// The results that all queries add to.
    fn sums(&self) -> impl Iterator<Item = &Batch> {
        self.program.steps.iter().filter_map(|step| match step {
            Step::MixTransposed { out, .. } => Some(out),
            _ => None,
        })
    }

    /// Roughly.
    fn cycles(&self) -> usize {
        let per_score = |step: &Step| match step {
            Step::Scores { left: narrow, .. }
            | Step::Mix { out: narrow, .. }
            | Step::MixTransposed { out: narrow, .. } => narrow.shape[1],
            _ => 16,
        };
        let [count, queries, keys] = self.program.shape;
        count * (queries + 4) * keys * self.program.steps.iter().map(per_score).sum::<usize>() / 16
    }

    /// # Safety
    /// The inputs must be readable. No element of an output may belong to two steps, or to one twice.
    pub unsafe fn run(&self, inputs: &[RawTensor], outputs: &[Shared]) {
        assert!(inputs.iter().map(|input| input.dtype).eq(self.types.iter().copied()));
        let (count, tiles) = (self.program.shape[0], self.queries.count());
        let shares = Blocks::about(tiles, TASKS.div_ceil(count), TILES_PER_TASK);
        let threads = tasks::threads_for(self.cycles());
        let sums_len: usize = self.sums().map(|out| out.shape[0] * out.shape[1]).sum();
        if shares.count() == 1 {
            let blocks = Blocks::about(count, 16 * threads, 1);
            return tasks::run(threads, blocks.count(), |block| {
                let (mut task, mut sums) =
                    (Task::new(self, inputs, outputs), Scratch::new(sums_len));
                for matrix in blocks.get(block) {
                    // SAFETY: each matrix belongs to one task.
                    unsafe {
                        task.run(matrix, 0..tiles, &mut sums);
                        self.write_sums(matrix, &sums, outputs);
                    }
                }
            });
        }
        let mut sums = Scratch::new(count * shares.count() * sums_len);
        let (sums, of_matrix) = (Shared::new(&mut sums), shares.count() * sums_len);
        tasks::run(threads, count * shares.count(), |index| {
            let [matrix, share] = tasks::unravel(index, [count, shares.count()]);
            // SAFETY: a task has its own queries and its own sums.
            unsafe {
                let sums = sums.part(index * sums_len, sums_len);
                Task::new(self, inputs, outputs).run(matrix, shares.get(share), sums);
            }
        });
        tasks::run(threads, if sums_len > 0 { count } else { 0 }, |matrix| {
            // SAFETY: each matrix belongs to one task.
            unsafe {
                let parts = sums.part(matrix * of_matrix, of_matrix);
                self.write_sums(matrix, add_into_first(self.level, parts, sums_len), outputs);
            }
        });
    }

    /// # Safety
    /// Nothing else may touch this matrix of those results.
    unsafe fn write_sums(&self, matrix: usize, mut sums: &[f32], outputs: &[Shared]) {
        for out in self.sums() {
            let [keys, width] = out.shape;
            let own = sums.split_off(..keys * width).expect("each result has its sums");
            let place = (&outputs[out.array], matrix, 0..keys);
            // SAFETY: the caller's promise.
            unsafe { out.write(self.level, place, Matrix::row_major(own, out.shape, width)) };
        }
    }
}
