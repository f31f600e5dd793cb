//! A row expression as passes over a line, each a list of instructions for the [machine](super::machine).

use remx_sdk::expr::{Lines, Primitive as P, Term};

use super::code;
use super::guards::is_mask;
use crate::expression::primitives::{Computed, RowFunction, cost};

/// Where an instruction finds a block of values.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// An input that varies along the line. Outputs are counted after inputs.
    Operand(usize),
    /// An input of the next lines, or an output of these, to prefetch.
    Upcoming(usize),
    /// A term with one value for the line.
    Uniform(usize),
    /// The running sums or maxima of a reduction.
    Total(usize),
    /// A costly term that a later pass reads, by its buffer.
    Kept(usize),
    /// The sum of all results, which shows whether one is NaN.
    Check,
    Temporary,
}

pub struct Instruction<T> {
    /// One of [`code`], or two of them joined by [`code::pair`].
    pub code: u8,
    /// That of each code; for `SELECT` also the other choice, and for `CALL` the operands.
    pub slots: [u32; 4],
    /// For `CALL`, with whether each operand is a constant.
    pub function: Option<(P, RowFunction<T>, [bool; 3])>,
}

pub struct Pass<T> {
    pub slots: Vec<Slot>,
    pub instructions: Vec<Instruction<T>>,
    /// The slot and the term of each reduction.
    pub totals: Vec<(usize, usize)>,
}

/// The passes in order, and how many buffers they keep terms in. Cheap terms are computed again.
pub fn compile<T: Computed>(
    lines: &Lines,
    (terms, results): (&[Term], &[u32]),
    [prefetches, checks]: [bool; 2],
    inputs: usize,
) -> (Vec<Pass<T>>, usize) {
    let mut kept = Vec::<usize>::new();
    let (mut passes, mut written) = (Vec::new(), 0);
    for pass in (0..=lines.passes_before.iter().copied().max().unwrap_or(0)).rev() {
        let is_due = |term: usize| lines.passes_before[term] == pass;
        let totals = (0..terms.len())
            .filter(|&it| terms[it].is_reduction() && lines.passes_before[it] == pass + 1);
        let totals = totals.map(|total| (terms[total].operands[0] as usize, Slot::Total(total)));
        let results = (inputs..).zip(results).filter(|(it, _)| lines.step(*it) > 0);
        let results = results.map(|(output, &term)| (term as usize, Slot::Operand(output)));
        let buffers = kept.iter().enumerate().map(|(buffer, &term)| (term, Slot::Kept(buffer)));
        let sinks: Vec<_> =
            buffers.chain(results).filter(|(term, _)| is_due(*term)).chain(totals).collect();

        let mut writer = Writer {
            terms,
            pass: Pass { slots: Vec::new(), instructions: Vec::new(), totals: Vec::new() },
            uses: vec![0; terms.len()],
            places: vec![None; terms.len()],
            held: None,
        };
        sinks.iter().for_each(|&(term, _)| writer.uses[term] += 1);
        for (index, term) in terms.iter().enumerate().rev() {
            let slot = match term.primitive {
                _ if writer.uses[index] == 0 => continue,
                _ if !lines.varies[index] => Slot::Uniform(index),
                P::INPUT => Slot::Operand(term.operands[0] as usize),
                primitive if !is_due(index) && cost(primitive) > cost(P::ADD) => {
                    kept.extend((!kept.contains(&index)).then_some(index));
                    Slot::Kept(kept.iter().position(|&it| it == index).expect("it is listed"))
                }
                _ => {
                    term.arguments().iter().for_each(|&operand| writer.uses[operand as usize] += 1);
                    continue;
                }
            };
            writer.places[index] = Some(writer.slot(slot));
        }
        // Memory would stand idle while the passes work in the cache. So the last one fetches the next
        // inputs, and the one before it the outputs.
        let fetched = match (prefetches && !sinks.is_empty()).then_some(written) {
            Some(0) => 0..inputs,
            Some(1) => inputs..inputs + lines.is_summed.len(),
            _ => 0..0,
        };
        written += usize::from(!sinks.is_empty());
        for operand in fetched.filter(|&it| lines.step(it) > 0 && lines.has_own_lines(it)) {
            let slot = writer.slot(Slot::Upcoming(operand));
            writer.push(code::PREFETCH, slot);
        }
        for (term, sink) in sinks {
            writer.deliver(term, sink);
            if checks && matches!(sink, Slot::Operand(_)) {
                let slot = writer.slot(Slot::Check);
                writer.push(code::CHECK, slot);
            }
        }
        writer.pass.instructions = paired(writer.pass.instructions);
        passes.push(writer.pass);
    }
    passes.reverse();
    (passes, kept.len())
}

