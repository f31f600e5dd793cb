//! Formulas as CUDA source.
//!
//! The source depends on the formula, the types and which inputs are repeated. Sizes and most constants
//! are arguments, so a new batch size or learning rate compiles nothing.

use std::ffi::c_void;
use std::fmt::Write;
use std::sync::OnceLock;

use remx_sdk::expr::{Formula, Layout, Primitive as P, Term};
use remx_sdk::gpu::Grid;
use remx_sdk::{DType, Result, Spec};

use super::type_name;
use crate::device::{Gpu, Module};

/// How many elements a thread takes at once, where sizes and addresses allow it.
const PACK: usize = 4;
/// A kernel's parameters can have 4 KiB.
pub(super) const MOST_WORDS: usize = 500;
/// These are written into the source, where the compiler can use them.
const PLAIN_CONSTANTS: [f64; 6] = [0.0, 1.0, -1.0, 2.0, 3.0, 0.5];

pub struct Elementwise {
    formula: Formula,
    layout: Layout,
    /// The inputs that it reads, by their places, and their types.
    inputs: Vec<(usize, DType)>,
    targets: Vec<DType>,
    compute: DType,
    /// The count, the dimensions, the strides and the constants: `Numbers` in the source.
    numbers: Vec<u64>,
    /// For single elements, and for packs.
    modules: [OnceLock<&'static Module>; 2],
}

pub(super) fn is_argument(term: &Term) -> bool {
    term.primitive == P::CONSTANT
        && !PLAIN_CONSTANTS.map(f64::to_bits).contains(&term.constant.to_bits())
}

/// A constant as one of a kernel's `Numbers`.
pub(super) fn constant_word(term: &Term, compute: DType) -> u64 {
    match compute {
        DType::F32 => (term.constant as f32).to_bits().into(),
        DType::F64 => term.constant.to_bits(),
        _ => term.constant as i64 as u64,
    }
}

/// The C++ that undoes [`constant_word`].
pub(super) fn read_constant(word: usize, compute: DType) -> String {
    match compute {
        DType::F32 => format!("__uint_as_float((u32)n.words[{word}])"),
        DType::F64 => format!("__longlong_as_double(n.words[{word}])"),
        _ => format!("n.words[{word}]"),
    }
}

/// The C++ for a primitive of the operands `a`, `b` and `c`.
pub(super) fn operation(primitive: P, is_whole: bool, [a, b, c]: [String; 3]) -> String {
    let function = match primitive {
        P::EQ => return format!("{a} == {b}"),
        P::NE => return format!("{a} != {b}"),
        P::LT => return format!("{a} < {b}"),
        P::LE => return format!("{a} <= {b}"),
        P::SELECT => return format!("{a} != 0 ? {b} : {c}"),
        P::FLOOR | P::CEIL | P::TRUNC | P::ROUND | P::ROUND_EVEN if is_whole => return a,
        P::ROUND_TO_F16 => return format!("as<T>(as<f16>({a}))"),
        P::ROUND_TO_BF16 => return format!("as<T>(as<bf16>({a}))"),
        P::SUB => "subtract",
        P::MUL => "multiply",
        P::DIV => "divide",
        P::MOD => "modulo",
        P::POW => "power",
        P::MAX => "larger",
        P::MIN => "smaller",
        P::NEG => "negate",
        P::ABS => "magnitude",
        P::ROUND_EVEN => "rint",
        P::LN => "log",
        P::LN1P => "log1p",
        P::GAMMA => "tgamma",
        P::LN_GAMMA => "lgamma",
        _ => &primitive.name().to_lowercase(),
    };
    format!("{function}({})", [a, b][..primitive.arity()].join(", "))
}

impl Elementwise {
    /// None if the operands do not fit the formula, or are too many.
    pub fn new(formula: Formula, inputs: &[Spec], targets: &[&Spec]) -> Option<Self> {
        let first = targets.first()?;
        let fits = formula.results().len() == targets.len()
            && formula.input_count() <= inputs.len()
            && targets.iter().all(|target| target.size() == first.size());
        let reads = formula.terms().iter().filter(|term| fits && term.primitive == P::INPUT);
        let mut read: Vec<usize> = reads.map(|term| term.operands[0] as usize).collect();
        read.sort_unstable();
        read.dedup();
        let shapes: Vec<&[usize]> = read.iter().map(|&input| inputs[input].shape()).collect();
        let layout = Layout::new(&shapes, first.shape()).ok().filter(|_| fits)?;
        let compute =
            formula.compute_type(inputs.iter().chain(targets.iter().copied()).map(Spec::dtype));
        let bits = |term: &Term| constant_word(term, compute);
        let sizes = [layout.size()]
            .into_iter()
            .chain(layout.dims.iter().chain(layout.strides.iter().flatten()).copied());
        let constants = formula.terms().iter().filter(|term| is_argument(term)).map(bits);
        let numbers: Vec<u64> = sizes.map(|size| size as u64).chain(constants).collect();
        (numbers.len() + read.len() + targets.len() <= MOST_WORDS).then(|| Self {
            inputs: read.into_iter().map(|input| (input, inputs[input].dtype())).collect(),
            targets: targets.iter().map(|target| target.dtype()).collect(),
            formula,
            layout,
            compute,
            numbers,
            modules: Default::default(),
        })
    }

