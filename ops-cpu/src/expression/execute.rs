//! The loop that takes a program over its operands.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use remx_sdk::RawTensor;
use remx_sdk::simd::{Level, MAX_LANES};
use smallvec::{SmallVec, smallvec};

use super::primitives::{COPY, Computed, Operand, Row};
use super::program::{Action, Extent, Program};
use crate::scratch::Scratch;
use crate::store::Store;
use crate::tasks::{self, Blocks};

/// The size of a register: enough to pay for a call, and little enough for the first-level cache.
const TILE_BYTES: usize = 4096;
/// Broadcast rows of this length are read where they are. Shorter ones are gathered into tiles.
const LONG_ROW: usize = 96;

impl<T: Computed> Program<T> {
    const TILE: usize = TILE_BYTES / size_of::<T>();

    /// # Safety
    /// See [`Compiled::run`](super::Compiled::run).
    pub unsafe fn run(&self, inputs: &[RawTensor], targets: &[RawTensor]) {
        let (size, threads) = (self.layout.size(), tasks::threads_for(self.cycles));
        // SAFETY: the caller's promise, and the ranges do not overlap.
        let run = |range| unsafe { self.run_range(inputs, targets, range, &mut |_, _| ()) };
        if threads == 1 {
            return run(0..size);
        }
        let blocks = Blocks::about(size, 4 * threads, Self::TILE);
        tasks::run(threads, blocks.count(), |task| run(blocks.get(task)));
    }

    /// Shows `reader` the first result of each tile, and where that starts. There may be no targets.
    ///
    /// # Safety
    /// As for `run`, and no other thread may touch `range` of the targets.
    pub(super) unsafe fn run_range(
        &self,
        inputs: &[RawTensor],
        targets: &[RawTensor],
        range: Range<usize>,
        reader: &mut dyn FnMut(usize, &[T]),
    ) {
        let mut memory = Scratch::new(self.registers * TILE_BYTES / size_of::<f32>());
        let registers = memory.as_mut_ptr().cast::<T>();
        let unset = Operand { values: std::ptr::null(), is_uniform: false };
        let mut values: SmallVec<[Operand<T>; 12]> = smallvec![unset; self.steps.len()];
        let values = &mut values[..];
        // A target that is also an input can be written only once nothing more will be read.
        let is_direct = |(target, &step): (&RawTensor, &usize)| {
            T::is_native(target.dtype)
                && (step + 1 == self.steps.len()
                    || inputs.iter().all(|input| input.data != target.data))
        };
        let direct: SmallVec<[bool; 8]> =
            targets.iter().zip(&self.results).map(is_direct).collect();
        let store = Store::for_output(self.layout.size());
        // What is updated in place is in the cache already.
        let is_apart = |target: &RawTensor| inputs.iter().all(|input| input.data != target.data);
        let may_stream = store.streams() && targets.iter().all(is_apart);
        let inner = self.inner();
        let by_rows = self.layout.dims.len() > 1 && inner >= LONG_ROW;

        let mut start = range.start;
        while start < range.end {
            let row_end = if by_rows { (start + 1).next_multiple_of(inner) } else { range.end };
            let tile = start..(start + Self::TILE).min(row_end).min(range.end);
            let (mut tested, mut is_taken) = (None, true);
            for (index, step) in self.steps.iter().enumerate() {
                if let Some(branch) = step.branch {
                    let condition = values[branch.condition];
                    if tested.replace(branch) != Some(branch) {
                        // SAFETY: the condition has its register until the last selection by it.
                        is_taken = unsafe { branch.is_taken(self.level, condition, tile.len()) };
                    }
                    if !is_taken {
                        // Any values will do that last until the selection.
                        values[index] = condition;
                        continue;
                    }
                }
                // SAFETY: the tile is inside every operand and no longer than a register, and each
                // step reads only earlier steps, whose registers are still theirs.
                values[index] = unsafe {
                    let register = registers.add(step.register * Self::TILE);
                    match step.action {
                        Action::Load { input, extent } => {
                            self.load(&inputs[input], input, extent, &tile, register)
                        }
                        Action::Joined => continue,
                        Action::Constant(ref lanes) => {
                            Operand { values: lanes.as_ptr(), is_uniform: true }
                        }
                        // A lone result that is not written in place can be read where it is.
                        Action::Compute { primitive: COPY, operands: [a, ..], .. }
                            if matches!(direct[..], [] | [false])
                                && self.results.len() == 1
                                && !values[a].is_uniform =>
                        {
                            values[a]
                        }
                        Action::Compute { primitive, function, operands: [a, b, c], target } => {
                            let operands = [values[a], values[b], values[c]];
                            let is_uniform = target.is_none()
                                && operands.iter().all(|operand| operand.is_uniform);
                            let out = match target {
                                Some(target) if direct.get(target) == Some(&true) => {
                                    targets[target].data.cast::<T>().add(start)
                                }
                                _ => register,
                            };
                            let len = if is_uniform { MAX_LANES } else { tile.len() };
                            let ahead = step.fetches.map_or(out.cast_const(), |input| {
                                let RawTensor { data, dtype, .. } = inputs[input];
                                let size = if T::is_native(dtype) { size_of::<T>() } else { 1 };
                                data.wrapping_add((start + 2 * Self::TILE) * size)
                                    .cast_const()
                                    .cast()
                            });
                            let streams = may_stream
                                && index + 1 == self.steps.len()
                                && out != register
                                && out.addr().is_multiple_of(MAX_LANES * size_of::<f32>());
                            let level = self.level;
                            function(&Row { level, primitive, operands, out, len, ahead, streams });
                            Operand { values: out, is_uniform }
                        }
                    }
                };
            }
            for ((target, &step), _) in
                targets.iter().zip(&self.results).zip(&direct).filter(|(_, direct)| !**direct)
            {
                // SAFETY: the step left the tile in its register, and the target has room for it.
                unsafe {
                    let result = from_raw_parts(values[step].values, tile.len());
                    T::narrow(
                        self.level,
                        result,
                        target.dtype,
                        target.data.add(start * target.dtype.size()),
                    );
                }
            }
            // SAFETY: the step has left the tile there.
            reader(start, unsafe { from_raw_parts(values[self.results[0]].values, tile.len()) });
            start = tile.end;
        }
    }

