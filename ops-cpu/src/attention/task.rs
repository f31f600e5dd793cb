//! One thread's buffers, and the steps on a tile.

use std::ops::Range;

use remx_sdk::{DType, Element, RawTensor};
use smallvec::SmallVec;

use super::{Attention, Operand, Step, Tile};
use crate::lines::{Softmax, softmax_gradient_here};
use crate::matrix::microkernel::TILE_ROWS;
use crate::matrix::{Batch, Gemm, Matrix, Panels, pack_into, packed_len};
use crate::rows;
use crate::scratch::{LINE, Scratch};
use crate::store::Store;
use crate::tasks::{Shared, address, cells};

pub struct Task<'a> {
    attention: &'a Attention,
    inputs: &'a [RawTensor<'a>],
    outputs: &'a [Shared<'a>],
    tiles: Scratch,
    /// For each step, its right-hand matrix as panels, if enough queries read that.
    packed: Vec<Option<Packed>>,
}

struct Packed {
    panels: Scratch,
    is_finite: bool,
}

/// One matrix of the batch, and a tile's queries.
#[derive(Clone)]
struct Place {
    matrix: usize,
    queries: Range<usize>,
}

impl<'a> Task<'a> {
    pub fn new(attention: &'a Attention, inputs: &'a [RawTensor], outputs: &'a [Shared]) -> Self {
        let (program, level) = (&attention.program, attention.level);
        let packed = |step: &Step| match step {
            Step::Scores { right, .. } | Step::Mix { right, .. }
                if program.shape[1] > TILE_ROWS =>
            {
                Some(Packed {
                    panels: Scratch::new(packed_len(level, right.shape)),
                    is_finite: false,
                })
            }
            _ => None,
        };
        let tiles = Scratch::new(program.tiles * Self::tile_len(attention));
        Self {
            attention,
            inputs,
            outputs,
            tiles,
            packed: program.steps.iter().map(packed).collect(),
        }
    }

    fn tile_len(attention: &Attention) -> usize {
        (attention.queries.get(0).len() * attention.program.shape[2]).next_multiple_of(LINE)
    }

    /// Runs some `tiles` of one matrix, and fills `sums` with what those add to each key.
    ///
    /// # Safety
    /// As for [`Attention::run`], and no other thread may have these queries.
    pub unsafe fn run(&mut self, matrix: usize, tiles: Range<usize>, sums: &mut [f32]) {
        let (attention, inputs) = (self.attention, self.inputs);
        for (step, packed) in attention.program.steps.iter().zip(&mut self.packed) {
            if let (Step::Scores { right, .. } | Step::Mix { right, .. }, Some(packed)) =
                (step, packed)
            {
                pack_into(attention.level, read(inputs, right, matrix), &mut packed.panels);
                packed.is_finite = matches!(step, Step::Mix { .. })
                    && rows::sum(attention.level, &packed.panels).is_finite();
            }
        }
        sums.fill(0.0);
        let memory = Shared::new(&mut self.tiles);
        let steps = Steps { attention, inputs, outputs: self.outputs, memory };
        for tile in tiles {
            let (place, mut sums) =
                (Place { matrix, queries: attention.queries.get(tile) }, &mut *sums);
            for (index, packed) in self.packed.iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe { steps.run(index, &place, packed.as_ref(), &mut sums) };
            }
        }
    }
}

fn read<'a>(inputs: &[RawTensor<'a>], batch: &Batch, matrix: usize) -> Matrix<'a> {
    let input = inputs[batch.array];
    assert!(input.dtype == DType::F32);
    // SAFETY: an input has the elements of its shape, and nothing writes them during the call.
    let values =
        unsafe { std::slice::from_raw_parts(input.data.cast(), input.shape.iter().product()) };
    batch.matrix(values, matrix)
}

struct Steps<'a> {
    attention: &'a Attention,
    inputs: &'a [RawTensor<'a>],
    outputs: &'a [Shared<'a>],
    memory: Shared<'a>,
}