    /// Whether an input has an element of its own for each along the innermost axis.
    fn has_rows(&self, input: usize) -> bool {
        self.layout.strides[input].last() == Some(&1)
    }

    /// The offset of an input's element for element `i` of the result.
    fn offset(&self, input: usize) -> String {
        let (strides, rank) = (&self.layout.strides[input], self.layout.dims.len());
        if !strides.contains(&0) {
            return "i".into();
        }
        let term = |axis: usize| {
            format!(" + place{axis} * (Index)n.words[{}]", 1 + rank * (1 + input) + axis)
        };
        ["0".into()]
            .into_iter()
            .chain((0..rank).filter(|&axis| strides[axis] != 0).map(term))
            .collect()
    }

    fn source(&self, width: usize) -> Result<String, std::fmt::Error> {
        let (mut text, rank) =
            (String::from(include_str!("primitives.cu")), self.layout.dims.len());
        let index = if self.layout.size() >> 32 == 0 { "u32" } else { "u64" };
        writeln!(text, "typedef {} T;\ntypedef {index} Index;", type_name(self.compute))?;
        writeln!(text, "struct Numbers {{ u64 words[{}]; }};\nKERNEL apply(", self.numbers.len())?;
        for (place, &(_, dtype)) in self.inputs.iter().enumerate() {
            writeln!(text, "    const {} *input{place},", type_name(dtype))?;
        }
        for (place, &dtype) in self.targets.iter().enumerate() {
            writeln!(text, "    {} *target{place},", type_name(dtype))?;
        }
        writeln!(text, "    Numbers n\n) {{\n    FOR_EACH(pack, (i64)(n.words[0] / {width})) {{")?;
        writeln!(text, "        const Index i = pack * {width}, rest{rank} = i;")?;
        for axis in (1..rank).rev() {
            let (outer, dim) =
                (format!("rest{}", axis + 1), format!("(Index)n.words[{}]", 1 + axis));
            writeln!(
                text,
                "        const Index rest{axis} = {outer} / {dim}, place{axis} = {outer} - rest{axis} * {dim};"
            )?;
        }
        writeln!(text, "        [[maybe_unused]] const Index place0 = rest1;")?;
        for (place, &(_, dtype)) in self.inputs.iter().enumerate() {
            let pack = format!(
                "Pack<{}, {}>",
                type_name(dtype),
                if self.has_rows(place) { width } else { 1 }
            );
            writeln!(
                text,
                "        const auto in{place} = *(const {pack} *)(input{place} + ({}));",
                self.offset(place)
            )?;
        }
        for (place, &dtype) in self.targets.iter().enumerate() {
            writeln!(text, "        Pack<{}, {width}> out{place};", type_name(dtype))?;
        }
        writeln!(text, "#pragma unroll\n        for (int k = 0; k < {width}; ++k) {{")?;
        self.write_terms(&mut text)?;
        writeln!(text, "        }}")?;
        for place in 0..self.targets.len() {
            writeln!(text, "        *(decltype(out{place}) *)(target{place} + i) = out{place};")?;
        }
        writeln!(text, "    }}\n}}").map(|()| text)
    }

