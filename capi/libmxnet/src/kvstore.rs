//! Key-value stores.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Arc;

use remx_abi::{
    ArrayHandle, KvStoreRef, NamedTable, Object, Outcome, Result, StoreEntry, StoreKey, Updater,
    bail, guard,
};
use remx_runtime::autograd::NdArray;
use remx_runtime::base::Boxed;
use remx_runtime::base::key_numbers::KeyNumbers;
use remx_runtime::host::kvstore::{KvStore, Transfer};

use crate::ffi::{Handle, List, New, Out, Text, lasting, pairs, status};
use crate::library::with_plugins;

pub trait Key {
    fn get(&self) -> Result<StoreKey<'_>>;
}

impl Key for c_int {
    fn get(&self) -> Result<StoreKey<'_>> {
        Ok(StoreKey { is_text: false, number: *self, text: "".into() })
    }
}

impl Key for Text {
    fn get(&self) -> Result<StoreKey<'_>> {
        Ok(StoreKey { is_text: true, number: 0, text: Text::get(self)?.into() })
    }
}

pub fn entries<'a, K: Key>(
    count: u32,
    keys: &'a List<K>,
    arrays: &List<Handle<NdArray>>,
) -> Result<Vec<StoreEntry<'a>>> {
    let pairs = keys.get(count)?.iter().zip(arrays.get(count)?);
    pairs
        .map(|(key, array)| Ok(StoreEntry { key: key.get()?, array: ArrayHandle(array.raw()) }))
        .collect()
}

fn transfer<K: Key>(
    store: &Handle<KvStore>,
    transfer: Transfer,
    count: u32,
    keys: &List<K>,
    arrays: &List<Handle<NdArray>>,
) -> Result<()> {
    if let Transfer::Pull = transfer {
        return crate::kvstore_rows::pull(store, count, keys, arrays, true);
    }
    let (store, entries) = (store.get()?, entries(count, keys, arrays)?);
    if let Transfer::Init = transfer {
        let texts = entries.iter().filter(|entry| entry.key.is_text);
        texts.for_each(|entry| _ = store.key_numbers.of(&entry.key.text));
    }
    // SAFETY: the caller lends the handles.
    unsafe { store.transfer(transfer, &entries) }
}

/// Each function has a form for integer keys and one for strings. Work starts in the order of the
/// calls, so there is no use for a priority.
macro_rules! transfers {
    ($($name:ident, $text_name:ident($($unused:ident: $type:ty),*) = $transfer:ident;)*) => {$(
        transfers!(@one $name, c_int, $transfer, $($unused: $type),*);
        transfers!(@one $text_name, Text, $transfer, $($unused: $type),*);
    )*};
    (@one $name:ident, $key:ty, $transfer:ident, $($unused:ident: $type:ty),*) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(store: Handle<KvStore>, count: u32, keys: List<$key>, arrays: List<Handle<NdArray>>, $($unused: $type),*) -> c_int {
            status(|| transfer(&store, Transfer::$transfer, count, &keys, &arrays))
        }
    };
}
transfers! {
    MXKVStoreInit, MXKVStoreInitEx() = Init;
    MXKVStorePush, MXKVStorePushEx(_priority: c_int) = Push;
    MXKVStorePull, MXKVStorePullEx(_priority: c_int) = Pull;
}

/// Some keys, and an array for each.
type Keyed<'a, K> = (u32, &'a List<K>, &'a List<Handle<NdArray>>);

fn broadcast<K: Key>(store: &Handle<KvStore>, given: Keyed<K>, outs: Keyed<K>) -> Result<()> {
    transfer(store, Transfer::Init, given.0, given.1, given.2)?;
    transfer(store, Transfer::Pull, outs.0, outs.1, outs.2)
}

fn push_pull<K: Key>(store: &Handle<KvStore>, given: Keyed<K>, outs: Keyed<K>) -> Result<()> {
    let pushed = entries(given.0, given.1, given.2)?;
    let pulled = crate::kvstore_rows::pulled(outs.0, outs.1, outs.2, true)?;
    // SAFETY: the caller lends the handles.
    unsafe { store.get()?.push_pull(&pushed, &pulled) }
}