    fn inner(&self) -> usize {
        self.layout.dims[self.layout.dims.len() - 1]
    }

    /// # Safety
    /// `tensor` must be the layout's `input`, and `register` have room for a tile.
    #[inline(always)]
    unsafe fn load(
        &self,
        tensor: &RawTensor,
        input: usize,
        extent: Extent,
        tile: &Range<usize>,
        register: *mut T,
    ) -> Operand<T> {
        // SAFETY: the layout's offsets are inside the input, and a run stays in one of its rows.
        unsafe {
            let (offset, is_uniform) = match extent {
                Extent::Whole => (tile.start, false),
                Extent::Single => (0, true),
                Extent::Broadcast if tile.start % self.inner() + tile.len() <= self.inner() => (
                    self.layout.offset(input, tile.start),
                    self.layout.strides[input].last() == Some(&0),
                ),
                Extent::Broadcast => {
                    self.gather(
                        tensor,
                        input,
                        tile.start,
                        from_raw_parts_mut(register, tile.len()),
                    );
                    return Operand { values: register, is_uniform: false };
                }
            };
            if !is_uniform && T::is_native(tensor.dtype) {
                return Operand { values: tensor.data.cast::<T>().add(offset), is_uniform };
            }
            let len = if is_uniform { MAX_LANES } else { tile.len() };
            read_run(self.level, tensor, offset, is_uniform, from_raw_parts_mut(register, len));
            Operand { values: register, is_uniform }
        }
    }

