//! A faster kernel for an operator that another plugin defines.

use remx_abi::{DeviceKind, KernelRequest, Mode, Result, Spec};

use crate::expr::Formula;
use crate::params::{Attrs, ParamValue};
use crate::{Call, Params};

/// The name to offer a kernel under for it to be asked about every expression operator.
pub const ANY_EXPRESSION: &str = remx_abi::ANY_EXPRESSION;

/// Offer one with [`Offers::kernel`](crate::Offers::kernel).
pub trait Kernel: Sized + Send + Sync + 'static {
    /// Whether an output may be exactly the memory of an input of its shape and type. Such a pair
    /// can be reached only through [`Call::raw`].
    const IN_PLACE: bool = false;

    /// `CPU`, or `GPU` for a kernel that is written with [`crate::gpu`].
    const DEVICE: DeviceKind = DeviceKind::CPU;

    /// Takes a case, or returns none to leave it to the next kernel. The result is kept for calls
    /// with the same parameters, shapes, types and mode.
    fn prepare(request: &Request) -> Result<Option<Self>>;

    /// Fills the outputs, which have the request's shapes and types. Many threads may call it.
    fn run(&self, call: &Call) -> Result<()>;
}

/// A case for which the operator's shape and type rules have passed.
pub struct Request<'a>(pub(crate) &'a KernelRequest<'a>);

impl Request<'_> {
    /// Parses the operator's attributes. A key that `P` lacks is an error.
    pub fn params<P: Params>(&self) -> Result<P> {
        Attrs::new(&self.0.attrs).parse_all()
    }

    /// Parses one attribute, if it is given.
    pub fn param<T: ParamValue>(&self, key: &'static str) -> Result<Option<T>> {
        let is_given = self.attrs().any(|(name, _)| name == key);
        is_given.then(|| Attrs::new(&self.0.attrs).parse(key, None)).transpose()
    }

    /// The operator's attributes, unparsed.
    pub fn attrs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str()))
    }

    pub fn inputs(&self) -> &[Spec] {
        &self.0.inputs
    }

    /// The hidden ones too.
    pub fn outputs(&self) -> &[Spec] {
        &self.0.outputs
    }

    pub fn is_training(&self) -> bool {
        self.0.mode.has(Mode::TRAINING)
    }

    /// The operator's body, if that is an expression which this SDK understands.
    pub fn formula(&self) -> Option<Formula> {
        self.0.expression.into_option().cloned().map(Formula::from).filter(Formula::is_valid)
    }

    /// The inputs that the operator may change.
    pub fn mutated(&self) -> &[usize] {
        &self.0.mutated
    }
}
