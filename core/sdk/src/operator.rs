use remx_abi::{Result, StorageKind, bail, ensure};

use crate::{Backward, Call, Expr, Forward, Port, Shapes, Signature, Types, Value, differentiate};

/// An operator, implemented on its [`Params`](crate::Params) under [`macro@crate::operator`].
///
/// Write one body: [`expression`](Self::expression), [`compose`](Self::compose) or
/// [`compute`](Self::compute). Everything else has a default.
#[allow(unused_variables)]
pub trait Operator: Send + Sync + 'static {
    /// Adjusts the inputs and outputs to the parameters, and refuses parameters that conflict.
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        Ok(())
    }

    /// States what is known about the shapes. It is called again as more becomes known, so return
    /// `Ok` when something is missing, and an error only for a conflict.
    ///
    /// By default an expression broadcasts, a composition has the shapes that its body gives, and
    /// a kernel's inputs and outputs all have one shape.
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        match self.provides().body {
            Body::Expression => shapes.broadcast(),
            Body::Composition => Ok(()),
            Body::Kernel => shapes.all_same(),
        }
    }

    /// As [`shapes`](Self::shapes). By default all inputs and outputs have one type.
    fn types(&self, types: &mut Types) -> Result<()> {
        types.all_same()
    }

    /// Decides the outputs' storage when an operand is sparse, and returns whether the body takes
    /// such operands; see [`crate::sparse`]. If not, the host converts them for it.
    ///
    /// An output starts as what the caller would like, or unknown, and one left unknown is dense.
    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        Ok(false)
    }

    /// As [`storage`](Self::storage), for the operands of [`backward`](Self::backward).
    fn backward_storage(
        &self,
        inputs: &[StorageKind],
        outputs: &mut [StorageKind],
    ) -> Result<bool> {
        Ok(false)
    }

    /// One element of each output, then the new value of each mutated input. If it mutates none, it
    /// may [reduce along axes](Expr::sum).
    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        Vec::new()
    }

    /// Each output, made by calling other operators.
    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        bail!("it is not a composition")
    }

    /// Fills the outputs. Declare it as `compute<T: Float>`, `<T: Number>` or `<T: Bits>` to get a
    /// copy for each type. An error from here is raised when the result is read.
    fn compute(&self, call: &Call) -> Result<()> {
        bail!("it has no kernel")
    }

    /// The same outputs, made by calling other operators. On a GPU that has no kernel for the case,
    /// these calls run, and give the gradient. With no values it runs on copies on the CPU.
    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    /// Each input's gradient, made by calling operators. Those left out at the end are zero.
    ///
    /// Only the values that this uses are kept from the forward pass. By default an expression or
    /// a composition derives its gradient, and a kernel calls [`backward`](Self::backward) with
    /// the outputs' gradients and the inputs. An expression that mutates an input derives none.
    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        match self.provides().body {
            Body::Expression => crate::expr::gradient(|inputs| self.expression(inputs), backward),
            _ => Ok(backward.kernel([backward.output_grads(), backward.inputs()].concat())),
        }
    }

    /// A kernel for the gradient, generic like [`compute`](Self::compute) but by its own input 0.
    /// Its inputs are the operands of [`Backward::kernel`], and output `i` is the gradient of the
    /// operator's input `i`. Backends know it as `_backward_NAME`.
    fn backward(&self, call: &Call) -> Result<()> {
        bail!("it has no backward kernel")
    }

    /// The gradient of [`backward`](Self::backward), which gives second and higher derivatives. It is
    /// like [`gradient`](Self::gradient), with that kernel's operands and outputs as its inputs and outputs.
    ///
    /// Treat a hidden output among the operands as a function of the others, and give it no gradient.
    /// An operator that has [`lower`](Self::lower) and no `gradient` needs none: its lowering is
    /// differentiated twice.
    fn backward_gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        let head_count = backward.inputs().len() - backward.outputs().len();
        let (heads, inputs) = backward.inputs().split_at(head_count);
        let outputs: Vec<_> = heads.iter().map(|head| head.spec()).collect();
        let forward = Forward { inputs: inputs.to_vec(), outputs: &outputs, mode: backward.mode };
        let lowered = self.lower(&forward)?;
        ensure!(lowered.len() >= head_count, "it is not implemented for this case");
        Ok(backward.derive(&differentiate(&lowered[..head_count], heads, inputs)))
    }

    /// Moves running statistics, by calling operators that change the mutated inputs. For an
    /// operator that [keeps statistics](Signature::keeps_statistics), this follows each forward pass
    /// that is recorded in training mode, whether or not a gradient will reach it.
    fn update_statistics(&self, inputs: &[Value], outputs: &[Value]) -> Result<()> {
        bail!("it keeps statistics, but has no `update_statistics`")
    }

    /// Rewrites the attributes that an old MXNet saved. 1.9.1 is `10901`.
    fn upgrade(version: u32, attrs: &mut Vec<(String, String)>)
    where
        Self: Sized,
    {
    }

    /// Written by the macro.
    #[doc(hidden)]
    fn provides(&self) -> Provides;

    /// Written by the macro.
    #[doc(hidden)]
    fn has_backward() -> bool
    where
        Self: Sized;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Expression,
    Composition,
    Kernel,
}

/// Which methods an implementation has.
#[derive(Clone, Copy, Debug)]
pub struct Provides {
    pub body: Body,
    pub shapes: bool,
    pub gradient: bool,
    pub backward_gradient: bool,
    /// The port that must have a floating-point type, if any.
    pub float: Option<Port>,
}

/// What an operator written as a function may return.
#[diagnostic::on_unimplemented(
    message = "an operator on `{T}` cannot return `{Self}`",
    note = "return a `{T}`, or a tuple or an array of them; only a composition can return a `Result`"
)]
pub trait Results<T> {
    fn into_results(self) -> Result<Vec<T>>;
}

macro_rules! results {
    ($($type:ident),*) => {$(
        impl Results<$type> for $type {
            fn into_results(self) -> Result<Vec<$type>> {
                Ok(vec![self])
            }
        }

        results!($type: ($type, $type), ($type, $type, $type), ($type, $type, $type, $type));
    )*};
    ($type:ident: $($tuple:ty),*) => {$(
        impl Results<$type> for $tuple {
            fn into_results(self) -> Result<Vec<$type>> {
                Ok(<[$type; size_of::<$tuple>() / size_of::<$type>()]>::from(self).into())
            }
        }
    )*};
}
results!(Expr, Value);

impl<T> Results<T> for () {
    fn into_results(self) -> Result<Vec<T>> {
        Ok(Vec::new())
    }
}

impl<T, const N: usize> Results<T> for [T; N] {
    fn into_results(self) -> Result<Vec<T>> {
        Ok(self.into())
    }
}

impl<R: Results<Value>> Results<Value> for Result<R> {
    fn into_results(self) -> Result<Vec<Value>> {
        self?.into_results()
    }
}