impl Steps<'_> {
    /// # Safety
    /// Only one reference to a tile may be in use.
    #[allow(clippy::mut_from_ref)]
    unsafe fn tile(&self, tile: Tile, place: &Place) -> &mut [f32] {
        let len = place.queries.len() * self.attention.program.shape[2];
        // SAFETY: the caller's promise.
        unsafe { self.memory.part(tile * Task::tile_len(self.attention), len) }
    }

    /// An input from the tile's first row on.
    fn rows_of(&self, batch: &Batch, place: &Place) -> RawTensor<'_> {
        let input = self.inputs[batch.array];
        assert!(batch.reach() <= input.shape.iter().product());
        let start = batch.start(place.matrix) + place.queries.start * batch.steps[0];
        RawTensor { data: input.data.wrapping_add(start * input.dtype.size()), ..input }
    }

    /// # Safety
    /// As for [`Task::run`]. No step writes a tile that it reads, or names one twice but in a formula.
    unsafe fn run(
        &self,
        step: usize,
        place: &Place,
        packed: Option<&Packed>,
        sums: &mut &mut [f32],
    ) {
        let (Attention { level, program, queries, formulas, .. }, inputs) =
            (self.attention, self.inputs);
        let (level, count, keys) = (*level, place.queries.len(), program.shape[2]);
        let own_rows = |batch: &Batch| {
            read(inputs, batch, place.matrix).block(place.queries.clone(), 0..batch.shape[1])
        };
        let panels = |right: &Batch| {
            packed.map(|packed| Panels { values: &packed.panels, depth: right.shape[0] })
        };
        // SAFETY: the caller's promise.
        let tile = |tile: &Tile| unsafe { self.tile(*tile, place) };
        match &program.steps[step] {
            Step::Scores { left, right, alpha, to } => {
                let (a, b) = (own_rows(left), read(inputs, right, place.matrix));
                let product = Gemm { a, b, alpha: *alpha, beta: 0.0, bias: None };
                // SAFETY: the tile is this task's.
                unsafe { product.run_here(level, panels(right), &Shared::new(tile(to)), keys) };
            }
            Step::Formula { operands, to, .. } => {
                let raw = |number: &Tile| {
                    // SAFETY: no reference is made.
                    let data =
                        unsafe { &self.memory.cells()[number * Task::tile_len(self.attention)..] };
                    RawTensor { data: address(data).cast(), shape: &[], dtype: DType::F32 }
                };
                let shape = [count, keys];
                let operand = |operand: &Operand| match operand {
                    Operand::Tile(number) => RawTensor { shape: &shape, ..raw(number) },
                    Operand::Input(batch) => self.rows_of(batch, place),
                };
                let operands: SmallVec<[_; 6]> = operands.iter().map(operand).collect();
                let to: SmallVec<[_; 2]> =
                    to.iter().map(|number| RawTensor { shape: &shape, ..raw(number) }).collect();
                let both = formulas[step].as_ref().expect("each formula is compiled");
                // SAFETY: it was compiled for these rows of the operands, and the targets are apart.
                unsafe { both[usize::from(place.queries.end == queries.len)].run(&operands, &to) };
            }
            Step::Softmax { scores, factor, lengths, to } => {
                let lengths = lengths.as_ref().map(|batch| {
                    let (mut all, from) = (Scratch::new(count), self.rows_of(batch, place));
                    let distinct = if batch.steps[0] == 0 { 1 } else { count };
                    // SAFETY: the input has a length for each query, or one for all.
                    unsafe { f32::load(from.dtype, from.data, &mut all[..distinct]) };
                    let first = all[0];
                    all[distinct..].fill(first);
                    all
                });
                let softmax = Softmax { length: keys, factor: *factor, is_log: false };
                softmax.run_here(
                    level,
                    tile(scores),
                    lengths.as_deref(),
                    tile(to),
                    &Store::for_output(0),
                );
            }
            Step::SoftmaxGradient { head, probabilities, factor, to } => {
                softmax_gradient_here(
                    level,
                    [tile(head), tile(probabilities)],
                    keys,
                    *factor,
                    tile(to),
                );
            }
            Step::Mix { weights, right, alpha, out } => {
                let (weights, width) = (&*tile(weights), right.shape[1]);
                let may_skip = packed.is_some_and(|packed| packed.is_finite);
                let used = if may_skip { used_columns(weights, keys) } else { keys };
                let a = Matrix::row_major(weights, [count, used], keys);
                let b = read(inputs, right, place.matrix).block(0..used, 0..width);
                let (product, mut result) = (
                    Gemm { a, b, alpha: *alpha, beta: 0.0, bias: None },
                    Scratch::new(count * width),
                );
                let to = (&self.outputs[out.array], place.matrix, place.queries.clone());
                // SAFETY: the buffer and these queries are this task's.
                unsafe {
                    product.run_here(level, panels(right), &Shared::new(&mut result), width);
                    out.write(level, to, Matrix::row_major(&result, [count, width], width));
                }
            }
            Step::MixTransposed { weights, right, alpha, .. } => {
                let (weights, width) = (&*tile(weights), right.shape[1]);
                let mut rows = Scratch::new(count * width);
                own_rows(right).copy_to(level, cells(&mut rows), width);
                let mut used = used_columns(weights, keys);
                if used < keys && !rows::sum(level, &rows).is_finite() {
                    used = keys;
                }
                let a = Matrix::row_major(weights, [count, used], keys).transposed();
                let b = Matrix::row_major(&rows, [count, width], width);
                let own = sums.split_off_mut(..keys * width).expect("each result has its sums");
                let product = Gemm { a, b, alpha: *alpha, beta: 1.0, bias: None };
                // SAFETY: the sums are this task's.
                unsafe { product.run_here(level, None, &Shared::new(own), width) };
            }
            Step::Store { from, output } => {
                let start = (place.matrix * queries.len + place.queries.start) * keys;
                // SAFETY: these queries are this task's.
                unsafe { self.outputs[*output].part(start, count * keys) }
                    .copy_from_slice(tile(from));
            }
        }
    }
}

/// How many columns are left, at least one, without those at the end that are all zeros. Padding and
/// causal masks make those, and they add nothing to a product with finite values.
fn used_columns(weights: &[f32], columns: usize) -> usize {
    weights.chunks_exact(columns).rev().fold(1, |used, row| {
        let is_used = |run: &[f32]| run.iter().fold(0, |bits, x| bits | x.to_bits()) << 1 != 0;
        let unused = row[used..].rchunks(LINE).take_while(|run| !is_used(run));
        columns - unused.map(<[f32]>::len).sum::<usize>()
    })
}