    fn write_terms(&self, text: &mut String) -> std::fmt::Result {
        let mut word = self.layout.dims.len() * (1 + self.inputs.len());
        for (index, term) in self.formula.terms().iter().enumerate() {
            let value = match term.primitive {
                P::INPUT => {
                    let place = self
                        .inputs
                        .partition_point(|&(input, _)| input < term.operands[0] as usize);
                    format!(
                        "as<T>(in{place}.items[{}])",
                        if self.has_rows(place) { "k" } else { "0" }
                    )
                }
                P::CONSTANT if is_argument(term) => {
                    word += 1;
                    read_constant(word, self.compute)
                }
                P::CONSTANT => format!("(T){:?}", term.constant),
                primitive => operation(
                    primitive,
                    self.compute == DType::I64,
                    term.operands.map(|i| format!("t{i}")),
                ),
            };
            writeln!(text, "            const T t{index} = {value};")?;
        }
        for (place, (&dtype, result)) in self.targets.iter().zip(self.formula.results()).enumerate()
        {
            writeln!(
                text,
                "            out{place}.items[k] = as<{}>(t{result});",
                type_name(dtype)
            )?;
        }
        Ok(())
    }

    /// # Safety
    /// The arrays must have the specs that it was made for. A target may overlap only an input that
    /// is the same array.
    pub unsafe fn run(&self, gpu: &Gpu, inputs: &[*mut u8], targets: &[*mut u8]) -> Result<()> {
        let is_aligned =
            |data: *mut u8, dtype: DType| data.addr().is_multiple_of(PACK * dtype.size());
        let is_packed = self.layout.dims[self.layout.dims.len() - 1].is_multiple_of(PACK)
            && self.inputs.iter().enumerate().all(|(place, &(input, dtype))| {
                !self.has_rows(place) || is_aligned(inputs[input], dtype)
            })
            && targets.iter().zip(&self.targets).all(|(&data, &dtype)| is_aligned(data, dtype));
        let width = if is_packed { PACK } else { 1 };
        let module = self.modules[usize::from(is_packed)]
            .get_or_init(|| Module::shared(self.source(width).expect("a string takes any text")));
        let pointers = self.inputs.iter().map(|&(input, _)| &inputs[input]).chain(targets);
        let pointers = pointers.map(|pointer| std::ptr::from_ref(pointer).cast());
        let arguments: Vec<*const c_void> =
            pointers.chain([self.numbers.as_ptr().cast()]).collect();
        // SAFETY: the caller's promise, and the source was written for these arguments.
        unsafe {
            module.launch_with(gpu, "apply", Grid::covering(self.layout.size() / width), &arguments)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(rate: f64, rows: usize) -> String {
        let formula = Formula::trace(&[DType::F32; 2], |x| vec![x[0] - x[1] * rate]);
        let specs = [Spec::new(&[rows, 8], DType::F32), Spec::new(&[8], DType::F32)];
        Elementwise::new(formula, &specs, &[&specs[0]]).unwrap().source(PACK).unwrap()
    }

    #[test]
    fn other_sizes_and_constants_share_the_source() {
        assert_eq!(source(0.1, 5), source(0.007, 9000));
    }
}
