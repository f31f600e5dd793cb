use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{Item, KvStoreTable, Object, Outcome, RSlice, Result, StoreEntry, Table, guard};

use crate::arrays::Array;
use crate::kvstore::{Key, KvStore, Updater};

extern "C" fn create<S: KvStore>(_: Item) -> Outcome<Object> {
    guard(|| S::create().map(Object::new))
}

/// # Safety
/// The handles must be valid.
unsafe fn own(entries: &[StoreEntry]) -> Result<Vec<(Key, Array)>> {
    let own_one = |&StoreEntry { key, array }| {
        let key =
            if key.is_text { Key::Text(key.text.to_string()) } else { Key::Number(key.number) };
        // SAFETY: the caller's promise.
        Ok((key, unsafe { Array::alias_of(array) }?))
    };
    entries.iter().map(own_one).collect()
}

macro_rules! with_entries {
    ($($method:ident),*) => {$(
        unsafe extern "C" fn $method<S: KvStore>(store: &Object, entries: RSlice<'_, StoreEntry<'_>>) -> Outcome<()> {
            // SAFETY: the host's promise, and it lends valid handles.
            guard(|| unsafe { store.get::<S>().$method(own(&entries)?) })
        }
    )*};
}
with_entries!(init, push, pull);

unsafe extern "C" fn set_updater<S: KvStore>(
    store: &Object,
    updater: remx_abi::Updater,
) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.set_updater(Updater(updater)))
}

unsafe extern "C" fn group<S: KvStore>(store: &Object) -> Outcome<[u32; 2]> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.group())
}

unsafe extern "C" fn barrier<S: KvStore>(store: &Object) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.barrier())
}

pub(crate) fn table<S: KvStore>() -> Table {
    let table = KvStoreTable {
        create: create::<S>,
        init: init::<S>,
        push: push::<S>,
        pull: pull::<S>,
        set_updater: set_updater::<S>,
        group: group::<S>,
        barrier: barrier::<S>,
    };
    Table::new(table.leak_into_prefix())
}
