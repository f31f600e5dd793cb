use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::flags::flags;
use crate::table::named_table;
use crate::{
    Attr, DeviceKind, Expression, Item, Mode, Object, Outcome, ROption, RSlice, Spec, Tensor,
};

/// A kernel offered under this name is asked about every operator whose body is an expression.
pub const ANY_EXPRESSION: &str = "*expression";

/// The host's record of a running call. Tables of the host take it to say more about that call.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy)]
pub struct Frame(pub *const c_void);

/// The operands of one run of a kernel.
#[repr(C)]
#[derive(StableAbi)]
pub struct KernelCall<'a> {
    pub inputs: RSlice<'a, Tensor<'a>>,
    pub outputs: RSlice<'a, Tensor<'a>>,
    pub mode: Mode,
    /// The seed and the number of this draw. Zero unless the operator is random.
    pub random_key: [u64; 2],
    pub frame: Frame,
}

/// A case that a backend's kernel may take or decline.
#[repr(C)]
#[derive(StableAbi)]
pub struct KernelRequest<'a> {
    pub attrs: RSlice<'a, Attr>,
    pub inputs: RSlice<'a, Spec>,
    pub outputs: RSlice<'a, Spec>,
    pub mode: Mode,
    /// `CPU` or `GPU`. A kernel for a GPU gets all operands on one, and only queues its work.
    pub device: DeviceKind,
    /// The operator's body, if that is an expression. The indices of the inputs that it mutates
    /// follow: they receive the results that are left after the outputs.
    pub expression: ROption<&'a Expression>,
    pub mutated: RSlice<'a, usize>,
}

flags! {
    KernelFlags {
        /// A writable tensor may be exactly the memory of an input of the same shape and type.
        IN_PLACE = 0,
    }
}

/// A kernel that has taken a case.
#[repr(C)]
#[derive(StableAbi)]
pub struct PreparedKernel {
    pub state: Object,
    pub flags: KernelFlags,
}

/// Overrides the body of the operator that the offer names, if the offer has a higher priority.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = KernelRef)))]
pub struct KernelTable {
    /// Returns none to decline.
    pub prepare: unsafe extern "C" fn(
        item: Item,
        request: &KernelRequest<'_>,
    ) -> Outcome<ROption<PreparedKernel>>,
    /// The tensors have the request's shapes and types. Many threads may share one `state`.
    #[sabi(last_prefix_field)]
    pub run: unsafe extern "C" fn(state: &Object, call: &KernelCall<'_>) -> Outcome<()>,
}
named_table!(KernelRef, "kernel");