    /// Fills `out` with a broadcast input, from element `start` of the result on.
    ///
    /// # Safety
    /// `tensor` must be the layout's `input`, and the elements must be inside the result.
    unsafe fn gather(&self, tensor: &RawTensor, input: usize, mut start: usize, mut out: &mut [T]) {
        let ([.., rows, inner], [.., row_step, step]) =
            (&self.layout.dims[..], &self.layout.strides[input][..])
        else {
            unreachable!("an input that is partly repeated has two axes")
        };
        while !out.is_empty() {
            // The elements up to the end of the two innermost axes.
            let (column, row) = (start % inner, start / inner % rows);
            let (block, rest) = out.split_at_mut(out.len().min((rows - row) * inner - column));
            let first = self.layout.offset(input, start - column);
            let repeats_part = (*row_step == 0) != (*step == 0);
            let head = if repeats_part { block.len().min(inner - column) } else { block.len() };
            let (head, body) = block.split_at_mut(head);
            // SAFETY: the two axes are dense in the input, so each run is inside it.
            unsafe {
                read_run(self.level, tensor, first + column * step, *step == 0, head);
                if *step == 0 {
                    self.stretch(tensor, first + 1, body);
                } else if !body.is_empty() {
                    let distinct = body.len().min(*inner);
                    read_run(self.level, tensor, first, false, &mut body[..distinct]);
                    repeat_start(body, distinct);
                }
            }
            (start, out) = (start + block.len(), rest);
        }
    }

    /// Fills each row of `out`, of which the last may be short, with one element of `tensor`.
    ///
    /// # Safety
    /// From `offset` on, `tensor` must have an element for each row.
    unsafe fn stretch(&self, tensor: &RawTensor, offset: usize, out: &mut [T]) {
        const ROWS: usize = 32;
        #[inline(always)]
        fn fill_rows<T: Copy>(values: &[T], length: usize, out: &mut [T]) {
            let mut rows = out.chunks_exact_mut(length);
            rows.by_ref().zip(values).for_each(|(row, &value)| row.fill(value));
            rows.into_remainder().fill(values[values.len() - 1]);
        }
        let (inner, mut values) = (self.inner(), [T::zero(); ROWS]);
        for (first, out) in (offset..).step_by(ROWS).zip(out.chunks_mut(ROWS * inner)) {
            let values = &mut values[..out.len().div_ceil(inner)];
            // SAFETY: the caller's promise.
            unsafe { read_run(self.level, tensor, first, false, values) };
            match inner {
                2 => fill_rows(values, 2, out),
                3 => fill_rows(values, 3, out),
                4 => fill_rows(values, 4, out),
                _ => fill_rows(values, inner, out),
            }
        }
    }
}

/// # Safety
/// From `offset` on, `tensor` must have one element if it `repeats`, and else enough to fill `out`.
#[inline(always)]
pub(super) unsafe fn read_run<T: Computed>(
    level: Level,
    tensor: &RawTensor,
    offset: usize,
    repeats: bool,
    out: &mut [T],
) {
    // SAFETY: the caller's promise.
    unsafe {
        match (T::is_native(tensor.dtype), repeats) {
            (true, true) => out.fill(*tensor.data.cast::<T>().add(offset)),
            (true, false) => {
                out.copy_from_slice(from_raw_parts(tensor.data.cast::<T>().add(offset), out.len()))
            }
            (false, _) => {
                let read = if repeats { 1 } else { out.len() };
                T::widen(
                    level,
                    tensor.dtype,
                    tensor.data.add(offset * tensor.dtype.size()),
                    &mut out[..read],
                );
                let first = out[0];
                out[read..].fill(first);
            }
        }
    }
}

/// Fills `values` with copies of its first `filled`, which are at least one.
fn repeat_start<T: Copy>(values: &mut [T], mut filled: usize) {
    while filled < values.len() {
        let count = filled.min(values.len() - filled);
        values.copy_within(..count, filled);
        filled += count;
    }
}
