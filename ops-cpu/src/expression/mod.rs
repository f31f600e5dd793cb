//! Runs formulas tile by tile, with one call of a vectorised row function per term.
//!
//! No machine code is generated, so preparing a formula costs next to nothing.

mod blocks;
mod branches;
mod bytes;
mod contiguous;
mod conversions;
mod execute;
mod primitives;
mod program;
mod row_sums;
mod rows;
#[cfg(test)]
mod tests;
mod via_double;

use remx_sdk::expr::{Formula, Layout, Primitive, Scalar};
use remx_sdk::simd::Level;
use remx_sdk::{DType, RawTensor};

use self::bytes::Bytes;
pub use self::contiguous::Contiguous;
use self::program::Program;
pub use self::row_sums::row_sums;
pub use self::rows::CompiledRows;

/// A formula for operands of fixed shapes and types.
pub enum Compiled {
    Bytes(Bytes),
    F32(Program<f32>),
    F64(Program<f64>),
    I64(Program<i64>),
}

impl Compiled {
    /// There must be a target for each result, and a type for each input of the layout.
    pub fn new(
        level: Level,
        formula: &Formula,
        layout: Layout,
        inputs: &[DType],
        targets: &[DType],
    ) -> Self {
        if let ([term], [dtype]) = (formula.terms(), targets)
            && term.primitive == Primitive::INPUT
            && let input = term.operands[0] as usize
            && inputs[input] == *dtype
            && layout.strides[input].iter().all(|&stride| stride != 0)
        {
            return Self::Bytes(Bytes::Copy(input));
        }
        match formula.compute_type(inputs.iter().chain(targets).copied()) {
            DType::F32 => fill::<f32>(formula, targets)
                .unwrap_or_else(|| Self::F32(Program::new(level, formula, layout))),
            DType::I64 => fill::<i64>(formula, targets)
                .unwrap_or_else(|| Self::I64(Program::new(level, formula, layout))),
            _ => fill::<f64>(formula, targets)
                .unwrap_or_else(|| Self::F64(Program::new(level, formula, layout))),
        }
    }

    pub fn is_zeros(&self) -> bool {
        matches!(self, Self::Bytes(Bytes::Fill(0)))
    }

    /// # Safety
    /// The inputs must have the shapes of the layout, and each target be writable and of its size.
    /// A target may overlap only an input of the same address, size and type.
    pub unsafe fn run(&self, inputs: &[RawTensor], targets: &[RawTensor]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Bytes(bytes) => bytes.run(inputs, &targets[0]),
                Self::F32(program) => program.run(inputs, targets),
                Self::F64(program) => program.run(inputs, targets),
                Self::I64(program) => program.run(inputs, targets),
            }
        }
    }
}

/// Recognises a lone constant, which is rounded to the compute type `T` like any other.
fn fill<T: Scalar>(formula: &Formula, targets: &[DType]) -> Option<Compiled> {
    let ([term], &[dtype]) = (formula.terms(), targets) else { return None };
    (term.primitive == Primitive::CONSTANT).then(|| {
        let mut word = 0u64;
        // SAFETY: no element is larger than a word.
        unsafe { T::store(&[T::of(term.constant)], dtype, (&raw mut word).cast()) };
        Compiled::Bytes(Bytes::Fill(word))
    })
}
