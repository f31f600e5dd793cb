//! Runs formulas tile by tile, with one call of a vectorised row function per term.
//!
//! No machine code is generated, so preparing a formula costs next to nothing.

mod execute;
mod primitives;
mod program;
#[cfg(test)]
mod tests;

use remx_sdk::expr::{Formula, Layout};
use remx_sdk::{DType, RawTensor};

use self::program::Program;
use crate::simd::Level;

/// A formula for operands of fixed shapes and types.
pub enum Compiled {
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
        match formula.compute_type(inputs.iter().chain(targets).copied()) {
            DType::F32 => Self::F32(Program::new(level, formula, layout)),
            DType::I64 => Self::I64(Program::new(level, formula, layout)),
            _ => Self::F64(Program::new(level, formula, layout)),
        }
    }

    /// # Safety
    /// The inputs must have the shapes of the layout, and each target be writable and of its size.
    /// A target may overlap only an input of the same address, size and type.
    pub unsafe fn run(&self, inputs: &[RawTensor], targets: &[RawTensor]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::F32(program) => program.run(inputs, targets),
                Self::F64(program) => program.run(inputs, targets),
                Self::I64(program) => program.run(inputs, targets),
            }
        }
    }
}
