use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{ArrayHandle, Attr, DType, Item, Outcome, PartialShape, RSlice, RStr, RString, RVec};

#[repr(C)]
#[derive(StableAbi)]
pub struct NamedArray {
    pub name: RString,
    pub array: ArrayHandle,
}

/// A symbol to rewrite. The arrays are lent.
#[repr(C)]
#[derive(StableAbi)]
pub struct PassCall<'a> {
    pub json: RStr<'a>,
    pub options: RSlice<'a, Attr>,
    /// For each output of each node, in the order of the JSON; empty if the user skips inference.
    pub shapes: RSlice<'a, PartialShape>,
    pub dtypes: RSlice<'a, DType>,
    /// Those that the user gave.
    pub arguments: RSlice<'a, NamedArray>,
    pub states: RSlice<'a, NamedArray>,
}

/// The rewritten symbol, and the values of variables that are new or changed.
#[repr(C)]
#[derive(StableAbi)]
pub struct PassResult {
    pub json: RString,
    pub arguments: RVec<NamedArray>,
    pub states: RVec<NamedArray>,
}

/// A graph pass or partitioner. The offer's name is the backend that `optimize_for` is given.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PassRef)))]
pub struct PassTable {
    #[sabi(last_prefix_field)]
    pub run: unsafe extern "C" fn(item: Item, call: &PassCall<'_>) -> Outcome<PassResult>,
}
named_table!(PassRef, "graph pass");
