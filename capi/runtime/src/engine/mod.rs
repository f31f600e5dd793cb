//! Runs one kernel on the caller's thread, in order with other threads, with errors deferred.

mod execute;
pub mod external;
mod fork;
mod placement;
pub mod random;
pub mod threads;

pub(crate) use execute::{Launch, Operands, execute};
pub use external::wait_all;
pub(crate) use fork::install_fork_handlers;
pub(crate) use placement::warn_of_copies;
