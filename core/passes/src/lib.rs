//! For graph passes and graph optimizers: a [`Graph`] that is easy to edit, [`Pattern`]s to find in
//! it, and [`Graph::partition`].
//!
//! ```
//! use remx_passes::Graph;
//! use remx_sdk::Result;
//! use remx_sdk::pass::{GraphPass, Rewrite};
//!
//! struct DropDropout;
//!
//! impl GraphPass for DropDropout {
//!     fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
//!         let mut graph = Graph::read(rewrite)?;
//!         for id in graph.find("Dropout") {
//!             graph.replace(id.output(0), graph[id].inputs[0]);
//!         }
//!         graph.write(rewrite)
//!     }
//! }
//! ```

mod cycles;
mod edit;
mod fusion;
mod graph;
mod json;
mod node;
mod order;
mod partition;
mod pattern;
mod select;
mod typed;

pub use edit::LAYERS;
pub use graph::{Graph, Reads};
pub use json::subgraphs;
pub use node::{Entry, Inferred, Node, NodeId};
pub use partition::{Candidate, Ports};
pub use pattern::{Match, NodeTest, Pattern};
pub use select::Selector;
pub use typed::{EXPRESSION, Origin, VIEW};
