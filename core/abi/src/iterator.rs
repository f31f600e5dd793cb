use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{ArrayHandle, Attr, Item, Object, Outcome, ROption, RSlice, RVec, Schema};

/// The receiver owns both handles.
#[repr(C)]
#[derive(StableAbi)]
pub struct Batch {
    pub data: ArrayHandle,
    pub label: ArrayHandle,
    /// The number of each example in its source, or empty.
    pub indices: RVec<u64>,
    /// How many examples at the end only fill the batch up.
    pub padding: u32,
}

/// The offer's name is the data iterator's.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = IteratorRef)))]
pub struct IteratorTable {
    /// Only the doc and the arguments are read.
    pub describe: unsafe extern "C" fn(item: Item) -> Outcome<Schema>,
    pub create: unsafe extern "C" fn(item: Item, attrs: RSlice<'_, Attr>) -> Outcome<Object>,
    /// Starts the next epoch.
    pub reset: unsafe extern "C" fn(&Object) -> Outcome<()>,
    /// None at the end of an epoch.
    #[sabi(last_prefix_field)]
    pub next: unsafe extern "C" fn(&Object) -> Outcome<ROption<Batch>>,
}
named_table!(IteratorRef, "data iterator");
