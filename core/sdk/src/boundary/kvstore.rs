use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, Attr, Item, KvStoreTable, Object, Outcome, RSlice, RStr, Result, StoreEntry,
    Table, guard,
};

use crate::arrays::Array;
use crate::kvstore::{Controller, Key, KvStore, Updater};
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

unsafe extern "C" fn push_pull<S: KvStore>(
    store: &Object,
    pushed: RSlice<'_, StoreEntry<'_>>,
    pulled: RSlice<'_, StoreEntry<'_>>,
) -> Outcome<()> {
    // SAFETY: the host's promise, and it lends valid handles.
    guard(|| unsafe { store.get::<S>().push_pull(own(&pushed)?, own(&pulled)?) })
}

extern "C" fn configure<S: KvStore>(_: Item, attrs: RSlice<'_, Attr>) -> Outcome<()> {
    let pairs = attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str()));
    guard(|| S::configure(&pairs.collect::<Vec<_>>()))
}

extern "C" fn is_server<S: KvStore>(_: Item) -> Outcome<bool> {
    guard(S::is_server)
}

unsafe extern "C" fn server_count<S: KvStore>(store: &Object) -> Outcome<u32> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.server_count())
}

unsafe extern "C" fn serve<S: KvStore>(
    store: &Object,
    controller: remx_abi::Controller,
) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.serve(Controller(controller)))
}

unsafe extern "C" fn send_command<S: KvStore>(
    store: &Object,
    head: i32,
    body: RStr<'_>,
) -> Outcome<()> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.send_command(head, &body))
}

unsafe extern "C" fn dead_nodes<S: KvStore>(
    store: &Object,
    nodes: i32,
    seconds: i32,
) -> Outcome<u32> {
    // SAFETY: the host's promise.
    guard(|| unsafe { store.get::<S>() }.dead_nodes(nodes, seconds))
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
        push_pull: push_pull::<S>,
        configure: configure::<S>,
        is_server: is_server::<S>,
        server_count: server_count::<S>,
        serve: serve::<S>,
        send_command: send_command::<S>,
        dead_nodes: dead_nodes::<S>,
    };
    Table::new(table.leak_into_prefix())
}
