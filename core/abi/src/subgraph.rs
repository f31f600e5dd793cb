use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{
    Builder, DType, Instance, Mode, Object, Outcome, PartialShape, RSlice, RSliceMut, RStr, RVec,
    ValueId,
};

/// The attribute in which an operator gets the `subgraphs` list of its JSON node, as JSON text.
pub const SUBGRAPHS: &str = "__subgraphs__";

/// A table of the host: a whole symbol, used as the inside of an operator. Each `state` is the one
/// that `open` returned, and the functions are those of [`OperatorTable`](crate::OperatorTable).
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = SubgraphsRef)))]
pub struct SubgraphsTable {
    /// The inputs are the symbol's variables, in the order of their first use.
    pub open: extern "C" fn(json: RStr<'_>) -> Outcome<Instance>,
    pub infer_shapes: unsafe extern "C" fn(
        state: &Object,
        mode: Mode,
        inputs: RSliceMut<'_, PartialShape>,
        outputs: RSliceMut<'_, PartialShape>,
    ) -> Outcome<()>,
    pub infer_types: unsafe extern "C" fn(
        state: &Object,
        mode: Mode,
        inputs: RSliceMut<'_, DType>,
        outputs: RSliceMut<'_, DType>,
    ) -> Outcome<()>,
    /// Adds the symbol and its backward pass to a graph that is being built. Returns the gradient
    /// of each input, where [`ValueId::NONE`] is zero or not wanted.
    pub gradient: unsafe extern "C" fn(
        state: &Object,
        builder: Builder,
        inputs: RSlice<'_, ValueId>,
        output_gradients: RSlice<'_, ValueId>,
        wanted: RSlice<'_, bool>,
    ) -> Outcome<RVec<ValueId>>,
    /// Adds the symbol's nodes to a graph that is being built.
    #[sabi(last_prefix_field)]
    pub call: unsafe extern "C" fn(
        state: &Object,
        builder: Builder,
        inputs: RSlice<'_, ValueId>,
    ) -> Outcome<RVec<ValueId>>,
}
named_table!(SubgraphsRef, "subgraphs");
