//! The tape of eager calls, and its backward pass.

mod backward;
mod function;
mod record;
mod tape;

pub(crate) use backward::fit_head;
pub use backward::{Head, backward, gradients};
pub use function::{Function, record_function};
pub(crate) use record::{apply, record, record_view};
pub(crate) use tape::{Entry, Operation, TapeNode};
pub use tape::{
    Request, Tracked, gradient_of, is_gradient_fresh, mark_variable, set_gradient_fresh,
};
