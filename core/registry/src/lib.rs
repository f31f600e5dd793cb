//! What the loaded plugins provide. Reading it takes no lock.

mod custom_ops;
mod format;
mod loader;
mod mapping;
mod names;
mod plugin;
mod tables;

pub use custom_ops::{custom_op, register_custom_op};
pub use loader::{libraries_in, load, load_linked};
pub use plugin::{Plugin, Source, is_bundled};
pub use tables::{
    Kernel, Operator, Slot, Stack, by_role, find, generation, kernels, offers, plugins, slot,
    slots, stacked,
};

/// Shows a warning to the user.
pub fn warn(message: impl std::fmt::Display) {
    use std::io::Write;
    // Unlike `eprintln!`, this does not panic if the stream is closed.
    let _ = writeln!(std::io::stderr(), "remx: {message}");
}
