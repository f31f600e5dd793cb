use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{
    Attr, Expression, Item, Mode, Outcome, ROption, RSlice, RStr, RString, RVec, Spec, Traits,
};

/// A call in a graph that is about to be planned. Values are indices of [`FlatGraph::specs`].
#[repr(C)]
#[derive(StableAbi)]
pub struct FlatNode<'a> {
    pub operator: RStr<'a>,
    pub attrs: RSlice<'a, Attr>,
    pub inputs: RSlice<'a, usize>,
    /// The hidden ones too.
    pub outputs: RSlice<'a, usize>,
    /// The places among `inputs` of those that it may change.
    pub mutated: RSlice<'a, usize>,
    pub traits: Traits,
    pub mode: Mode,
    /// The formula that it computes, unless a kernel of its own overrides that.
    pub expression: ROption<&'a Expression>,
    /// Of the operator, or of the kernel that overrides it.
    pub priority: i32,
}

/// A graph of known shapes and types, in which every node has a kernel.
#[repr(C)]
#[derive(StableAbi)]
pub struct FlatGraph<'a> {
    /// The inputs come first.
    pub specs: RSlice<'a, Spec>,
    pub input_count: usize,
    /// In the order in which they run.
    pub nodes: RSlice<'a, FlatNode<'a>>,
    pub outputs: RSlice<'a, usize>,
}

/// A node of an optimized graph.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct NewNode {
    /// The node that it stands for, and whose mode it has.
    pub origin: usize,
    /// Empty to keep the origin's operator and attributes, for operands of the same specs.
    pub operator: RString,
    pub attrs: RVec<Attr>,
    pub inputs: RVec<usize>,
    pub outputs: RVec<usize>,
    /// The host may keep its results until one of the graph's inputs that they come from changes.
    /// It reads only inputs and other such nodes' results.
    pub is_constant: bool,
}

/// Computes the same outputs. Each old value keeps its index and its meaning, or is left out.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct NewGraph {
    /// The old specs, and then those of the new values.
    pub specs: RVec<Spec>,
    pub nodes: RVec<NewNode>,
}

/// A backend's last pass over each graph. The offer's name is the kind of device, such as `cpu`.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = OptimizerRef)))]
pub struct OptimizerTable {
    #[sabi(last_prefix_field)]
    pub optimize: unsafe extern "C" fn(item: Item, graph: &FlatGraph<'_>) -> Outcome<NewGraph>,
}
named_table!(OptimizerRef, "graph optimizer");
