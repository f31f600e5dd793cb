//! Sparse kernels for the operators of other plugins. Each is a storage rule and a function.

mod copy;
mod dot;
mod embedding;
mod product;
mod reduce;
mod select;
mod sum;
mod update;
pub mod valuewise;

use std::sync::OnceLock;

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::optimizer::Attr;
use remx_sdk::params::{Attrs, ParamValue};
use remx_sdk::prelude::*;
use remx_sdk::sparse::SparseKernel;
use remx_sdk::{Offers, Spec, StorageKind};

use crate::arrays::Dense;

/// From the inputs' storage and what the caller would like, that of the last output. None leaves
/// the call to the dense kernel.
pub type Rule = fn(&Case, &[StorageKind], StorageKind) -> Option<StorageKind>;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub rule: Rule,
    pub run: fn(&Case, &Call) -> Result<()>,
    pub in_place: bool,
}

impl Kernel {
    pub fn offer(self, offers: &mut Offers, operators: &[&'static str]) {
        for &name in operators {
            offers.sparse_kernel(name, move |request| {
                Ok(Some(Case {
                    name,
                    attrs: request.attrs().map(|(key, value)| Attr::new(key, value)).collect(),
                    inputs: request.inputs().to_vec(),
                    output: request.outputs()[0].clone(),
                    keeps_zeros: OnceLock::new(),
                    kernel: self,
                }))
            });
        }
    }
}

/// An operator with its parameters, which it has already checked, and its operands' shapes.
pub struct Case {
    pub name: &'static str,
    attrs: Vec<Attr>,
    pub inputs: Vec<Spec>,
    pub output: Spec,
    keeps_zeros: OnceLock<bool>,
    kernel: Kernel,
}

impl Case {
    /// Those of the parameters that `P` has.
    pub fn params<P: Params>(&self) -> Option<P> {
        P::parse(&mut Attrs::new(&self.attrs)).ok()
    }

    /// None if the parameter is not given, or is `None`.
    pub fn param<T: ParamValue>(&self, key: &str) -> Option<T> {
        let text = &self.attrs.iter().rfind(|attr| attr.key == key)?.value;
        (text != "None").then(|| T::parse(text))?
    }

    pub fn flag(&self, key: &str) -> bool {
        self.param(key).unwrap_or(false)
    }

    /// Runs the operator on dense arrays.
    pub fn run_dense<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a Dense>,
        out: &Dense,
    ) -> Result<()> {
        let attrs: Vec<_> = self.attrs.iter().map(|attr| (&*attr.key, &*attr.value)).collect();
        let inputs: Vec<&Array> = inputs.into_iter().map(|input| &input.array).collect();
        if out.size() > 0 {
            invoke(self.name, &attrs, &inputs, &[&out.array])?;
        }
        Ok(())
    }

    /// Whether an elementwise operator gives 0 where all of its inputs are.
    pub fn keeps_zeros(&self) -> bool {
        let try_it = || {
            let zeros = self.inputs.iter().map(|input| Dense::zeros(&[1], input.dtype()));
            let out = Dense::allocate(&[1], self.output.dtype())?;
            self.run_dense(&zeros.collect::<Result<Vec<_>>>()?, &out)?;
            out.array.to_vec::<f64>()
        };
        *self.keeps_zeros.get_or_init(|| try_it().is_ok_and(|result| result == [0.0]))
    }
}

impl SparseKernel for Case {
    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        let Some(last) = outputs.last_mut() else { return Ok(false) };
        Ok((self.kernel.rule)(self, inputs, *last).map(|kind| *last = kind).is_some())
    }

    fn run(&self, call: &Call) -> Result<()> {
        (self.kernel.run)(self, call)
    }

    fn works_in_place(&self) -> bool {
        self.kernel.in_place
    }
}

/// The storage that all inputs have, if it is sparse.
pub fn shared_kind(inputs: &[StorageKind]) -> Option<StorageKind> {
    inputs.first().copied().filter(|&first| first.is_sparse() && inputs.iter().all(|&k| k == first))
}

/// The storage of this name, as in a parameter.
fn kind_named(name: &str) -> Option<StorageKind> {
    [StorageKind::DENSE, StorageKind::ROW_SPARSE, StorageKind::CSR]
        .into_iter()
        .find(|kind| kind.name() == name)
}

/// For a result that is dense anyway.
fn on_dense_inputs(case: &Case, call: &Call) -> Result<()> {
    let inputs = (0..call.input_count()).map(|index| Dense::of(call, In(index)));
    case.run_dense(&inputs.collect::<Result<Vec<_>>>()?, &Dense::of(call, Out(0))?)
}
