//! The types of C arguments and results.
//!
//! Only a C caller can make a value of an argument type, and it vouches for what that points to.
//! So their methods are safe, and refuse the one thing that can be seen: a null pointer.

mod arguments;
pub mod lasting;
mod slot;
mod status;

pub use arguments::{Handle, List, New, NewList, Out, Text, pairs};
pub(crate) use slot::slot;
pub use slot::{Slot, c_string};
pub use status::{MXGetLastError, set_last_error, status};
