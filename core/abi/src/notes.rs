use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Attr, Item, Outcome, RString, RVec};

/// Since 1.1. What tools should know about the plugin's operator that has the offer's name.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = NotesRef)))]
pub struct NotesTable {
    /// Each key is one of [`note`], and may be repeated. A reader passes over keys that it does not know.
    #[sabi(last_prefix_field)]
    pub list: unsafe extern "C" fn(item: Item) -> Outcome<RVec<Attr>>,
}
named_table!(NotesRef, "notes");

/// The keys of an operator's notes.
pub mod note {
    /// What mixed precision casts its inputs to: one of [`AMP_POLICIES`].
    pub const AMP: &str = "amp";
    pub const AMP_POLICIES: [&str; 3] = ["float32", "target", "widest"];
    /// The shapes of the first inputs of a valid call, as in `2x3,3`.
    pub const CHECK_SHAPES: &str = "check_shapes";
    /// The range of each input, as in `0.5:2,0:9:whole`. The last serves the rest.
    pub const CHECK_VALUES: &str = "check_values";
    /// Parameters of a valid call, as in `mode=fast, kernel=(2, 2)`.
    pub const CHECK_PARAMS: &str = "check_params";
    /// Its gradient is by design not the derivative. The value is empty.
    pub const NOT_DERIVATIVE: &str = "not_derivative";
}

/// Since 1.1. The offer's name is that of the plugin's package. Saved models record it.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PackageRef)))]
pub struct PackageTable {
    #[sabi(last_prefix_field)]
    pub version: unsafe extern "C" fn(item: Item) -> RString,
}
named_table!(PackageRef, "package");
