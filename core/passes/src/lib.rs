//! For graph passes: a symbol as a [`Graph`] that is easy to edit, and [`Graph::partition`].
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
mod graph;
mod json;
mod node;
mod partition;
mod select;

pub use graph::Graph;
pub use json::subgraphs;
pub use node::{Entry, Inferred, Node, NodeId};
pub use partition::{Candidate, Ports};
pub use select::Selector;
