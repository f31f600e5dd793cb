//! Runs row expressions, with each line read from memory once.

mod code;
mod guards;
mod machine;
mod passes;
mod staging;
mod task;

use remx_sdk::expr::{Lines, Primitive as P};
use remx_sdk::simd::Level;
use remx_sdk::{DType, RawTensor, Spec, scratch};

use self::machine::BLOCK;
use self::passes::Pass;
use self::staging::SHORT_LINE;
use self::task::{Machine, Task};
use super::primitives::{RowFunction, cost};
use crate::tasks::{self, Blocks};

/// The values of one operand in a group of lines, which share their preparation and stay in the cache.
const GROUP: usize = 4096;
/// The values that make a task worth its preparation.
const TASK: usize = 1 << 15;
const MOST_TERMS: usize = 1024;

pub enum CompiledRows {
    F32(Program<f32>),
    F64(Program<f64>),
    I64(Program<i64>),
}

impl CompiledRows {
    /// From the inputs, and then the outputs. None for a few long lines, which the
    /// operator's own body spreads over more threads.
    pub fn new(level: Level, lines: Lines, specs: &[&Spec]) -> Option<Self> {
        let (length, count) = (lines.length, lines.count());
        let suits = match lines.is_last_axis {
            true => length <= 1 << 16 || count >= 16,
            false => length * BLOCK <= 1 << 20 && (count >= BLOCK / 4 || length <= BLOCK),
        };
        (suits && lines.formula.terms().len() <= MOST_TERMS).then(|| match lines.dtype {
            DType::F32 => Self::F32(Program::new(level, lines, specs)),
            DType::I64 => Self::I64(Program::new(level, lines, specs)),
            _ => Self::F64(Program::new(level, lines, specs)),
        })
    }

    /// # Safety
    /// The inputs and outputs must be those that it was made for, and no output may overlap another operand.
    pub unsafe fn run(&self, tensors: &[RawTensor]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::F32(program) => program.run(tensors),
                Self::F64(program) => program.run(tensors),
                Self::I64(program) => program.run(tensors),
            }
        }
    }
}

pub struct Program<T> {
    level: Level,
    lines: Lines,
    inputs: usize,
    sizes: Vec<usize>,
    /// Whether a block has one element of each of its lines.
    is_across: bool,
    /// The most lines of a group.
    group: usize,
    passes: Vec<Pass<T>>,
    /// The same without their [guards], to be tried first.
    bare_passes: Option<Vec<Pass<T>>>,
    /// For each pass, the terms with one value for a line that are computed before it.
    uniform_terms: Vec<Vec<(usize, RowFunction<T>)>>,
    most_slots: usize,
    /// The buffer of each operand that varies along the lines. Those of kept terms come first.
    buffers: Vec<usize>,
    buffer_count: usize,
}

impl<T: Machine> Program<T> {
    fn new(level: Level, lines: Lines, specs: &[&Spec]) -> Self {
        let sizes: Vec<usize> = specs.iter().map(|spec| spec.size()).collect();
        let inputs = sizes.len() - lines.is_summed.len();
        let is_across = !lines.is_last_axis || lines.length < SHORT_LINE;
        let compile =
            |formula, checks| passes::compile::<T>(&lines, formula, [!is_across, checks], inputs);
        let (passes, kept) = compile((lines.formula.terms(), lines.formula.results()), false);
        let can_be_nan = specs[inputs..].iter().all(|output| output.dtype().is_float());
        let bare = guards::bypassed(&lines.formula, &lines.varies).filter(|_| can_be_nan);
        let (bare_passes, bare_kept) =
            bare.as_ref().map(|(terms, results)| compile((terms, results), true)).unzip();
        let mut buffer_count = kept.max(bare_kept.unwrap_or(0));
        let mut uniform_terms = vec![Vec::new(); passes.len()];
        for (index, term) in lines.formula.terms().iter().enumerate() {
            if !lines.varies[index] && !term.is_reduction() && term.primitive != P::CONSTANT {
                uniform_terms[lines.passes_before[index]]
                    .push((index, T::row_function(term.primitive)));
            }
        }
        let buffer = |operand: usize| {
            let own = buffer_count;
            buffer_count += usize::from(lines.step(operand) > 0);
            own
        };
        let buffers = (0..sizes.len()).map(buffer).collect();
        let group = if is_across { BLOCK } else { (GROUP / lines.length).clamp(1, BLOCK) };
        let most_slots = passes
            .iter()
            .chain(bare_passes.iter().flatten())
            .map(|pass| pass.slots.len())
            .max()
            .unwrap_or(0);
        Self {
            level,
            lines,
            inputs,
            sizes,
            is_across,
            group,
            passes,
            bare_passes,
            uniform_terms,
            most_slots,
            buffers,
            buffer_count,
        }
    }

    #[inline(always)]
    fn buffer_size(&self) -> usize {
        let length = self.lines.length;
        self.group * if self.is_across { length } else { length.next_multiple_of(BLOCK) }
    }

    /// # Safety
    /// As for [`CompiledRows::run`].
    unsafe fn run(&self, tensors: &[RawTensor]) {
        let (count, length) = (self.lines.count(), self.lines.length);
        let summed: Vec<usize> = (self.inputs..tensors.len())
            .filter(|it| self.lines.is_summed[it - self.inputs])
            .collect();
        let sums_size: usize = summed.iter().map(|&output| self.sizes[output]).sum();
        // Each task has sums of its own. The tasks do not follow the threads, so neither does the rounding.
        let per_task = (TASK.max(32 * sums_size) / length).max(if summed.is_empty() {
            count / 256
        } else {
            count.isqrt()
        });
        let blocks = Blocks::of(count, per_task.max(1).next_multiple_of(self.group));
        let per_eight: usize = self
            .lines
            .formula
            .terms()
            .iter()
            .map(|it| if it.is_reduction() { 2 } else { cost(it.primitive) })
            .sum();
        let threads = tasks::threads_for((count * length / 16).saturating_mul(per_eight));
        let mut sums = tasks::map(threads, blocks.count(), |index| {
            let mut sums = scratch::filled(T::zero(), sums_size);
            let (mut own, mut next) = (tensors.to_vec(), sums.as_mut_ptr());
            for &output in &summed {
                own[output] = RawTensor { data: next.cast(), dtype: T::DTYPE, ..own[output] };
                next = next.wrapping_add(self.sizes[output]);
            }
            let (mut task, lines) = (Task::new(self, &own), blocks.get(index));
            for first in lines.clone().step_by(self.group) {
                // SAFETY: the caller's promise, and each line belongs to one task.
                unsafe { task.run_group(first..lines.end.min(first + self.group)) };
            }
            sums
        });
        let Some((total, others)) = sums.split_first_mut().filter(|_| sums_size > 0) else {
            return;
        };
        // SAFETY: each task has left as many sums, and the outputs have room for theirs.
        unsafe {
            others.iter().for_each(|other| staging::add(self.level, other, total.as_mut_ptr()));
            let mut rest = &total[..];
            for output in summed {
                let (values, tensor);
                ((values, rest), tensor) = (rest.split_at(self.sizes[output]), tensors[output]);
                T::narrow(self.level, values, tensor.dtype, tensor.data);
            }
        }
    }
}
