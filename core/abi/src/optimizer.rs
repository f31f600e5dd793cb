use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{
    Attr, Expression, Item, Mode, Outcome, ROption, RSlice, RStr, RString, RVec, Spec, Traits,
};

/// Since 1.1. The name of the node between the forward and the backward pass of a training graph. It
/// takes the outputs and gives their gradients, and is [`Traits::REENTRANT`], so no node moves past it.
/// What is made before it and read after it is saved.
pub const HEAD_GRADIENTS: &str = "_head_gradients";

/// Since 1.1. The name of a node that the host runs by itself, such as one with sparse operands.
pub const OPAQUE: &str = "_opaque";

/// Since 1.1. An attribute of a [`NewNode`] that the host takes off: the other old nodes that it stands
/// for, as in `3,4`. The node then bears their layers' names too.
pub const ABSORBED: &str = "__absorbed__";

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

/// A last pass over each graph. The offer's name is the kind of device, such as `cpu`. All offers for a
/// device run, in order of priority.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = OptimizerRef)))]
pub struct OptimizerTable {
    #[sabi(last_prefix_field)]
    pub optimize: unsafe extern "C" fn(item: Item, graph: &FlatGraph<'_>) -> Outcome<NewGraph>,
}
named_table!(OptimizerRef, "graph optimizer");
