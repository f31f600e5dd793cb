//! Row expressions as CUDA source. Some threads share each line, and make one pass over it for each
//! level of reductions. As for [elementwise](super::elementwise) formulas, sizes are arguments.

use std::ffi::c_void;
use std::fmt::{self, Write};

use remx_sdk::expr::{Lines, Primitive as P};
use remx_sdk::{DType, Result, Spec};

use super::elementwise::{MOST_WORDS, constant_word, is_argument, operation, read_constant};
use super::reduce::{Reduction, SUM};
use super::{grid_of_lines, lanes_for, type_name};
use crate::device::{Buffer, Gpu, Module};

/// One thread would take too long over a line that is longer, and not contiguous.
const LONGEST_STRIDED: usize = 1 << 12;

pub struct Rows {
    module: &'static Module,
    /// The lines, their length, the threads for each, the other axes, each operand's strides along all
    /// axes, and the constants: `Numbers` in the source.
    numbers: Vec<u64>,
    /// For each output that several lines add to, the bytes of its terms, and their sum.
    sums: Vec<Option<(usize, Reduction)>>,
}

impl Rows {
    /// None for a few long lines, which would leave most of the GPU idle.
    pub fn new(lines: &Lines, inputs: &[Spec], outputs: &[Spec]) -> Option<Self> {
        let (count, length, shape, axis) = (lines.count(), lines.length, &lines.shape, lines.axis);
        if length > LONGEST_STRIDED && !(lines.is_last_axis && count * 1024 >= length) {
            return None;
        }
        let (mut stored, mut sums) = (inputs.to_vec(), Vec::new());
        for (output, &is_summed) in outputs.iter().zip(&lines.is_summed) {
            let (own, mut whole) = (lines.aligned(output.shape()), shape.clone());
            whole[axis] = own[axis];
            let is_reduced: Vec<bool> =
                own.iter().zip(&whole).map(|(own, whole)| own != whole).collect();
            let terms = Spec::new(&whole, lines.dtype);
            sums.push(match is_summed {
                true => Some((
                    terms.bytes(),
                    Reduction::new(SUM, &terms, &is_reduced, output.dtype(), 1)?,
                )),
                false => None,
            });
            stored.push(if is_summed { terms } else { output.clone() });
        }
        // Neighbouring threads must read neighbouring elements.
        let lanes = if lines.is_last_axis { lanes_for(length) } else { 1 };
        let mut sizes = [&[count, length, lanes], &shape[..]].concat();
        for spec in &stored {
            let own = lines.aligned(spec.shape());
            let stride =
                |axis: usize| if own[axis] == 1 { 0 } else { own[axis + 1..].iter().product() };
            sizes.extend((0..shape.len()).map(stride));
        }
        let constants = lines.formula.terms().iter().filter(|term| is_argument(term));
        let mut numbers: Vec<u64> = sizes.into_iter().map(|size| size as u64).collect();
        let first_constant = numbers.len();
        numbers.extend(constants.map(|term| constant_word(term, lines.dtype)));
        let types: Vec<DType> = stored.iter().map(Spec::dtype).collect();
        let source = Source { lines, types: &types, inputs: inputs.len(), first_constant };
        (numbers.len() + stored.len() <= MOST_WORDS).then(|| Self {
            module: Module::shared(source.write(numbers.len()).expect("a string takes any text")),
            numbers,
            sums,
        })
    }

    /// # Safety
    /// The arrays must have the specs that it was made for, and no output may overlap another array.
    pub unsafe fn run(
        &self,
        gpu: &'static Gpu,
        inputs: &[*mut u8],
        outputs: &[*mut u8],
    ) -> Result<()> {
        let terms = self
            .sums
            .iter()
            .map(|sum| sum.as_ref().map(|(bytes, _)| Buffer::new(gpu, *bytes)).transpose());
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let targets = outputs
            .iter()
            .zip(&terms)
            .map(|(&out, terms)| terms.as_ref().map_or(out, Buffer::data));
        let pointers: Vec<*mut u8> = inputs.iter().copied().chain(targets).collect();
        let addresses = pointers.iter().map(|pointer| std::ptr::from_ref(pointer).cast());
        let arguments: Vec<*const c_void> =
            addresses.chain([self.numbers.as_ptr().cast()]).collect();
        let grid = grid_of_lines(self.numbers[0] as usize, self.numbers[2] as usize);
        // SAFETY: the caller's promise, and the source was written for these arguments.
        unsafe {
            self.module.launch_with(gpu, "apply", grid, &arguments)?;
            for ((sum, &terms), &out) in
                self.sums.iter().zip(&pointers[inputs.len()..]).zip(outputs)
            {
                sum.as_ref().map_or(Ok(()), |(_, sum)| sum.run(gpu, terms, out))?;
            }
        }
        Ok(())
    }
}

struct Source<'a> {
    lines: &'a Lines,
    /// Of the inputs and the targets.
    types: &'a [DType],
    inputs: usize,
    first_constant: usize,
}