macro_rules! transfers_then_pull {
    ($($name:ident($key:ty) = $function:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            store: Handle<KvStore>, count: u32, keys: List<$key>, out_count: u32, out_keys: List<$key>,
            arrays: List<Handle<NdArray>>, outs: List<Handle<NdArray>>, _priority: c_int,
        ) -> c_int {
            status(|| $function(&store, (count, &keys, &arrays), (out_count, &out_keys, &outs)))
        }
    )*};
}
transfers_then_pull! {
    MXKVStoreBroadcast(c_int) = broadcast;
    MXKVStoreBroadcastEx(Text) = broadcast;
    MXKVStorePushPull(c_int) = push_pull;
    MXKVStorePushPullEx(Text) = push_pull;
}

type Update<K> = Option<
    unsafe extern "C" fn(key: K, pushed: ArrayHandle, stored: ArrayHandle, context: *mut c_void),
>;

type MXKVStoreUpdater = Update<c_int>;
type MXKVStoreStrUpdater = Update<*const c_char>;

struct Callbacks {
    by_number: MXKVStoreUpdater,
    by_text: MXKVStoreStrUpdater,
    context: *mut c_void,
    key_numbers: Arc<KeyNumbers>,
}

// SAFETY: MXNet calls an updater from any thread too.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

unsafe extern "C" fn update(
    state: &Object,
    key: StoreKey<'_>,
    pushed: ArrayHandle,
    stored: ArrayHandle,
) -> Outcome<()> {
    // SAFETY: the state was made with this function, the callbacks are the caller's, and both
    // handles are ours to pass on or free.
    guard(|| unsafe {
        let &Callbacks { by_number, by_text, context, ref key_numbers } = state.get();
        match (key.is_text, by_number, by_text) {
            (false, Some(update), _) => update(key.number, pushed, stored, context),
            (true, _, Some(update)) => {
                update(CString::new(key.text.as_str())?.as_ptr(), pushed, stored, context)
            }
            (true, Some(update), None) => {
                update(key_numbers.of(&key.text), pushed, stored, context)
            }
            _ => {
                NdArray::free(pushed.0).and(NdArray::free(stored.0))?;
                bail!("the updater does not take this type of key");
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSetUpdaterEx(
    store: Handle<KvStore>,
    by_number: MXKVStoreUpdater,
    by_text: MXKVStoreStrUpdater,
    context: *mut c_void,
) -> c_int {
    status(|| {
        let key_numbers = store.get()?.key_numbers.clone();
        store.get()?.set_updater(Updater {
            state: Object::new(Callbacks { by_number, by_text, context, key_numbers }),
            update,
        })
    })
}

/// For a string key the updater gets its place among the keys that have been initialized.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSetUpdater(
    store: Handle<KvStore>,
    by_number: MXKVStoreUpdater,
    context: *mut c_void,
) -> c_int {
    MXKVStoreSetUpdaterEx(store, by_number, None, context)
}

/// The settings are `type`, which must be 2bit, and `threshold`.
#[unsafe(no_mangle)]
extern "C" fn MXKVStoreSetGradientCompression(
    store: Handle<KvStore>,
    count: u32,
    keys: List<Text>,
    values: List<Text>,
) -> c_int {
    status(|| store.get()?.set_compression(&pairs(count, &keys, &values)?))
}

/// MXNet takes any name as a local store's, unless it asks for more than one process or for GPUs
/// (`src/kvstore/kvstore.cc`). Any name with `dist` in it is a distributed store's.
fn known_kind(name: &str) -> String {
    let name = name.to_lowercase();
    let is_offered = remx_registry::find(KvStoreRef::NAME, &name).is_some();
    if !is_offered && name.contains("dist") {
        return if name.contains("_async") { "dist_async" } else { "dist_sync" }.into();
    }
    if is_offered || name.contains("nccl") {
        return name;
    }
    let local = if name.contains("device") { "device" } else { "local" };
    remx_registry::warn(format_args!("there is no key-value store '{name}', so '{local}' is used"));
    local.into()
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreCreate(kind: Text, out: New<KvStore>) -> c_int {
    with_plugins(|| out.hand(KvStore::create(&known_kind(kind.get()?))?))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreFree(store: Handle<KvStore>) -> c_int {
    status(|| store.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetType(store: Handle<KvStore>, out: Out<*const c_char>) -> c_int {
    status(|| out.set(lasting::text(store.get()?.kind())))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetRank(store: Handle<KvStore>, out: Out<c_int>) -> c_int {
    status(|| out.set_count(store.get()?.group()?[0] as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreGetGroupSize(store: Handle<KvStore>, out: Out<c_int>) -> c_int {
    status(|| out.set_count(store.get()?.group()?[1] as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStoreBarrier(store: Handle<KvStore>) -> c_int {
    status(|| store.get()?.barrier())
}
