//! A loader for libraries of another kind than remx plugins.

use std::path::Path;

use crate::{Offers, Result};

/// Offer one with [`Offers::loader`]. `MXLoadLib` asks it about each library that is no plugin.
pub trait Loader: 'static {
    /// Adds what the library provides to `offers`, or returns false if it is of another kind.
    fn load(path: &Path, offers: &mut Offers) -> Result<bool>;
}
