//! One thread's way through some groups of lines. A group stays in the cache from its first pass to its last.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use remx_sdk::RawTensor;
use remx_sdk::expr::Primitive as P;
use remx_sdk::simd::{Level, MAX_LANES, vectorized};

use super::Program;
use super::machine::{self, BLOCK, Lanes, Place, Plain, Vectors};
use super::passes::{Pass, Slot};
use super::staging::Group;
use crate::expression::execute::read_run;
use crate::expression::primitives::{Computed, Operand, Row, cost};
use crate::scratch::Scratch;

/// So many blocks are added up before their sum joins the rest, which keeps long sums accurate.
const RUN: usize = 64;

/// A compute type, with the vectors that suit it.
pub trait Machine: Computed {
    /// # Safety
    /// As for [`Task::run_pass`].
    unsafe fn run_pass(_: Level, task: &mut Task<Self>, pass: &Pass<Self>) {
        // SAFETY: the caller's promise.
        unsafe { task.run_pass(Plain::default(), pass) }
    }
}

impl Machine for f64 {}
impl Machine for i64 {}
impl Machine for f32 {
    unsafe fn run_pass(level: Level, task: &mut Task<Self>, pass: &Pass<Self>) {
        // SAFETY: the caller's promise.
        vectorized!(level, s => unsafe { task.run_pass(Vectors(s), pass) })
    }
}

/// The current group's lines in one operand.
#[derive(Clone)]
struct Located {
    starts: [usize; BLOCK],
    /// How many of those are in its buffer, which saves copying an input that all groups share.
    buffered: usize,
    /// Whether the machine uses the tensor's own memory.
    is_direct: bool,
}

pub struct Task<'a, T> {
    program: &'a Program<T>,
    /// The inputs and the outputs. One that several lines add to is this task's own, and of type `T`.
    tensors: &'a [RawTensor<'a>],
    located: Vec<Located>,
    places: Vec<Place>,
    /// The lines of the current group.
    count: usize,
    /// A block for each term, with its value for each line; two for each slot; one for the check; and
    /// then the buffers.
    memory: *mut T,
    _scratch: Scratch,
}

impl<'a, T: Machine> Task<'a, T> {
    pub fn new(program: &'a Program<T>, tensors: &'a [RawTensor<'a>]) -> Self {
        let terms = program.lines.formula.terms();
        let values = (terms.len() + 2 * program.most_slots + 1) * BLOCK
            + program.buffer_count * program.buffer_size();
        let mut scratch = Scratch::new(values * size_of::<T>() / size_of::<f32>());
        let memory = scratch.as_mut_ptr().cast::<T>();
        for (index, term) in terms.iter().enumerate().filter(|(it, _)| !program.lines.varies[*it]) {
            let value = if term.primitive == P::CONSTANT { T::of(term.constant) } else { T::one() };
            // SAFETY: each term has a block.
            unsafe { from_raw_parts_mut(memory.add(index * BLOCK), BLOCK) }.fill(value);
        }
        let located =
            vec![Located { starts: [0; BLOCK], buffered: 0, is_direct: false }; tensors.len()];
        let places = vec![Place { start: std::ptr::null_mut(), step: 0 }; program.most_slots];
        Self { program, tensors, located, places, count: 0, memory, _scratch: scratch }
    }

    #[inline(always)]
    fn values(&self, term: usize) -> *mut T {
        self.memory.wrapping_add(term * BLOCK)
    }

    #[inline(always)]
    fn own_blocks(&self, slot: usize) -> *mut T {
        self.values(self.program.lines.varies.len() + 2 * slot)
    }

    #[inline(always)]
    fn buffer(&self, index: usize) -> *mut T {
        self.check().wrapping_add(BLOCK + index * self.program.buffer_size())
    }

    #[inline(always)]
    fn check(&self) -> *mut T {
        self.own_blocks(self.program.most_slots)
    }

    fn group(&self, operand: usize) -> Group<'_> {
        let Program { level, ref lines, is_across, .. } = *self.program;
        let (tensor, starts) = (self.tensors[operand], &self.located[operand].starts[..self.count]);
        Group { level, tensor, starts, length: lines.length, step: lines.step(operand), is_across }
    }

