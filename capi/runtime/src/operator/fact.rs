//! What inference works on.

use remx_abi::{DType, Mode, PartialShape, Result};

use super::Config;

pub(crate) fn to_partial(shape: &[usize]) -> PartialShape {
    PartialShape::RSome(shape.iter().map(|&dim| dim as i64).collect())
}

pub(crate) fn to_known(shape: &PartialShape) -> Option<Vec<usize>> {
    shape.as_ref().into_option()?.iter().map(|&dim| dim.try_into().ok()).collect()
}

/// A shape or a type, as far as it is known.
pub(crate) trait Fact: Clone + PartialEq {
    const UNKNOWN: Self;

    fn is_complete(&self) -> bool;

    /// Applies the operator's rule once.
    fn infer(config: &Config, mode: Mode, inputs: &mut [Self], outputs: &mut [Self]) -> Result<()>;
}

impl Fact for PartialShape {
    const UNKNOWN: Self = Self::RNone;

    fn is_complete(&self) -> bool {
        self.as_ref().into_option().is_some_and(|dims| dims.iter().all(|&dim| dim >= 0))
    }

    fn infer(config: &Config, mode: Mode, inputs: &mut [Self], outputs: &mut [Self]) -> Result<()> {
        let infer = config.operator.table.infer_shapes();
        // SAFETY: the state belongs to the table.
        unsafe { infer(&config.instance.state, mode, inputs.into(), outputs.into()) }.into()
    }
}

impl Fact for DType {
    const UNKNOWN: Self = DType::UNKNOWN;

    fn is_complete(&self) -> bool {
        self.is_known()
    }

    fn infer(config: &Config, mode: Mode, inputs: &mut [Self], outputs: &mut [Self]) -> Result<()> {
        let infer = config.operator.table.infer_types();
        // SAFETY: the state belongs to the table.
        unsafe { infer(&config.instance.state, mode, inputs.into(), outputs.into()) }.into()
    }
}
