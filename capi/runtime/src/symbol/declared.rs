//! Shapes and types as users write them, and as they pass through one node.

use std::sync::Arc;

use remx_abi::{DType, Mode, PartialShape, Result, Spec, Traits, ensure, error};

use crate::array::{MAX_RANK, checked_bytes};
use crate::base::mode;
use crate::graph::SharedOps;
use crate::operator::{Config, Fact, to_known, to_partial};

/// Outside NumPy mode a dimension of 0 is unknown, and so is a rank of 0.
pub fn from_user_shape(dims: &[i64]) -> Result<PartialShape> {
    ensure!(
        dims.len() <= MAX_RANK,
        "a shape has at most {MAX_RANK} dimensions, not {}",
        dims.len()
    );
    ensure!(dims.iter().all(|&dim| dim >= -1), "{} is not a shape", remx_abi::Tuple(dims));
    Ok(match mode::is_numpy() {
        true => PartialShape::RSome(dims.into()),
        false if dims.is_empty() => PartialShape::RNone,
        false => {
            PartialShape::RSome(dims.iter().map(|&dim| if dim == 0 { -1 } else { dim }).collect())
        }
    })
}

/// A fact that a variable can declare in an attribute.
pub(crate) trait Declared: Fact {
    const KEY: &'static str;

    fn parse(text: &str) -> Option<Self>;

    /// What the two say together, unless they conflict.
    fn merge(&self, other: &Self) -> Option<Self>;

    fn apply_rule(
        config: &Arc<Config>,
        (mode, _): (Mode, &SharedOps),
        inputs: &mut [Self],
        outputs: &mut [Self],
    ) -> Result<()> {
        Self::infer(config, mode, inputs, outputs).map_err(|error| config.blame(error))
    }
}

impl Declared for DType {
    const KEY: &'static str = "__dtype__";

    fn merge(&self, other: &Self) -> Option<Self> {
        (self == other || !self.is_known() || !other.is_known())
            .then_some(Self(self.0.max(other.0)))
    }

    fn parse(text: &str) -> Option<Self> {
        text.trim()
            .parse()
            .ok()
            .map(Self)
            .filter(|&dtype| dtype.is_known() || dtype == Self::UNKNOWN)
    }
}

impl Declared for PartialShape {
    const KEY: &'static str = "__shape__";

    fn merge(&self, other: &Self) -> Option<Self> {
        let (Self::RSome(own), Self::RSome(others)) = (self, other) else {
            return Some(self.clone().or(other.clone()));
        };
        let dim = |(&a, &b): (&i64, &i64)| (a == b || a.min(b) < 0).then_some(a.max(b));
        own.iter()
            .zip(others)
            .map(dim)
            .collect::<Option<_>>()
            .filter(|_| own.len() == others.len())
            .map(Self::RSome)
    }

    /// The frontends write tuples and lists, with Python 2's `3L` or NumPy 2's `np.int64(3)`.
    fn parse(text: &str) -> Option<Self> {
        if text.trim() == "None" {
            return Some(Self::RNone);
        }
        let words = text
            .split(|c: char| "()[], ".contains(c))
            .filter(|word| !word.is_empty() && !word.starts_with("np."));
        let dim = |word: &str| {
            if word == "None" { Some(-1) } else { word.trim_end_matches('L').parse().ok() }
        };
        from_user_shape(&words.map(dim).collect::<Option<Vec<i64>>>()?).ok()
    }

    fn apply_rule(
        config: &Arc<Config>,
        (mode, shared): (Mode, &SharedOps),
        inputs: &mut [Self],
        outputs: &mut [Self],
    ) -> Result<()> {
        if !config.has(Traits::TRACED_SHAPES) {
            return Self::infer(config, mode, inputs, outputs).map_err(|error| config.blame(error));
        }
        let spec = |shape: &Self| {
            to_known(shape).map(|shape| {
                checked_bytes(&shape, DType::F32).map(|_| Spec::new(&shape, DType::F32))
            })
        };
        let Some(inputs) = inputs.iter().map(spec).collect::<Option<Result<Vec<_>>>>() else {
            return Ok(());
        };
        let op =
            shared.get((config.slot, &config.attrs), mode, inputs?, &[], || Ok(config.clone()))?;
        for (output, traced) in outputs.iter_mut().zip(&op.outputs) {
            let merged = output.merge(&to_partial(traced.shape()));
            *output = merged.ok_or_else(|| {
                error!("{}: an output of {traced} does not fit its users", config.name())
            })?;
        }
        Ok(())
    }
}
