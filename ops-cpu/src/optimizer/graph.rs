//! The graph that the passes edit, with this backend's layers.

pub use remx_fusion::graph::{VIEW, Value, attr};

use super::layers::Layer;

pub type Graph<'a> = remx_fusion::graph::Graph<'a, Layer>;
pub type Node = remx_fusion::graph::Node<Layer>;
pub type Op = remx_fusion::graph::Op<Layer>;
