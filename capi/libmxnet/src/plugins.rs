//! Loads and lists plugins.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint, c_void};

use remx_abi::abi_stable::library::AbiHeaderRef;
use remx_abi::{IteratorRef, NamedTable, ensure};
use remx_registry::Plugin;
use remx_runtime::host;
use serde_json::{Value, json};

use crate::ffi::{Out, Text, lasting, slot};
use crate::library::with_plugins;
use crate::operators::public_slots;

/// A library that has been built again takes the place of its old build. The 1.6 frontend passes no
/// `verbose`, so it is never read.
#[unsafe(no_mangle)]
extern "C" fn MXLoadLib(path: Text, _verbose: c_uint) -> c_int {
    with_plugins(|| host::load_plugin(path.path()?).map(drop))
}

/// As `MXLoadLib`, and lists what the library offers: `count` kinds, such as `operator`, and names.
#[unsafe(no_mangle)]
extern "C" fn RemxLoadPlugin(
    path: Text,
    count: Out<c_uint>,
    kinds: Out<*const *const c_char>,
    names: Out<*const *const c_char>,
) -> c_int {
    with_plugins(|| {
        let offers = &host::load_plugin(path.path()?)?.offers;
        count.set_count(offers.len())?;
        kinds.set(lasting::texts(offers.iter().map(|offer| offer.table.name())))?;
        names.set(lasting::texts(offers.iter().map(|offer| offer.name.as_str())))
    })
}

/// Loads the plugin that is linked into the program. `header` is the address of its symbol `remx_plugin`.
#[unsafe(no_mangle)]
extern "C" fn RemxLoadLinkedPlugin(header: *const c_void) -> c_int {
    with_plugins(|| {
        ensure!(!header.is_null(), "the plugin's header is null");
        // SAFETY: the caller passes the address of a header, which is all that the reference holds.
        let header = unsafe { std::mem::transmute::<*const c_void, AbiHeaderRef>(header) };
        host::load_linked_plugin(header).map(drop)
    })
}

/// The loaded plugins, as a JSON list.
///
/// Each has a `path`, `name`, `version`, `is_bundled`, a number for its `build`, and its `iterators`.
/// `operators` has each public name that it holds, with that operator's notes as pairs.
#[unsafe(no_mangle)]
extern "C" fn RemxListPlugins(out: Out<*const c_char>) -> c_int {
    with_plugins(|| {
        let slots = public_slots();
        let describe = |plugin: &Plugin| {
            let source = plugin.source;
            let held = slots.iter().filter(|slot| std::ptr::eq(slot.operator().source, source));
            let operators = held.map(|slot| {
                let notes = slot.operator().notes.iter().map(|it| [&*it.key, &*it.value]);
                (slot.name(), notes.collect::<Vec<_>>())
            });
            let iterators = plugin.offers.iter().filter(|it| it.table.name() == IteratorRef::NAME);
            json!({
                "path": source.path.to_string_lossy(),
                "name": source.name,
                "version": source.version,
                "is_bundled": source.is_bundled,
                "build": std::ptr::from_ref(source).addr(),
                "operators": operators.collect::<BTreeMap<_, _>>(),
                "iterators": iterators.map(|offer| offer.name.as_str()).collect::<Value>(),
            })
        };
        let plugins: Value = remx_registry::plugins().into_iter().map(describe).collect();
        out.set(slot!().text(plugins.to_string()))
    })
}
