//! Runs a routine on each matrix of a batch, in `f64`.

use std::cell::Cell;
use std::sync::Mutex;

use remx_sdk::Port;
use remx_sdk::prelude::*;

/// What a call of a routine costs even on the smallest matrix, in simple operations.
const OVERHEAD: usize = 500;

const MOST_TASKS: usize = 1024;

/// The most elements that a thread keeps for its next conversion.
const KEPT: usize = 1 << 21;

thread_local! {
    /// Fresh pages can cost more than the routine that fills them.
    static WIDENED: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

/// The part of each operand that belongs to one matrix.
pub struct Item<'a, 'b> {
    /// The number of rows of the first input.
    pub rows: usize,
    pub inputs: &'a [&'b [f64]],
    pub outputs: &'a mut [&'b mut [f64]],
}

/// It must fill its outputs.
type Routine<'a> = &'a (dyn Fn(Item) -> Result<()> + Sync);

/// The first input's leading axes are the batch. A call whose outputs are all empty does nothing.
pub fn each_matrix(call: &Call, routine: Routine) -> Result<()> {
    let outputs = (0..call.output_count()).map(Out);
    if outputs.clone().all(|port| call.size(port) == 0) {
        return Ok(());
    }
    let [ref batch @ .., rows, _] = *call.shape(In(0)) else { bail!("A is not a matrix") };
    let count: usize = batch.iter().product();
    let ports: Vec<Port> = (0..call.input_count()).map(In).chain(outputs).collect();
    let widths: Vec<usize> = ports.iter().map(|&port| call.size(port) / count).collect();
    let (input_widths, output_widths) = widths.split_at(call.input_count());
    let batch = Batch { routine, rows, count, input_widths, output_widths };
    if ports.iter().all(|&port| call.dtype(port) == DType::F32) {
        batch.share_out(call, Batch::run_widened)
    } else {
        batch.share_out(call, Batch::run)
    }
}

struct Batch<'a> {
    routine: Routine<'a>,
    rows: usize,
    count: usize,
    /// How many elements each operand has for one matrix.
    input_widths: &'a [usize],
    output_widths: &'a [usize],
}

/// Consecutive matrices of each operand.
struct Block<'a, T> {
    first: usize,
    count: usize,
    inputs: Vec<&'a [T]>,
    outputs: Vec<&'a mut [T]>,
}

impl Batch<'_> {
    fn share_out<T: Float>(
        &self,
        call: &Call,
        run: fn(&Self, &mut Block<T>) -> Result<()>,
    ) -> Result<()> {
        let mut rest = Block {
            first: 0,
            count: self.count,
            inputs: (0..call.input_count()).map(|i| call.input_slice(i)).collect(),
            outputs: (0..call.output_count()).map(|i| call.output_slice(i)).collect(),
        };
        let cost = OVERHEAD + self.rows * self.input_widths.iter().sum::<usize>();
        let per_task = parallel::GRAIN.div_ceil(cost);
        let per_task = per_task.max(self.count.div_ceil(MOST_TASKS));
        let tasks: Vec<_> = (0..self.count.div_ceil(per_task))
            .map(|_| Mutex::new(self.split_off(&mut rest, per_task)))
            .collect();
        parallel::try_for_each(tasks.len(), |task| {
            run(self, &mut tasks[task].lock().expect("each task runs once"))
        })
    }

    fn split_off<'a, T>(&self, rest: &mut Block<'a, T>, most: usize) -> Block<'a, T> {
        let (first, count) = (rest.first, most.min(rest.count));
        (rest.first, rest.count) = (first + count, rest.count - count);
        let inputs = rest.inputs.iter_mut().zip(self.input_widths);
        let outputs = rest.outputs.iter_mut().zip(self.output_widths);
        Block {
            first,
            count,
            inputs: inputs.flat_map(|(all, width)| all.split_off(..width * count)).collect(),
            outputs: outputs.flat_map(|(all, width)| all.split_off_mut(..width * count)).collect(),
        }
    }

    fn run(&self, block: &mut Block<f64>) -> Result<()> {
        while block.count > 0 {
            let Block { first, inputs, mut outputs, .. } = self.split_off(block, 1);
            let item = Item { rows: self.rows, inputs: &inputs, outputs: &mut outputs };
            (self.routine)(item).map_err(|error| match self.count {
                1 => error,
                _ => error.within(format!("matrix {first}")),
            })?;
        }
        Ok(())
    }

    /// Converts a block at a time, which stays in the cache.
    fn run_widened(&self, block: &mut Block<f32>) -> Result<()> {
        let mut buffer = WIDENED.take();
        let width: usize = self.input_widths.iter().chain(self.output_widths).sum();
        if buffer.capacity() < width * block.count {
            buffer = scratch::reserve(width * block.count);
        }
        buffer.resize(width * block.count, 0.0);
        let mut free = &mut buffer[..];
        let mut carve = |length: usize| free.split_off_mut(..length).unwrap_or_default();
        let widen = |input: &&[f32]| {
            let wide = carve(input.len());
            wide.iter_mut().zip(*input).for_each(|(wide, &x)| *wide = x.into());
            &*wide
        };
        let inputs = block.inputs.iter().map(widen).collect();
        let mut results: Vec<_> = block.outputs.iter().map(|out| carve(out.len())).collect();
        let outputs = results.iter_mut().map(|result| &mut **result).collect();
        self.run(&mut Block { first: block.first, count: block.count, inputs, outputs })?;
        for (output, result) in block.outputs.iter_mut().zip(results) {
            output.iter_mut().zip(result).for_each(|(out, x)| *out = *x as f32);
        }
        if buffer.capacity() <= KEPT {
            WIDENED.set(buffer);
        }
        Ok(())
    }
}
