//! The tape of eager calls, and its backward pass.

mod aliases;
mod backward;
mod function;
mod history;
mod pass;
mod record;
mod tap;
mod tape;

pub(crate) use aliases::Aliases;
pub use backward::{Head, backward, gradients};
pub(crate) use backward::{fit_head, gradients_or_zero};
pub use function::{Function, record_function};
pub use history::symbol_of;
pub(crate) use record::{apply, link, out_of_the_way, record, record_view};
pub(crate) use tap::Tap;
pub(crate) use tape::{Entry, Operation, Origin, Reach, TapeNode};
pub use tape::{
    Request, Tracked, gradient_of, is_gradient_fresh, mark_variable, set_gradient_fresh,
};
