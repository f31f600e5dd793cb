use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::{ArrayHandle, Attr, Mode, Outcome, RSlice, RStr, RVec, Spec};

/// A tensor in the graph that is being built.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub u32);

impl ValueId {
    pub const NONE: Self = Self(u32::MAX);
}

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = BuilderRef)))]
pub struct BuilderTable {
    /// Adds a node and returns all of its outputs. `outputs` is empty, or says what they must be.
    pub call: unsafe extern "C" fn(
        graph: *mut c_void,
        operator: RStr<'_>,
        attrs: RSlice<'_, Attr>,
        inputs: RSlice<'_, ValueId>,
        outputs: RSlice<'_, Spec>,
    ) -> Outcome<RVec<ValueId>>,
    /// An owned handle to a value. Only for [`Traits::READS_DATA`](crate::Traits::READS_DATA).
    pub read: unsafe extern "C" fn(graph: *mut c_void, value: ValueId) -> Outcome<ArrayHandle>,
    /// Makes a lent array a value. As `read`, only for an operator that reads data.
    pub constant: unsafe extern "C" fn(graph: *mut c_void, array: ArrayHandle) -> Outcome<ValueId>,
    #[sabi(last_prefix_field)]
    pub spec: unsafe extern "C" fn(graph: *mut c_void, value: ValueId) -> Outcome<Spec>,
    /// Since 1.1. Adds the backward pass of the nodes that lead from `inputs` to `outputs`, which run
    /// again for it. Returns each input's gradient, where [`ValueId::NONE`] is zero.
    pub differentiate: unsafe extern "C" fn(
        graph: *mut c_void,
        outputs: RSlice<'_, ValueId>,
        output_gradients: RSlice<'_, ValueId>,
        inputs: RSlice<'_, ValueId>,
    ) -> Outcome<RVec<ValueId>>,
}

/// The host's graph builder. It is valid during the call that got it, on that thread.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Builder {
    pub graph: *mut c_void,
    pub table: BuilderRef,
    pub mode: Mode,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct ComposeCall<'a> {
    pub builder: Builder,
    pub inputs: RSlice<'a, ValueId>,
    /// What inference gave; empty if the host is tracing the body to find out.
    pub outputs: RSlice<'a, Spec>,
}

#[repr(C)]
#[derive(StableAbi)]
pub struct GradientCall<'a> {
    pub builder: Builder,
    pub inputs: RSlice<'a, ValueId>,
    pub outputs: RSlice<'a, ValueId>,
    /// One for each visible output.
    pub output_gradients: RSlice<'a, ValueId>,
    /// Which inputs need a gradient. The host drops whatever is emitted for the others.
    pub wanted: RSlice<'a, bool>,
}
