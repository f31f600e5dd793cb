//! The host's `derived values` table.

use std::sync::Arc;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{DerivedTable, Frame, Object, RSlice, Table};

use super::callbacks::operands;
use crate::engine::Operands;

unsafe extern "C" fn find(frame: Frame, input: usize, key: RSlice<'_, u8>) -> *const Object {
    // SAFETY: the plugin vouches for the frame.
    let Operands { inputs, lent, .. } = unsafe { operands(frame) };
    let value = inputs.get(input).and_then(|input| input.derived::<Object>(&key));
    let address = value.as_ref().map_or(std::ptr::null(), Arc::as_ptr);
    lent.borrow_mut().extend(value);
    address
}

unsafe extern "C" fn keep(
    frame: Frame,
    input: usize,
    key: RSlice<'_, u8>,
    value: Object,
) -> *const Object {
    // SAFETY: the plugin vouches for the frame.
    let Operands { inputs, lent, lends_arrays, .. } = unsafe { operands(frame) };
    let value = Arc::new(value);
    // A kernel that has its operands as arrays may have changed them since it read them.
    if let Some(input) = inputs.get(input).filter(|_| !lends_arrays) {
        input.keep_derived(&key, value.clone());
    }
    let address = Arc::as_ptr(&value);
    lent.borrow_mut().push(value);
    address
}

pub(super) fn table() -> Table {
    Table::new(DerivedTable { find, keep }.leak_into_prefix())
}
