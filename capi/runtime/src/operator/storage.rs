//! What an operator does with sparse operands.

use remx_abi::{KernelRequest, NamedTable, PreparedKernel, Result, SparseKernelRef, StorageKind};

use super::{Config, Prepared};
use crate::base::cache::OpenTables;

pub(crate) struct SparseKernel {
    pub table: SparseKernelRef,
    pub kernel: PreparedKernel,
}

static TABLES: OpenTables<SparseKernelRef> = OpenTables::new();

impl SparseKernel {
    pub(super) fn prepare(config: &Config, request: &KernelRequest) -> Result<Vec<Self>> {
        let mut kernels = Vec::new();
        for (offer, _) in remx_registry::stacked(SparseKernelRef::NAME, config.name()) {
            if offer.priority >= config.operator.priority {
                let table = TABLES.open(offer.table)?;
                // SAFETY: the item belongs to the table.
                let taken = unsafe { table.prepare()(offer.item, request) }.into_result()?;
                kernels.extend(taken.into_option().map(|kernel| Self { table, kernel }));
            }
        }
        Ok(kernels)
    }
}

/// What runs a call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Handler {
    /// One of its sparse kernels.
    Sparse(usize),
    /// The operator's own kernel, or the calls of its body.
    Own,
    /// The best dense kernel, on converted copies of any sparse operands.
    Dense,
}

impl Prepared {
    pub fn has_sparse_kernel(&self) -> bool {
        !self.sparse_kernels.is_empty()
    }

    /// Who takes these inputs, and the outputs' storage. `wished` is that of the destinations.
    pub fn choose_handler(
        &self,
        inputs: &[StorageKind],
        wished: &[StorageKind],
    ) -> Result<(Handler, Vec<StorageKind>)> {
        let Config { operator, instance, .. } = &*self.config;
        let sparse = self.sparse_kernels.iter().enumerate().map(|(index, sparse)| {
            (Handler::Sparse(index), sparse.table.infer_storage(), &sparse.kernel.state)
        });
        let own = (Handler::Own, operator.table.infer_storage(), &instance.state);
        let mut wished = wished.to_vec();
        wished.resize(self.outputs.len(), StorageKind::UNKNOWN);
        let (mut chosen, mut outputs) = (Handler::Dense, wished.clone());
        for (handler, rule, state) in sparse.chain(self.config.has_rules().then_some(own)) {
            // A rule that declines may still say what the dense kernel's results become.
            if handler != Handler::Own {
                outputs.clone_from(&wished);
            }
            // SAFETY: each state is given to the rule of its own table.
            let taken = unsafe { rule(state, inputs.into(), (&mut outputs[..]).into()) };
            if taken.into_result().map_err(|error| self.config.blame(error))? {
                chosen = handler;
                break;
            }
        }
        let dense = outputs.iter_mut().filter(|kind| !kind.is_sparse());
        dense.for_each(|kind| *kind = StorageKind::DENSE);
        Ok((chosen, outputs))
    }
}
