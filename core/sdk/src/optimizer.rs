//! A backend's last pass over each graph: fusing nodes, and choosing layouts.

use remx_abi::Result;
pub use remx_abi::{
    ABSORBED, Attr, FlatGraph, FlatNode, HEAD_GRADIENTS, Mode, NewGraph, NewNode, OPAQUE, Traits,
};

use crate::Params;
use crate::expr::Formula;
use crate::params::Attrs;

/// Offer one with [`Offers::optimizer`](crate::Offers::optimizer).
pub trait Optimizer: 'static {
    /// It may call internal operators. It is asked once for each graph and set of shapes.
    fn optimize(graph: &FlatGraph) -> Result<NewGraph>;
}

/// Parses a node's attributes. A key that `P` lacks is an error.
pub fn params<P: Params>(node: &FlatNode) -> Result<P> {
    Attrs::new(&node.attrs).parse_all()
}

/// A node's body, if that is an expression which this SDK understands.
pub fn formula(node: &FlatNode) -> Option<Formula> {
    node.expression.into_option().cloned().map(Formula::from).filter(Formula::is_valid)
}
