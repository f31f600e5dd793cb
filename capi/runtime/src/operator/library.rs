//! Which plugin a kernel comes from.

use remx_abi::Table;

use super::{Handler, Prepared};

impl Prepared {
    /// The file of the library whose code runs the call. None if a new build has replaced it.
    pub fn library(&self, handler: Handler) -> Option<String> {
        let offering = |table: Table| {
            let is_it = |offer: &remx_abi::Offer| offer.table.address() == table.address();
            let mut plugins = remx_registry::plugins().into_iter();
            plugins.find(|plugin| plugin.offers.iter().any(is_it)).map(|plugin| plugin.source)
        };
        let source = match (handler, &self.kernel) {
            (Handler::Sparse(index), _) => offering(Table::new(self.sparse_kernels[index].table))?,
            (Handler::Dense, Some((table, _))) => offering(Table::new(*table))?,
            _ => self.config.operator.source,
        };
        Some(source.path.to_string_lossy().into_owned())
    }
}
