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

/// Carries out a worker's command on a server. It may re-enter the library.
#[repr(C)]
#[derive(StableAbi)]
pub struct Controller {
    pub state: Object,
    pub control: unsafe extern "C" fn(state: &Object, head: i32, body: RStr<'_>) -> Outcome<()>,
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
    /// A push and then a pull. The same array may be among both.
    pub push_pull: unsafe extern "C" fn(
        &Object,
        pushed: RSlice<'_, StoreEntry<'_>>,
        pulled: RSlice<'_, StoreEntry<'_>>,
    ) -> Outcome<()>,
    /// Settings that stand in for environment variables, from `MXInitPSEnv`.
    pub configure: unsafe extern "C" fn(item: Item, attrs: RSlice<'_, Attr>) -> Outcome<()>,
    /// Whether this process was started as a server. It is asked before any store exists.
    pub is_server: unsafe extern "C" fn(item: Item) -> Outcome<bool>,
    pub server_count: unsafe extern "C" fn(&Object) -> Outcome<u32>,
    /// Runs a server until the workers have finished.
    pub serve: unsafe extern "C" fn(&Object, controller: Controller) -> Outcome<()>,
    /// Returns when every server has carried it out.
    pub send_command: unsafe extern "C" fn(&Object, head: i32, body: RStr<'_>) -> Outcome<()>,
    /// How many of `nodes`, in MXNet's numbering, have been silent for that long.
    pub dead_nodes: unsafe extern "C" fn(&Object, nodes: i32, seconds: i32) -> Outcome<u32>,
}
named_table!(KvStoreRef, "key-value store");
