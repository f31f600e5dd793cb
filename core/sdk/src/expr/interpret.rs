//! The plain kernel of every expression operator.

use remx_abi::{DType, Primitive, Result, ensure};

use super::{Formula, Layout, Scalar};
use crate::{Call, Port, RawTensor, parallel};

const TILE: usize = 256;
const TASK: usize = 32 * TILE;

/// Computes `formula` for the call's outputs and then for its inputs at `mutated`.
pub fn interpret(formula: &Formula, call: &Call, mutated: &[usize]) -> Result<()> {
    ensure!(formula.is_valid(), "the formula does not work on single elements");
    let inputs = (0..call.input_count()).map(|i| call.raw_checked(Port::In(i), false));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let targets =
        (0..call.output_count()).map(Port::Out).chain(mutated.iter().copied().map(Port::In));
    let targets = targets.map(|port| call.raw_checked(port, true)).collect::<Result<Vec<_>>>()?;
    let (results, wanted) = (formula.results().len(), targets.len());
    ensure!(results == wanted, "the expression has {results} results, but needs {wanted}");
    ensure!(formula.input_count() <= inputs.len(), "the expression reads an input that is missing");
    let Some(first) = targets.first() else { return Ok(()) };
    let layout =
        Layout::new(&inputs.iter().map(|input| input.shape).collect::<Vec<_>>(), first.shape)?;
    let is_whole = |target: &RawTensor| target.shape.iter().product::<usize>() == layout.size();
    ensure!(targets.iter().all(is_whole), "the results of an expression must have one shape");
    // Tasks would race for an array that is written at one place and read at another.
    let end = |tensor: &RawTensor| {
        tensor.data.wrapping_add(tensor.shape.iter().product::<usize>() * tensor.dtype.size())
    };
    let fits = |a: &RawTensor, b: &RawTensor| {
        a.data >= end(b)
            || b.data >= end(a)
            || (a.data, end(a), a.dtype) == (b.data, end(b), b.dtype)
    };
    let are_apart = targets.iter().all(|a| inputs.iter().chain(&targets).all(|b| fits(a, b)));
    ensure!(are_apart, "a result of the expression overlaps another operand");
    let job = Job { formula, inputs: &inputs, targets: &targets, layout };
    let run = match formula.compute_type(inputs.iter().chain(&targets).map(|tensor| tensor.dtype)) {
        DType::F32 => Job::run::<f32>,
        DType::I64 => Job::run::<i64>,
        _ => Job::run::<f64>,
    };
    parallel::for_each(job.layout.size().div_ceil(TASK), |task| run(&job, task));
    Ok(())
}

struct Job<'a> {
    formula: &'a Formula,
    inputs: &'a [RawTensor<'a>],
    targets: &'a [RawTensor<'a>],
    layout: Layout,
}

impl Job<'_> {
    fn run<T: Scalar>(&self, task: usize) {
        let end = self.layout.size().min((task + 1) * TASK);
        let width = TILE.min(end - task * TASK);
        let mut rows = vec![T::zero(); self.formula.terms().len() * width];
        for start in (task * TASK..end).step_by(TILE) {
            let length = TILE.min(end - start);
            for (index, term) in self.formula.terms().iter().enumerate() {
                let (earlier, rest) = rows.split_at_mut(index * width);
                let row = &mut rest[..length];
                match term.primitive {
                    Primitive::INPUT => self.load(term.operands[0] as usize, start, row),
                    Primitive::CONSTANT => row.fill(T::of(term.constant)),
                    primitive => {
                        let [a, b, c] =
                            term.operands.map(|i| &earlier[i as usize * width..][..length]);
                        (0..length).for_each(|i| row[i] = T::apply(primitive, a[i], b[i], c[i]));
                    }
                }
            }
            for (target, &result) in self.targets.iter().zip(self.formula.results()) {
                let row = &rows[result as usize * width..][..length];
                // SAFETY: the target is writable and as large as the layout. No other task reads
                // or writes this tile of it.
                unsafe {
                    T::store(row, target.dtype, target.data.add(start * target.dtype.size()))
                };
            }
        }
    }

    fn load<T: Scalar>(&self, input: usize, mut start: usize, mut row: &mut [T]) {
        let tensor = self.inputs[input];
        let inner = self.layout.dims[self.layout.dims.len() - 1];
        let repeats = self.layout.strides[input].last() == Some(&0);
        while !row.is_empty() {
            let (run, rest) = row.split_at_mut(row.len().min(inner - start % inner));
            let read = if repeats { 1 } else { run.len() };
            let offset = self.layout.offset(input, start) * tensor.dtype.size();
            // SAFETY: the layout was checked against the input's shape, and a run stays in one row.
            unsafe { T::load(tensor.dtype, tensor.data.add(offset), &mut run[..read]) };
            let first = run[0];
            run[read..].fill(first);
            (start, row) = (start + run.len(), rest);
        }
    }
}
