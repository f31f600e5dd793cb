//! What differs between Linux, macOS and Windows, behind one interface.
//!
//! Each module has one file for each system, with the same names. Other crates have no code for a system.

pub mod file;
pub mod library;
pub mod memory;
pub mod process;

/// As users write its name.
pub const SYSTEM: &str = match () {
    () if cfg!(windows) => "Windows",
    () if cfg!(target_os = "macos") => "macOS",
    () => "Linux",
};