    /// # Safety
    /// The tensors must be the program's operands, and no other thread may write these lines of them.
    pub unsafe fn run_group(&mut self, group: Range<usize>) {
        let Program { ref lines, ref passes, ref bare_passes, inputs, .. } = *self.program;
        self.count = group.len();
        // SAFETY: the caller's promise, and each buffer has room for a group.
        unsafe {
            (0..self.tensors.len()).for_each(|operand| self.locate(operand, group.start));
            if !bare_passes.as_ref().is_some_and(|bare| self.runs_without_nan(bare)) {
                self.run_passes(passes);
            }
            for (operand, &result) in (inputs..).zip(lines.formula.results()) {
                let (group, adds) = (self.group(operand), lines.is_summed[operand - inputs]);
                if group.step == 0 {
                    let values = from_raw_parts(self.values(result as usize), BLOCK);
                    Group { length: 1, is_across: true, ..group }.write(values, adds);
                } else if !self.located[operand].is_direct {
                    let buffer = self.buffer(self.program.buffers[operand]);
                    group.write(from_raw_parts(buffer, self.program.buffer_size()), adds);
                }
            }
        }
    }

    unsafe fn run_passes(&mut self, passes: &[Pass<T>]) {
        for (index, pass) in passes.iter().enumerate() {
            // SAFETY: the group has been located, and the passes run in order.
            unsafe {
                self.compute_uniform_terms(index);
                if !pass.instructions.is_empty() {
                    T::run_pass(self.program.level, self, pass);
                }
            }
        }
    }

    unsafe fn runs_without_nan(&mut self, passes: &[Pass<T>]) -> bool {
        let has_nan =
            |values: &[T]| values.iter().fold(false, |any, x| any | x.partial_cmp(x).is_none());
        let lines = &self.program.lines;
        let mut uniform =
            lines.formula.results().iter().map(|&it| it as usize).filter(|&it| !lines.varies[it]);
        // SAFETY: the check and each term have a block.
        unsafe {
            from_raw_parts_mut(self.check(), MAX_LANES).fill(T::zero());
            self.run_passes(passes);
            !has_nan(from_raw_parts(self.check(), MAX_LANES))
                && !uniform.any(|term| has_nan(from_raw_parts(self.values(term), self.count)))
        }
    }

    /// Finds the group in an operand, and copies an input that the machine cannot read where it is.
    unsafe fn locate(&mut self, operand: usize, first: usize) {
        let Program { ref lines, inputs, is_across, .. } = *self.program;
        let (tensor, count, own) = (self.tensors[operand], self.count, &mut self.located[operand]);
        let mut starts = [0; BLOCK];
        let starts = &mut starts[..count];
        lines.locate(operand, first, starts);
        if count > own.buffered || *starts != own.starts[..count] {
            own.starts[..count].copy_from_slice(starts);
            own.buffered = 0;
        }
        let (is_input, padded) = (operand < inputs, lines.length.next_multiple_of(BLOCK));
        let fits = match is_across {
            true => count == BLOCK && starts.iter().copied().eq(starts[0]..starts[0] + BLOCK),
            // What lies past the end of an input's line is read, but comes to nothing.
            false if is_input => {
                starts.iter().all(|start| start + padded <= self.program.sizes[operand])
            }
            false => padded == lines.length,
        };
        own.is_direct =
            fits && T::is_native(tensor.dtype) && (is_input || !lines.is_summed[operand - inputs]);
        if is_input && !own.is_direct && lines.step(operand) > 0 && own.buffered == 0 {
            own.buffered = count;
            let buffer = self.buffer(self.program.buffers[operand]);
            // SAFETY: the lines are the input's, and the buffer is its own.
            unsafe {
                self.group(operand).read(from_raw_parts_mut(buffer, self.program.buffer_size()))
            };
        }
    }

    /// Those with one value for each line, which this pass is the first to need.
    unsafe fn compute_uniform_terms(&self, pass: usize) {
        let (Program { level, lines, .. }, len) = (self.program, self.count);
        for &(index, function) in &self.program.uniform_terms[pass] {
            let (term, out) = (lines.formula.terms()[index], self.values(index));
            // SAFETY: each term has a block, with a value for each line, and the lines are the input's.
            unsafe {
                if term.primitive == P::INPUT {
                    let group = self.group(term.operands[0] as usize);
                    for (line, &start) in group.starts.iter().enumerate() {
                        read_run(
                            *level,
                            &group.tensor,
                            start,
                            true,
                            from_raw_parts_mut(out.add(line), 1),
                        );
                    }
                    continue;
                }
                let used = |i: usize| term.operands[if i < term.primitive.arity() { i } else { 0 }];
                let operands = [0, 1, 2]
                    .map(|i| Operand { values: self.values(used(i) as usize), is_uniform: false });
                let (level, primitive) = (*level, term.primitive);
                // Whole vectors pass from one step to the next without a stall.
                let is_vectorised = cost(primitive) <= cost(P::SIN);
                let len = if is_vectorised { len.next_multiple_of(MAX_LANES) } else { len };
                function(&Row { level, primitive, operands, out, len, ahead: out, streams: false });
            }
        }
    }

