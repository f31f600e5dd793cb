//! The types that cross the boundary between the remx host and its plugins.
//!
//! Plugin authors use `remx-sdk` instead. A plugin built once must load in every later host, so:
//!
//! - A table of functions is a prefix type and grows only at its end. Everything else is frozen.
//! - An enumeration is an integer newtype, and a reader must expect values that it does not know.
//! - A new kind of extension is a new [`NamedTable`].
//! - Whatever is passed by value belongs to the receiver; the rest is lent for the call.
//! - No panic crosses: each entry point runs its body in [`guard`].
//! - Each addition raises this crate's minor version, and says so where it stands.
//!
//! The SDK compiles more than these types into a plugin, and that is frozen too:
//!
//! - The text of a formula, as in `INPUT 0;CONSTANT 2.0;MUL 0 1;MAX 2 2:0*1,;=3`, and the name, code
//!   and meaning of each [`Primitive`].
//! - The operators that it calls by name, with their attributes: `_expression` (`formula`),
//!   `_row_expression` (`formula`, `shape`), `_reinterpret`, `_arange` (`start`, `dtype`), `sum`,
//!   `mean` and `max` (`axis`, `keepdims`) and `_copyto`.
//! - The name `_backward_NAME`, its attributes `__operands__`, `__gradients__` and `__state__`, and
//!   the operands that each of MXNet's operators gives it, which `docs/plugins.md` lists.
//! - The names of the tables, the roles, and the symbol JSON that passes and subgraphs exchange.

// abi_stable's derive macros generate these.
#![allow(non_camel_case_types, non_local_definitions, clippy::undocumented_unsafe_blocks)]

mod arrays;
mod builder;
mod callbacks;
mod derived;
mod device;
mod error;
mod expression;
mod flags;
mod function;
mod gemm;
mod iterator;
mod kernel;
mod kvstore;
mod loader;
mod notes;
mod operator;
mod optimizer;
mod pass;
mod root;
mod sparse;
mod subgraph;
mod switch;
mod table;
mod tensor;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod thread_exit;
mod twister;

pub use abi_stable;
pub use abi_stable::std_types::{ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec};
pub use arrays::*;
pub use builder::*;
pub use callbacks::*;
pub use derived::*;
pub use device::*;
pub use error::*;
pub use expression::*;
pub use function::*;
pub use gemm::*;
pub use iterator::*;
pub use kernel::*;
pub use kvstore::*;
pub use loader::*;
pub use notes::*;
pub use operator::*;
pub use optimizer::*;
pub use pass::*;
pub use root::*;
pub use sparse::*;
pub use subgraph::*;
pub use switch::*;
pub use table::*;
pub use tensor::*;
pub use twister::*;