impl Source<'_> {
    fn write(&self, words: usize) -> Result<String, fmt::Error> {
        let (lines, rank) = (self.lines, self.lines.shape.len());
        let mut text = String::from(include_str!("primitives.cu"));
        writeln!(
            text,
            "typedef {} T;\nstruct Numbers {{ u64 words[{words}]; }};\nKERNEL apply(",
            type_name(lines.dtype)
        )?;
        for (operand, &dtype) in self.types.iter().enumerate() {
            let constness = if operand < self.inputs { "const " } else { "" };
            writeln!(text, "    {constness}{} *array{operand},", type_name(dtype))?;
        }
        writeln!(
            text,
            "    Numbers n\n) {{\n    const i64 count = n.words[0], length = n.words[1];"
        )?;
        writeln!(text, "    const int lanes = n.words[2];\n    FOR_EACH_LINE {{")?;
        writeln!(text, "        [[maybe_unused]] i64 rest = line < count ? line : 0;")?;
        let others = || (0..rank).filter(|&axis| axis != lines.axis);
        for axis in others().rev() {
            let dim = format!("(i64)n.words[{}]", 3 + axis);
            writeln!(
                text,
                "        const i64 place{axis} = rest % {dim};\n        rest /= {dim};"
            )?;
        }
        for operand in 0..self.types.len() {
            let stride = |axis: usize| format!("(i64)n.words[{}]", 3 + rank * (1 + operand) + axis);
            let start: String =
                others().map(|axis| format!(" + place{axis} * {}", stride(axis))).collect();
            writeln!(text, "        [[maybe_unused]] const auto at{operand} = [&](i64 i) {{")?;
            writeln!(
                text,
                "            return array{operand} + (i - start) * {}{start};\n        }};",
                stride(lines.axis)
            )?;
        }
        for pass in 0..=lines.passes_before.iter().copied().max().unwrap_or(0) {
            self.write_pass(&mut text, pass)?;
        }
        writeln!(text, "    }}\n}}").map(|()| text)
    }

    fn write_pass(&self, text: &mut String, pass: usize) -> fmt::Result {
        let (lines, terms) = (self.lines, self.lines.formula.terms());
        let is_total = |term: usize| terms[term].is_reduction();
        let uniform = (0..terms.len())
            .filter(|&it| lines.passes_before[it] == pass && !lines.varies[it] && !is_total(it));
        uniform.into_iter().try_for_each(|term| self.write_term(text, term, "start"))?;
        let totals =
            (0..terms.len()).filter(|&it| is_total(it) && lines.passes_before[it] == pass + 1);
        let combine =
            |total: usize| if terms[total].primitive == P::ROW_SUM { "Add()" } else { "Larger()" };
        for total in totals.clone() {
            let start =
                if terms[total].primitive == P::ROW_SUM { "0" } else { "as<T>(-infinity())" };
            writeln!(text, "        T t{total} = {start};")?;
        }
        let results = (self.inputs..)
            .zip(lines.formula.results())
            .filter(|(_, it)| lines.passes_before[**it as usize] == pass);
        let store = |(operand, result): (usize, &u32), at: &str| {
            format!("*at{operand}({at}) = as<{}>(t{result});", type_name(self.types[operand]))
        };
        // The compiler drops the terms that this pass does not need.
        writeln!(text, "        FOR_EACH_PLACE(i) {{")?;
        let varying =
            (0..terms.len()).filter(|&it| lines.passes_before[it] <= pass && lines.varies[it]);
        varying.into_iter().try_for_each(|term| self.write_term(text, term, "i"))?;
        for total in totals.clone() {
            writeln!(
                text,
                "        t{total} = {}(t{total}, t{});",
                combine(total),
                terms[total].operands[0]
            )?;
        }
        for result in results.clone().filter(|&(operand, _)| lines.step(operand) > 0) {
            writeln!(text, "        {}", store(result, "i"))?;
        }
        writeln!(text, "        }}")?;
        for result in results.filter(|&(operand, _)| lines.step(operand) == 0) {
            writeln!(text, "        if (line < count && lane == 0) {}", store(result, "start"))?;
        }
        for total in totals {
            writeln!(
                text,
                "        t{total} = across_lanes(t{total}, lane, lanes, 1, {});",
                combine(total)
            )?;
        }
        Ok(())
    }

    fn write_term(&self, text: &mut String, index: usize, at: &str) -> fmt::Result {
        let (terms, compute) = (self.lines.formula.terms(), self.lines.dtype);
        let term = &terms[index];
        let value = match term.primitive {
            P::INPUT => format!("as<T>(*at{}({at}))", term.operands[0]),
            P::CONSTANT if is_argument(term) => {
                let earlier = terms[..index].iter().filter(|term| is_argument(term)).count();
                read_constant(self.first_constant + earlier, compute)
            }
            P::CONSTANT => format!("(T){:?}", term.constant),
            primitive => {
                operation(primitive, compute == DType::I64, term.operands.map(|i| format!("t{i}")))
            }
        };
        writeln!(text, "        [[maybe_unused]] const T t{index} = {value};")
    }
}
