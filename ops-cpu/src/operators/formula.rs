//! The formula that an operator applies to its results, as a part of its parameters.

use std::sync::OnceLock;

use remx_sdk::expr::Formula;
use remx_sdk::prelude::*;
use remx_sdk::simd::Level;

use crate::formula_epilogue::{Compiled, FormulaEpilogue};

/// The formula's first input is the operator's first output. Its other inputs follow those of the
/// operator, and so do its results, but for the first if that takes the first output's place.
#[derive(Params)]
pub struct FormulaParams {
    pub formula: Option<Formula>,
    /// Whether the first output is stored as it is before the formula.
    #[param(default = false)]
    pub keeps_output: bool,
    #[param(skip)]
    compiled: OnceLock<Compiled>,
}

impl FormulaParams {
    /// The inputs and the outputs that it adds.
    pub fn ports(&self) -> [usize; 2] {
        self.formula.as_ref().map_or([0; 2], |formula| {
            [formula.input_count() - 1, formula.results().len() - usize::from(!self.keeps_output)]
        })
    }

    pub fn add_ports(&self, signature: &mut Signature) {
        let [inputs, outputs] = self.ports();
        (0..inputs).for_each(|index| signature.add_input(format!("operand{index}")));
        (0..outputs).for_each(|index| signature.add_output(format!("result{index}"), false));
    }

    pub fn epilogue<'a>(&'a self, level: Level, call: &'a Call) -> Option<FormulaEpilogue<'a>> {
        let formula = self.formula.as_ref()?;
        let compiled = self.compiled.get_or_init(|| Compiled::new(level, formula));
        let ([inputs, outputs], counts) = (self.ports(), [call.input_count(), call.output_count()]);
        let operands =
            (counts[0] - inputs..counts[0]).map(|i| (call.input_slice(i), call.shape(In(i))));
        let targets = (counts[1] - outputs..counts[1]).map(|i| Some(call.output_slice(i)));
        let targets = (!self.keeps_output).then_some(None).into_iter().chain(targets);
        Some(FormulaEpilogue::new(level, compiled, call.shape(Out(0)), operands, targets))
    }
}
