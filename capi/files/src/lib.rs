//! How files are named, opened and saved, whatever they hold. For the host and the iterators.

mod foreign;
mod input;
mod location;
mod save;

pub use foreign::refuse_foreign;
pub use input::Input;
pub use location::{create, local_path, path_to_read};
pub use save::{Staged, commit, save};
