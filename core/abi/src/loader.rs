use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Item, Offer, Outcome, ROption, RSlice, RVec};

/// Loads libraries of another kind than remx plugins.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = LoaderRef)))]
pub struct LoaderTable {
    /// What the library at `path` provides; none if it is not of this loader's kind. The host takes
    /// all of the offers or none, and asks only once about a library that it has taken.
    #[sabi(last_prefix_field)]
    pub load:
        unsafe extern "C" fn(item: Item, path: RSlice<'_, u8>) -> Outcome<ROption<RVec<Offer>>>,
}
named_table!(LoaderRef, "loader");
