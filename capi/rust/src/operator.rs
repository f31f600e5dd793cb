//! Calls one operator.

use std::ffi::c_int;
use std::fmt::Display;
use std::ptr::{null, null_mut};

use crate::error::ensure;
use crate::gradients::Variable;
use crate::mode::Mode;
use crate::sys::{c_string, call, pointers};
use crate::tensor::{handles, to_tensors};
use crate::{Input, Recording, Result, Tensor};

/// Each takes the address of a table of callbacks as a parameter.
const UNSAFE_OPERATORS: [&str; 2] = ["_Native", "_NDArray"];

/// An operator of remx or of a loaded plugin, by its name in symbol files.
///
/// As in Python, most give a result of rank 0 the shape `[1]`. NumPy's, such as `_np_sum`, do not.
pub fn op(name: &str) -> Operator {
    let mode = Mode { is_numpy: name.starts_with("_np"), ..Mode::default() };
    Operator { name: name.into(), attrs: Vec::new(), mode }
}

/// An operator with its parameters. See [`op`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Operator {
    name: String,
    attrs: Vec<[String; 2]>,
    mode: Mode,
}

impl Operator {
    /// Sets a parameter. Write a tuple as text: `"(3, 3)"`.
    pub fn attr(mut self, key: &str, value: impl Display) -> Self {
        self.attrs.retain(|[known, _]| known != key);
        self.attrs.push([key.into(), value.to_string()]);
        self
    }

    /// Runs it in training mode, which matters to `Dropout`, `BatchNorm` and their like.
    pub fn training(mut self) -> Self {
        self.mode.is_training = true;
        self
    }

    pub(crate) fn numpy_shapes(mut self) -> Self {
        self.mode.is_numpy = true;
        self
    }

    /// Gives the outputs. To see what it does to an input that it mutates, pass that as a [`Tensor`].
    pub fn run(&self, inputs: &[&dyn Input]) -> Result<Vec<Tensor>> {
        let inputs = to_tensors(inputs)?;
        self.mode_for(&inputs).during(|| self.invoke(&inputs))
    }

    /// As [`Operator::run`], and keeps what the gradients need.
    pub fn record(&self, inputs: &[&dyn Input]) -> Result<Recording> {
        let inputs = to_tensors(inputs)?;
        let mode = self.mode_for(&inputs);
        let variables = inputs.into_iter().map(Variable::Input).collect();
        Recording::new(variables, mode, |inputs| self.invoke(inputs))
    }

    fn mode_for(&self, inputs: &[Tensor]) -> Mode {
        let needs_numpy = |input: &Tensor| input.shape().is_empty() || input.shape().contains(&0);
        Mode { is_numpy: self.mode.is_numpy || inputs.iter().any(needs_numpy), ..self.mode }
    }

    fn invoke(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let name = self.name.as_str();
        ensure!(!UNSAFE_OPERATORS.contains(&name), "{name} takes a pointer, which is not safe");
        let column = |index: usize| -> Result<Vec<_>> {
            self.attrs.iter().map(|pair| c_string(&pair[index])).collect()
        };
        let (name, keys, values) = (c_string(name)?, column(0)?, column(1)?);
        let (mut operator, mut count, mut outputs) = (null_mut(), 0, null());
        // SAFETY: each list has the length that goes with it, and the outputs are new arrays.
        unsafe {
            call!(NNGetOpHandle(name.as_ptr(), &raw mut operator))?;
            call!(MXImperativeInvoke(
                operator,
                inputs.len() as c_int,
                handles(inputs).as_ptr(),
                &raw mut count,
                &raw mut outputs,
                keys.len() as c_int,
                pointers(&keys).as_ptr(),
                pointers(&values).as_ptr()
            ))?;
            Tensor::take_all(outputs, count as usize)
        }
    }
}
