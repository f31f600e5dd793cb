//! An operator on its way to a kernel: first with its parameters, then with its shapes and types.

mod config;
mod fact;
mod library;
mod prepared;
mod storage;

pub use config::by_name;
pub(crate) use config::{Config, SHORT_KEYS, by_role};
pub(crate) use fact::{Fact, to_known, to_partial};
pub(crate) use prepared::Prepared;
pub(crate) use storage::Handler;
