use abi_stable::StableAbi;

use crate::flags::flags;
use crate::table::named_table;
use crate::{
    Builder, ComposeCall, DType, Expression, GradientCall, Item, KernelCall, Object, Outcome,
    ROption, RSlice, RSliceMut, RString, RVec, StorageKind, ValueId,
};

/// A parameter as the frontend wrote it.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attr {
    pub key: RString,
    pub value: RString,
}

impl Attr {
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into().into(), value: value.into().into() }
    }
}

/// An input or a parameter, as the frontends list it.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct Argument {
    pub name: RString,
    /// In MXNet's spelling, which the frontends parse: `int, optional, default='1'`.
    pub type_info: RString,
    pub doc: RString,
}

/// What is true of an operator whatever its parameters are.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default)]
pub struct Schema {
    pub aliases: RVec<RString>,
    pub doc: RString,
    pub arguments: RVec<Argument>,
    /// The parameter that the host sets to the number of inputs, or empty.
    pub count_parameter: RString,
    /// How many of the symbols that it is composed with are its [`SUBGRAPHS`](crate::SUBGRAPHS).
    pub graph_inputs: u32,
    /// One of [`role`], or empty.
    pub role: RString,
    /// Only compositions and gradients may call it. The frontends do not see it.
    pub internal: bool,
}

/// The jobs for which the host needs an operator, and the parameters that it passes.
pub mod role {
    /// No input. `shape`, `dtype`, `value`; the host gives the output's shape and type.
    pub const FILL: &str = "fill";
    /// Copies the input into an output of the same shape and any type.
    pub const COPY: &str = "copy";
    /// Adds any number of inputs of one shape.
    pub const SUM: &str = "sum";
    /// `axis`, `begin`, `end`.
    pub const SLICE: &str = "slice";
    /// `shape`, with MXNet's codes 0 to -4, and `reverse`.
    pub const RESHAPE: &str = "reshape";
    /// Applies the symbol whose JSON is the attribute `subgraph`.
    pub const SUBGRAPH: &str = "subgraph";
    /// No parameter. The input's elements in the shape that the host gives for the output.
    pub const REINTERPRET: &str = "reinterpret";
    /// `stype`. It must have a sparse kernel for every pair of storage kinds.
    pub const CAST_STORAGE: &str = "cast storage";
    /// No job: the operator is found by its name, but left out of the frontends' lists.
    pub const UNLISTED: &str = "unlisted";
}

flags! {
    /// The state that a call is made in.
    Mode {
        TRAINING = 0,
        /// Scalars and empty arrays exist. Without it a result of rank 0 has shape `(1,)`.
        NUMPY = 1,
        /// Its new outputs go to a GPU.
        GPU = 2,
        /// Since 1.1. A forward pass in training that autograd records, or that an executor runs.
        LEARNING = 3,
    }
}

flags! {
    PortFlags {
        /// An input that the operator may change: an auxiliary state.
        MUTATED = 0,
        /// An output that the user does not see. These come last.
        HIDDEN = 1,
    }
}

/// An input or an output.
#[repr(C)]
#[derive(StableAbi, Clone, Debug)]
pub struct Port {
    pub name: RString,
    pub flags: PortFlags,
    /// Attributes for the variable that feeds this input, where it has none of that key.
    pub variable_attrs: RVec<Attr>,
}

flags! {
    /// What an operator has, and what it asks of the host.
    Traits {
        /// Its body is [`OperatorTable::expression`]. It has `run` as well.
        EXPRESSION = 0,
        /// Its body is [`OperatorTable::compose`], and it has no `run`.
        COMPOSITION = 1,
        /// It has [`OperatorTable::gradient`]. A composition without one gets its body's.
        GRADIENT = 2,
        /// It has no shape rule: the host finds the output shapes by tracing the composition.
        TRACED_SHAPES = 3,
        /// Each call gets a new [`KernelCall::random_key`].
        RANDOM = 4,
        /// Output 0 has the bytes of input 0, so a plan may share the memory and skip the call.
        SAME_BYTES = 5,
        /// It calls back into the frontend, so the host holds no lock while it runs.
        REENTRANT = 6,
        /// Its instance has a life of its own, so the host configures one for each eager call, and
        /// for each node of each executor and cached operator.
        STATEFUL = 7,
        /// A composition whose calls, or output shapes, depend on elements. The host runs each
        /// call as it is made, and its gradient is that of the calls.
        READS_DATA = 8,
        /// Its storage rule may give sparse outputs for dense inputs.
        MAKES_SPARSE = 9,
        /// Its `run` takes dense operands wherever they are, so the host copies none to the CPU.
        ANY_DEVICE = 10,
        /// Since 1.1. It has [`OperatorTable::update_statistics`].
        KEEPS_STATISTICS = 11,
        /// Since 1.1. A call waits until `participants` calls with its `key` have been made, which are
        /// two of its attributes. Each then runs with the sum of their first inputs in place of its own.
        ALL_REDUCES = 12,
    }
}

