//! A whole symbol as one node.

use remx_sdk::StorageKind;
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::subgraph::Subgraph;

use crate::body::Graphs;

struct Cached(Subgraph);

impl Cached {
    /// The other attributes tune MXNet's own scheduling.
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let Graphs(mut graphs) = Params::parse(attrs)?;
        let graph = graphs
            .pop()
            .map_or_else(|| Subgraph::open(&attrs.parse::<String>("subgraph", None)?), Ok);
        graph.map(Self)
    }
}

#[operator]
impl Operator for Cached {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types)
    }

    fn storage(&self, _: &[StorageKind], _: &mut [StorageKind]) -> Result<bool> {
        Ok(true)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(self.0.call(forward.inputs().iter().copied()))
    }
}

register!(|offers| {
    for name in ["_CachedOp", "_CachedOpThreadSafe"] {
        let definition = Definition::new(name)
            .doc("Applies the symbol whose JSON is the attribute `subgraph`.")
            .inputs(["data[]: The symbol's variables, in the order of `list_inputs`."]);
        let definition = if name == "_CachedOp" {
            definition.role(remx_sdk::role::SUBGRAPH)
        } else {
            definition
        };
        offers.operator_with(definition, Cached::parse);
    }
});