/// Joins neighbours where the machine has a code for both.
fn paired<T>(single: Vec<Instruction<T>>) -> Vec<Instruction<T>> {
    let mut joined: Vec<Instruction<T>> = Vec::new();
    for next in single {
        match joined.last_mut().and_then(|last| Some((code::pair(last.code, next.code)?, last))) {
            Some((code, last)) => (last.code, last.slots[1]) = (code, next.slots[0]),
            None => joined.push(next),
        }
    }
    joined
}

struct Writer<'a, T> {
    terms: &'a [Term],
    pass: Pass<T>,
    /// How often this pass reads each term.
    uses: Vec<usize>,
    /// The slot of each term that is in memory.
    places: Vec<Option<usize>>,
    /// The term in the accumulator.
    held: Option<usize>,
}

impl<T: Computed> Writer<'_, T> {
    fn slot(&mut self, slot: Slot) -> usize {
        self.pass.slots.push(slot);
        self.pass.slots.len() - 1
    }

    fn push(&mut self, code: u8, slot: usize) {
        self.pass.instructions.push(Instruction { code, slots: [slot as u32; 4], function: None });
    }

    fn deliver(&mut self, term: usize, sink: Slot) {
        let slot = self.slot(sink);
        if let Slot::Total(total) = sink {
            self.pass.totals.push((slot, total));
            self.load(term);
            let is_sum = self.terms[total].primitive == P::ROW_SUM;
            return self.push(if is_sum { code::ADD_TO } else { code::RAISE_TO }, slot);
        }
        if self.places[term].is_none() && matches!(sink, Slot::Kept(_)) {
            return self.compute(term, Some(slot));
        }
        self.load(term);
        self.push(code::STORE, slot);
    }

    /// Brings a term into the accumulator.
    fn load(&mut self, term: usize) {
        match self.places[term] {
            _ if self.held == Some(term) => {}
            Some(slot) => self.push(code::LOAD, slot),
            None => {
                let place = (self.uses[term] > 1).then(|| self.slot(Slot::Temporary));
                self.compute(term, place);
            }
        }
        self.held = Some(term);
    }

    /// Brings a term into memory.
    fn place(&mut self, term: usize) -> usize {
        self.places[term].unwrap_or_else(|| {
            let slot = self.slot(Slot::Temporary);
            self.compute(term, Some(slot));
            slot
        })
    }

    /// Computes a term in the accumulator, and stores it if it has a `place`.
    fn compute(&mut self, index: usize, place: Option<usize>) {
        let (term, terms) = (self.terms[index], self.terms);
        let [a, b, c] = term.operands.map(|operand| operand as usize);
        let is_constant = |it: usize| terms[it].primitive == P::CONSTANT;
        let mut stored = false;
        match term.primitive {
            P::ADD => self.binary([a, b], code::ADD, Some(code::ADD)),
            P::SUB => self.binary([a, b], code::SUBTRACT, Some(code::SUBTRACT_FROM)),
            P::MUL => self.binary([a, b], code::MULTIPLY, Some(code::MULTIPLY)),
            P::DIV => self.binary([a, b], code::DIVIDE, None),
            P::EQ => self.binary([a, b], code::EQUAL, Some(code::EQUAL)),
            P::LT => self.binary([a, b], code::LESS, None),
            P::LE => self.binary([a, b], code::LESS_OR_EQUAL, None),
            P::SELECT if is_mask(terms, &term) => self.binary([b, a], code::MASK, None),
            P::SELECT => {
                let slots = [b, c, c, c].map(|operand| self.place(operand) as u32);
                self.load(a);
                self.pass.instructions.push(Instruction {
                    code: code::SELECT,
                    slots,
                    function: None,
                });
            }
            P::NEG | P::EXP => {
                self.load(a);
                self.push(if term.primitive == P::NEG { code::NEGATE } else { code::EXP }, 0);
            }
            primitive => {
                let all = [0, 1, 2].map(|i| if i < primitive.arity() { [a, b, c][i] } else { a });
                let [a, b, c] = all.map(|operand| self.place(operand));
                let out = place.unwrap_or_else(|| self.slot(Slot::Temporary));
                let function = Some((primitive, T::row_function(primitive), all.map(is_constant)));
                let slots = [out, a, b, c].map(|slot| slot as u32);
                self.pass.instructions.push(Instruction { code: code::CALL, slots, function });
                stored = true;
            }
        }
        if let Some(slot) = place.filter(|_| !stored) {
            self.push(code::STORE, slot);
        }
        (self.places[index], self.held) = (place, Some(index));
    }

    fn binary(&mut self, [a, b]: [usize; 2], code: u8, swapped: Option<u8>) {
        let is_b_next =
            self.places[a].is_some() && (self.places[b].is_none() || self.held == Some(b));
        let (first, second, code) = match swapped {
            Some(swapped) if is_b_next => (b, a, swapped),
            _ => (a, b, code),
        };
        let slot = self.place(second);
        self.load(first);
        self.push(code, slot);
    }
}
