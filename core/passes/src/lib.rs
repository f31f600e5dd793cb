//! For graph passes and graph optimizers: a [`Graph`] that is easy to edit, [`Pattern`]s to find in
//! it, and [`Graph::partition`].
//!
//! ```
//! use remx_passes::Graph;
//!
//! fn drop_dropout(graph: &mut Graph) -> remx_sdk::Result<()> {
//!     for id in graph.find("Dropout") {
//!         graph.replace(id.output(0), graph[id].inputs[0]);
//!     }
//!     Ok(())
//! }
//!
//! remx_sdk::register!(|offers| offers.graph_pass("drop_dropout", Graph::pass(drop_dropout)));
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
