//! Runs kernels on the caller's thread, in order with other threads, with errors deferred.

mod execute;
pub mod external;
mod failure;
pub(crate) mod fork;
mod locks;
mod mutex;
mod placement;
pub mod random;
pub mod threads;

pub(crate) use execute::{Operands, copy, execute, execute_sparse, transfer};
pub use failure::wait_all;
pub(crate) use failure::{Failure, Spoilage, mark_written, raise};
pub(crate) use locks::Claims;
pub(crate) use mutex::Mutex;
pub(crate) use placement::warn_of_copies;
