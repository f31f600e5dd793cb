use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, Attr, Item, KvStoreTable, Object, Outcome, RSlice, Result, StoreEntry, Table,
    guard,
};

use crate::arrays::Array;
use crate::kvstore::{Key, KvStore, Updater};
use crate::params::Attrs;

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

unsafe extern "C" fn pull_rows<S: KvStore>(
    store: &Object,
    entries: RSlice<'_, StoreEntry<'_>>,
    rows: RSlice<'_, ArrayHandle>,
) -> Outcome<()> {
    // SAFETY: the host's promise, and it lends valid handles.
    guard(|| unsafe {
        let rows = rows.iter().map(|&rows| Array::alias_of(rows)).collect::<Result<_>>()?;
        store.get::<S>().pull_rows(own(&entries)?, rows)
    })
}

unsafe extern "C" fn set_compression<S: KvStore>(
    store: &Object,
    attrs: RSlice<'_, Attr>,
) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.set_compression(&mut Attrs::new(&attrs)))
}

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
        pull_rows: pull_rows::<S>,
        set_compression: set_compression::<S>,
        set_updater: set_updater::<S>,
        group: group::<S>,
        barrier: barrier::<S>,
    };
    Table::new(table.leak_into_prefix())
}
