use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{ArrayHandle, Attr, Item, Object, Outcome, RSlice, RStr};

/// MXNet keys are integers or strings.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct StoreKey<'a> {
    pub is_text: bool,
    pub number: i32,
    pub text: RStr<'a>,
}

/// A key with one of its arrays. A key is repeated for each device.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct StoreEntry<'a> {
    pub key: StoreKey<'a>,
    pub array: ArrayHandle,
}

/// Applies a pushed value to the stored one. It takes both handles, and may re-enter the library.
#[repr(C)]
#[derive(StableAbi)]
pub struct Updater {
    pub state: Object,
    pub update: unsafe extern "C" fn(
        state: &Object,
        key: StoreKey<'_>,
        pushed: ArrayHandle,
        stored: ArrayHandle,
    ) -> Outcome<()>,
}

/// The offer's name is the type that `MXKVStoreCreate` is given, in lower case.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = KvStoreRef)))]
pub struct KvStoreTable {
    pub create: unsafe extern "C" fn(item: Item) -> Outcome<Object>,
    pub init: unsafe extern "C" fn(&Object, entries: RSlice<'_, StoreEntry<'_>>) -> Outcome<()>,
    pub push: unsafe extern "C" fn(&Object, entries: RSlice<'_, StoreEntry<'_>>) -> Outcome<()>,
    pub pull: unsafe extern "C" fn(&Object, entries: RSlice<'_, StoreEntry<'_>>) -> Outcome<()>,
    /// As `pull` into row-sparse arrays, with an array of the wanted rows for each entry.
    pub pull_rows: unsafe extern "C" fn(
        &Object,
        entries: RSlice<'_, StoreEntry<'_>>,
        rows: RSlice<'_, ArrayHandle>,
    ) -> Outcome<()>,
    pub set_compression: unsafe extern "C" fn(&Object, attrs: RSlice<'_, Attr>) -> Outcome<()>,
    pub set_updater: unsafe extern "C" fn(&Object, updater: Updater) -> Outcome<()>,
    /// This worker's rank, and the number of workers.
    pub group: unsafe extern "C" fn(&Object) -> Outcome<[u32; 2]>,
    /// Returns when every worker has called it.
    #[sabi(last_prefix_field)]
    pub barrier: unsafe extern "C" fn(&Object) -> Outcome<()>,
}
named_table!(KvStoreRef, "key-value store");
