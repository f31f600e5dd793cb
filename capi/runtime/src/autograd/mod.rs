//! The tape, the calls that a frontend makes on it, and its backward pass.

mod aliases;
mod backward;
mod borrowing;
mod caller;
mod function;
mod history;
mod invoke;
mod live;
mod ndarray;
mod pass;
mod tape;
mod variable;
pub mod views;

use aliases::Aliases;
pub(crate) use backward::backward_into;
pub use backward::{Head, backward, gradients};
pub use borrowing::{Use, invoke_borrowing};
pub(crate) use caller::Caller;
pub use function::{Function, record_function};
pub use history::symbol_of;
pub(crate) use invoke::Invocation;
pub use invoke::invoke;
pub(crate) use live::LiveTracer;
pub use ndarray::NdArray;
pub(crate) use tape::Origin;
pub use tape::Tracked;
use tape::{Entry, Operation, Reach, TapeNode};
pub use variable::{Request, gradient_of, is_gradient_fresh, mark_variable, set_gradient_fresh};