/// An operator with its parameters parsed.
#[repr(C)]
#[derive(StableAbi)]
pub struct Instance {
    pub state: Object,
    pub inputs: RVec<Port>,
    pub outputs: RVec<Port>,
    pub traits: Traits,
}

/// None for an unknown rank; -1 for an unknown dimension.
pub type PartialShape = ROption<RVec<i64>>;

/// The offer's name is the operator's. Each `state` is the one that `configure` returned.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = OperatorRef)))]
pub struct OperatorTable {
    pub describe: unsafe extern "C" fn(item: Item) -> Outcome<Schema>,
    /// Rewrites attributes that MXNet `version` (10901 is 1.9.1) saved into today's.
    pub upgrade:
        unsafe extern "C" fn(item: Item, version: u32, attrs: RVec<Attr>) -> Outcome<RVec<Attr>>,
    /// Keys like `__lr_mult__` are notes on the node, which an operator may ignore.
    pub configure: unsafe extern "C" fn(item: Item, attrs: RSlice<'_, Attr>) -> Outcome<Instance>,
    /// Fills in what follows from what is known, in either direction. A conflict is an error.
    pub infer_shapes: unsafe extern "C" fn(
        state: &Object,
        mode: Mode,
        inputs: RSliceMut<'_, PartialShape>,
        outputs: RSliceMut<'_, PartialShape>,
    ) -> Outcome<()>,
    /// As `infer_shapes`, with [`DType::UNKNOWN`].
    pub infer_types: unsafe extern "C" fn(
        state: &Object,
        mode: Mode,
        inputs: RSliceMut<'_, DType>,
        outputs: RSliceMut<'_, DType>,
    ) -> Outcome<()>,
    /// The formula for inputs of these types.
    pub expression:
        unsafe extern "C" fn(state: &Object, inputs: RSlice<'_, DType>) -> Outcome<Expression>,
    /// Emits the body, and returns a value for each output.
    pub compose:
        unsafe extern "C" fn(state: &Object, call: &ComposeCall<'_>) -> Outcome<RVec<ValueId>>,
    /// As `compose`, for a kernel on a device that has none for it. No values decline.
    pub lower:
        unsafe extern "C" fn(state: &Object, call: &ComposeCall<'_>) -> Outcome<RVec<ValueId>>,
    /// Emits the gradient, and returns a value for each input; [`ValueId::NONE`] is zero.
    pub gradient:
        unsafe extern "C" fn(state: &Object, call: &GradientCall<'_>) -> Outcome<RVec<ValueId>>,
    /// A [`StorageRule`](crate::StorageRule). A composition that takes the operands gets the
    /// storage that its body gives.
    pub infer_storage: unsafe extern "C" fn(
        state: &Object,
        inputs: RSlice<'_, StorageKind>,
        outputs: RSliceMut<'_, StorageKind>,
    ) -> Outcome<bool>,
    /// The plain CPU kernel. It fills every output.
    #[sabi(last_prefix_field)]
    pub run: unsafe extern "C" fn(state: &Object, call: &KernelCall<'_>) -> Outcome<()>,
    /// Since 1.1. Emits the calls that follow the operator in [`Mode::LEARNING`], and change its
    /// mutated inputs. `values` are its inputs and then its outputs.
    pub update_statistics: unsafe extern "C" fn(
        state: &Object,
        builder: Builder,
        values: RSlice<'_, ValueId>,
    ) -> Outcome<()>,
}
named_table!(OperatorRef, "operator");
