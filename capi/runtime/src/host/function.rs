//! Packed functions that plugins provide.

use remx_abi::{FunctionRef, Item, NamedTable, Packed, Result};

pub fn names() -> Vec<&'static str> {
    remx_registry::offers(FunctionRef::NAME).iter().map(|offer| offer.name.as_str()).collect()
}

pub struct PluginFunction {
    name: String,
    table: FunctionRef,
    item: Item,
}

impl PluginFunction {
    pub fn find(name: &str) -> Result<Self> {
        crate::host::offer(name).map(|(table, item)| Self { name: name.into(), table, item })
    }

    /// # Safety
    /// Each array among the arguments must be a valid handle.
    pub unsafe fn call(&self, arguments: &[Packed]) -> Result<Packed> {
        // SAFETY: the item belongs to the table, and the caller vouches for the handles.
        unsafe { self.table.call()(self.item, arguments.into()) }
            .into_result()
            .map_err(|error| error.within(&self.name))
    }
}