    /// An operand's own memory, `skipped` elements after the start of a line.
    #[inline(always)]
    fn in_tensor(&self, operand: usize, line: usize, skipped: usize, step: usize) -> Place {
        let (data, size) = (self.tensors[operand].data, self.tensors[operand].dtype.size());
        let start = data.wrapping_add((self.located[operand].starts[line] + skipped) * size);
        Place { start, step: step * size }
    }

    /// Where a slot is for one line, or with `is_across` for all.
    #[inline(always)]
    fn place(&self, index: usize, slot: Slot, line: usize) -> Place {
        let Program { ref lines, is_across, .. } = *self.program;
        let (size, padded) = (size_of::<T>(), lines.length.next_multiple_of(BLOCK));
        let fixed = |start: *mut T| Place { start: start.cast(), step: 0 };
        let buffered = |buffer| Place {
            step: BLOCK * size,
            ..fixed(self.buffer(buffer).wrapping_add(line * padded))
        };
        match slot {
            Slot::Operand(it) if !self.located[it].is_direct => buffered(self.program.buffers[it]),
            Slot::Operand(it) => {
                self.in_tensor(it, line, 0, if is_across { lines.step(it) } else { BLOCK })
            }
            Slot::Upcoming(it) if it >= self.program.inputs => self.in_tensor(it, line, 0, BLOCK),
            Slot::Upcoming(it) => self.in_tensor(it, line, self.count * lines.length, BLOCK),
            Slot::Check => fixed(self.check()),
            Slot::Kept(buffer) => buffered(buffer),
            Slot::Uniform(term)
                if is_across || lines.formula.terms()[term].primitive == P::CONSTANT =>
            {
                fixed(self.values(term))
            }
            Slot::Uniform(_) | Slot::Total(_) | Slot::Temporary => fixed(self.own_blocks(index)),
        }
    }

    /// # Safety
    /// The group must have been located, and all earlier passes have run.
    #[inline(always)]
    unsafe fn run_pass<L: Lanes<T>>(&mut self, l: L, pass: &Pass<T>) {
        let Program { level, ref lines, is_across, .. } = *self.program;
        let (terms, length) = (lines.formula.terms(), lines.length);
        let is_sum = |term: usize| terms[term].primitive == P::ROW_SUM;
        let identity = |term: usize| T::of(if is_sum(term) { 0.0 } else { f64::NEG_INFINITY });
        let (whole, rest) = if is_across { (length, 0) } else { (length / BLOCK, length % BLOCK) };
        // SAFETY: each slot has two blocks of its own, and each place has whole blocks for the line.
        unsafe {
            for line in 0..if is_across { 1 } else { self.count } {
                for (index, &slot) in pass.slots.iter().enumerate() {
                    if line > 0 && matches!(slot, Slot::Temporary | Slot::Check) {
                        continue;
                    }
                    let place = self.place(index, slot, line);
                    match slot {
                        Slot::Total(term) => machine::fill(l, place.start.cast(), identity(term)),
                        Slot::Uniform(term) if place.start != self.values(term).cast() => {
                            machine::fill(l, place.start.cast(), *self.values(term).add(line))
                        }
                        _ => {}
                    }
                    self.places[index] = place;
                }
                // A last block that is not full comes first, so that its spare lanes can be reset.
                let (mut blocks, mut next) =
                    if rest > 0 { (whole..whole + 1, 0) } else { (0..whole.min(RUN), RUN) };
                loop {
                    machine::run((l, level), &pass.instructions, &self.places, blocks.clone());
                    for &(slot, term) in &pass.totals {
                        let (sums, earlier) =
                            (self.own_blocks(slot), self.own_blocks(slot).add(BLOCK));
                        if blocks.start == whole {
                            from_raw_parts_mut(sums, BLOCK)[rest..].fill(identity(term));
                        } else if whole > RUN && is_sum(term) {
                            if blocks.start == 0 {
                                machine::fill(l, earlier, T::zero());
                            }
                            let [from, to] =
                                if next < whole { [sums, earlier] } else { [earlier, sums] };
                            super::staging::add(level, from_raw_parts(from, BLOCK), to);
                            machine::fill(l, from, T::zero());
                        }
                    }
                    if next >= whole {
                        break;
                    }
                    (blocks, next) = (next..whole.min(next + RUN), next + RUN);
                }
                for &(slot, term) in &pass.totals {
                    let (lanes, out) = (self.own_blocks(slot), self.values(term));
                    match (is_across, is_sum(term)) {
                        (true, _) => out.copy_from_nonoverlapping(lanes, BLOCK),
                        (false, true) => {
                            *out.add(line) = machine::fold::<T, L, { P::ADD.0 }>(l, lanes)
                        }
                        (false, false) => {
                            *out.add(line) = machine::fold::<T, L, { P::MAX.0 }>(l, lanes)
                        }
                    }
                }
            }
        }
    }
}
