//! The leaves of the tape, and what becomes of their gradients.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use remx_abi::{Result, bail, ensure, role};

use super::tape::Kind;
use super::{Entry, NdArray, Reach, TapeNode, Tracked};
use crate::array::Array;
use crate::graph::{assign, eager};

/// What to do with a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Null,
    Write,
    Add,
}

impl Request {
    pub fn from_code(code: u32) -> Result<Self> {
        match code {
            0 => Ok(Self::Null),
            1 | 2 => Ok(Self::Write),
            3 => Ok(Self::Add),
            _ => bail!("{code} is not the code of a gradient request"),
        }
    }

    pub fn from_name(name: &str) -> Result<Self> {
        match name {
            "null" => Ok(Self::Null),
            "write" => Ok(Self::Write),
            "add" => Ok(Self::Add),
            _ => bail!("grad_req cannot be '{name}'; expected 'null', 'write' or 'add'"),
        }
    }

    /// Stores a gradient, where none means zero.
    pub(crate) fn store(self, gradient: Option<&Array>, buffer: &Array) -> Result<()> {
        match (self, gradient) {
            (Self::Write, None) => buffer.clear()?,
            (_, Some(gradient)) if gradient.dtype() != buffer.dtype() => {
                let converted = Array::for_spec(&buffer.spec(), gradient.result_device())?;
                eager::copy(gradient, &converted)?;
                self.store(Some(&converted), buffer)?;
            }
            (Self::Write, Some(gradient)) if !gradient.is_same(buffer) => {
                buffer.discard_contents();
                assign(gradient, buffer)?
            }
            (Self::Add, Some(gradient)) => {
                eager::run_role(role::SUM, &[], &[buffer, gradient], buffer)?
            }
            _ => {}
        }
        Ok(())
    }
}

pub(crate) struct Variable {
    pub gradient: Array,
    pub request: Request,
    /// A backward pass has written the gradient since the frontend last cleared this.
    pub is_fresh: AtomicBool,
    /// In NumPy mode MXNet's tests require a variable with the request `null` to lose its gradient
    /// array in the backward pass. This is the step that first recorded it.
    last_step: AtomicU64,
}

static BACKWARD_PASSES: AtomicU64 = AtomicU64::new(0);

/// Each backward pass ends a step.
pub(super) fn current_step() -> u64 {
    BACKWARD_PASSES.load(Relaxed)
}

pub(super) fn end_step() {
    BACKWARD_PASSES.fetch_add(1, Relaxed);
}

impl Tracked {
    pub(crate) fn variable(array: Array, gradient: Array, request: Request) -> Self {
        let kind = Kind::Variable(Variable {
            gradient,
            request,
            is_fresh: false.into(),
            last_step: u64::MAX.into(),
        });
        let reach = if request == Request::Null { Reach::Nothing } else { Reach::Gradient };
        Self { array, entry: Some(Entry { node: TapeNode::new(reach, kind), index: 0 }) }
    }

    /// For an input of a call that is recorded in NumPy mode.
    pub(crate) fn note_numpy_use(&self) {
        let variable = self.entry.as_ref().and_then(|entry| entry.node.variable());
        if let Some(variable) = variable.filter(|variable| variable.request == Request::Null) {
            variable.last_step.fetch_min(current_step(), Relaxed);
        }
    }
}

/// Makes `variable` a leaf of the tape whose gradient goes to `gradient`.
pub fn mark_variable(variable: &NdArray, gradient: &NdArray, request: Request) -> Result<()> {
    let (array, gradient) = (variable.array()?, gradient.array()?);
    let (spec, gradient_spec) = (array.spec(), gradient.spec());
    ensure!(
        request == Request::Null || spec == gradient_spec,
        "a variable of {spec} cannot have a gradient of {gradient_spec}"
    );
    variable.receive(Tracked::variable(array, gradient, request));
    Ok(())
}

fn with_variable<R>(array: &NdArray, action: impl FnOnce(&Variable) -> R) -> Option<R> {
    array.entry()?.node.variable().map(action)
}

pub fn gradient_of(array: &NdArray) -> Option<Array> {
    with_variable(array, |variable| {
        (current_step() <= variable.last_step.load(Relaxed)).then(|| variable.gradient.clone())
    })?
}

pub fn is_gradient_fresh(array: &NdArray) -> bool {
    with_variable(array, |variable| variable.is_fresh.load(Relaxed)).unwrap_or(false)
}

pub fn set_gradient_fresh(array: &NdArray, fresh: bool) -> Result<()> {
    let found = with_variable(array, |variable| variable.is_fresh.store(fresh, Relaxed));
    ensure!(found.is_some(), "the array has no gradient; call attach_grad first");
    Ok(())
}
