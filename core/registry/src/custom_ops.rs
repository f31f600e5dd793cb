//! The operators that a frontend registers with `MXCustomOpRegister`.

use arc_swap::ArcSwap;
use once_cell::sync::Lazy;
use remx_abi::CustomOp;
use rustc_hash::FxHashMap;

static CUSTOM_OPS: Lazy<ArcSwap<FxHashMap<String, CustomOp>>> = Lazy::new(ArcSwap::default);

/// Replaces an earlier one of the same name.
pub fn register_custom_op(op_type: &str, op: CustomOp) {
    CUSTOM_OPS.rcu(|known| {
        let mut known = FxHashMap::clone(known);
        known.insert(op_type.into(), op);
        known
    });
}

pub fn custom_op(op_type: &str) -> Option<CustomOp> {
    CUSTOM_OPS.load().get(op_type).copied()
}
