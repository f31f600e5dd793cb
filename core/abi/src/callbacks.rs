use std::ffi::{c_char, c_int, c_void};

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{ArrayHandle, Frame, Object, Outcome, ROption, RStr};

/// The C API's `MXCallbackList`. The frontend owns both arrays.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct CallbackList {
    pub count: c_int,
    pub callbacks: *const *const c_void,
    pub contexts: *const *mut c_void,
}

/// The C API's `CustomOpPropCreator`. Like every callback, it returns nonzero on success.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct CustomOp {
    pub create: unsafe extern "C" fn(
        op_type: *const c_char,
        count: c_int,
        keys: *const *const c_char,
        values: *const *const c_char,
        list: *mut CallbackList,
    ) -> c_int,
}

/// A table of the host, for operators that call back into a frontend or keep state.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = CallbacksRef)))]
pub struct CallbacksTable {
    /// What `MXCustomOpRegister` was last given for this name.
    pub custom_op: extern "C" fn(op_type: RStr<'_>) -> ROption<CustomOp>,
    /// True once the frontend has begun to exit. Its delete callbacks may be gone by then.
    pub is_shutting_down: extern "C" fn() -> bool,
    /// An owned handle to an operand of a reentrant operator, or of a call with sparse operands.
    /// Outputs are counted after inputs.
    pub operand: unsafe extern "C" fn(frame: Frame, index: usize) -> Outcome<ArrayHandle>,
    /// Keeps `state` alive as long as an output, which is how it reaches the backward pass.
    /// Its value starts with a word that is unique to the plugin which made it.
    pub attach: unsafe extern "C" fn(frame: Frame, output: usize, state: Object) -> Outcome<()>,
    /// What is attached to an input, valid for the call; null if nothing is.
    #[sabi(last_prefix_field)]
    pub attached: unsafe extern "C" fn(frame: Frame, input: usize) -> *const Object,
    /// Since 1.1. Makes the kernel's further calls fail if they use this operand's storage, so that it
    /// can be lent as a slice.
    pub withdraw: unsafe extern "C" fn(frame: Frame, index: usize),
}
named_table!(CallbacksRef, "callbacks");
