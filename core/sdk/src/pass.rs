//! A graph pass or partitioner, which `optimize_for` finds by name.
//!
//! The crate `remx-passes` turns the JSON into a graph that is easy to edit and to partition.

use crate::arrays::Array;
use crate::{DType, Result};

/// A symbol that is being rewritten.
pub struct Rewrite {
    /// The symbol. The pass replaces it.
    pub json: String,
    /// The keyword arguments of `optimize_for`.
    pub options: Vec<(String, String)>,
    /// For output `i` of node `n`, at `node_row_ptr[n] + i`; empty if the user skips inference.
    /// None is an unknown rank, and a dimension may be [`UNKNOWN`](crate::UNKNOWN).
    pub shapes: Vec<Option<Vec<i64>>>,
    /// As `shapes`, with [`DType::UNKNOWN`].
    pub dtypes: Vec<DType>,
    /// The values that the user gave.
    pub arguments: Vec<(String, Array)>,
    pub states: Vec<(String, Array)>,
    /// The values of variables that the pass adds or changes.
    pub new_arguments: Vec<(String, Array)>,
    pub new_states: Vec<(String, Array)>,
}

/// Offer one with [`Offers::graph_pass`](crate::Offers::graph_pass).
pub trait GraphPass: Send + Sync + 'static {
    /// Replaces `rewrite.json`. An error leaves the user's symbol as it was.
    fn run(&self, rewrite: &mut Rewrite) -> Result<()>;
}
