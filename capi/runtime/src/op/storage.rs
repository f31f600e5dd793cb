//! What an operator does with sparse operands.

use std::sync::LazyLock;

use arc_swap::ArcSwap;
use remx_abi::{
    KernelRequest, NamedTable, PreparedKernel, Result, SparseKernelRef, StorageKind, Table, Traits,
};

use super::{Config, Prepared};

pub(crate) struct SparseKernel {
    pub table: SparseKernelRef,
    pub kernel: PreparedKernel,
}

/// Opening a table is slow, and a plugin offers all of its sparse kernels with one.
fn open(table: Table) -> Result<SparseKernelRef> {
    static OPENED: LazyLock<ArcSwap<Vec<(usize, SparseKernelRef)>>> =
        LazyLock::new(ArcSwap::default);
    if let Some(&(_, known)) = OPENED.load().iter().find(|known| known.0 == table.address()) {
        return Ok(known);
    }
    let opened = table.open()?;
    OPENED.rcu(|known| [&known[..], &[(table.address(), opened)]].concat());
    Ok(opened)
}

impl SparseKernel {
    pub(super) fn prepare(config: &Config, request: &KernelRequest) -> Result<Option<Self>> {
        let offer = remx_registry::find(SparseKernelRef::NAME, config.name());
        let Some(offer) = offer.filter(|offer| offer.priority >= config.operator.priority) else {
            return Ok(None);
        };
        let table = open(offer.table)?;
        // SAFETY: the item belongs to the table.
        let taken = unsafe { table.prepare()(offer.item, request) }.into_result()?;
        Ok(taken.into_option().map(|kernel| Self { table, kernel }))
    }
}

/// What runs a call.
#[derive(Clone, Copy)]
pub(crate) enum Handler<'a> {
    Sparse(&'a SparseKernel),
    /// The operator's own kernel, or the calls of its body.
    Own,
    /// The best dense kernel, on converted copies of any sparse operands.
    Dense,
}

impl Prepared {
    /// Who takes these inputs, and the outputs' storage. `wished` is that of the destinations.
    pub fn infer_storage(
        &self,
        inputs: &[StorageKind],
        wished: &[StorageKind],
    ) -> Result<(Handler<'_>, Vec<StorageKind>)> {
        let mut outputs = wished.to_vec();
        outputs.resize(self.outputs.len(), StorageKind::UNKNOWN);
        let mut ask = |rule: remx_abi::StorageRule, state| {
            // SAFETY: each state is given to the rule of its own table.
            let taken = unsafe { rule(state, inputs.into(), (&mut outputs[..]).into()) };
            taken.into_result().map_err(|error| self.config.blame(error))
        };
        let Config { operator, instance, .. } = &*self.config;
        let handler = match &self.sparse_kernel {
            Some(sparse) if ask(sparse.table.infer_storage(), &sparse.kernel.state)? => {
                Handler::Sparse(sparse)
            }
            _ if ask(operator.table.infer_storage(), &instance.state)? => Handler::Own,
            _ => Handler::Dense,
        };
        if let (Handler::Own, Some(body)) = (handler, &self.body) {
            outputs = body.graph.infer_storage(inputs)?;
        }
        outputs
            .iter_mut()
            .filter(|kind| !kind.is_sparse())
            .for_each(|kind| *kind = StorageKind::DENSE);
        Ok((handler, outputs))
    }

    /// Whether dense inputs give a sparse output. The rule is not asked before there are such
    /// inputs, nor under a lock, since it may be a frontend's callback.
    pub fn makes_sparse(&self) -> bool {
        self.makes_sparse.get().copied().unwrap_or_else(|| {
            let found = self.check_makes_sparse();
            *self.makes_sparse.get_or_init(|| found)
        })
    }

    fn check_makes_sparse(&self) -> bool {
        let body_does = || self.body.as_ref().is_some_and(|body| body.graph.makes_sparse());
        if !(self.sparse_kernel.is_some() || self.config.has(Traits::MAKES_SPARSE) || body_does()) {
            return false;
        }
        // A rule may refuse dense inputs, which the dense kernel then reports.
        let inferred = self.infer_storage(&vec![StorageKind::DENSE; self.inputs.len()], &[]);
        inferred.is_ok_and(|(_, outputs)| outputs.iter().any(|kind| kind.is_sparse()))
    }
}
