//! The host as plugins see it, the loading of plugins, and the kinds of offer that are no operators.

mod arrays;
mod callbacks;
mod derived;
pub mod function;
pub mod iterator;
pub mod kvstore;
pub mod passes;
pub mod profiler_commands;
pub mod rtc;
mod subgraphs;
mod twisters;

use std::path::Path;
use std::sync::LazyLock;

use arrays::{hand_out, take_array};
pub use callbacks::{is_shutting_down, notify_shutdown};
use remx_abi::abi_stable::library::AbiHeaderRef;
use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Host, HostRef, Item, NamedTable, Offer, Outcome, ROption, RStr, Result, Table, Task, bail,
    guard,
};
use remx_registry::Plugin;

use crate::engine::{install_fork_handlers, threads};

static TABLES: LazyLock<[Table; 5]> = LazyLock::new(|| {
    [arrays::table(), callbacks::table(), derived::table(), subgraphs::table(), twisters::table()]
});

extern "C" fn table(name: RStr<'_>) -> ROption<Table> {
    TABLES.iter().find(|table| name == table.name()).copied().into()
}

extern "C" fn find(kind: RStr<'_>, name: RStr<'_>) -> ROption<Offer> {
    remx_registry::find(&kind, &name).into()
}

extern "C" fn thread_count() -> usize {
    threads::model::planned_thread_count()
}

unsafe extern "C" fn parallel_for(count: usize, task: Task) -> Outcome<()> {
    // SAFETY: the plugin vouches for its task.
    guard(|| unsafe { threads::parallel_for(count, task) })
}

extern "C" fn warn(message: RStr<'_>) {
    remx_registry::warn(message);
}

static HOST: LazyLock<HostRef> = LazyLock::new(|| {
    install_fork_handlers();
    Host { table, find, thread_count, parallel_for, warn }.leak_into_prefix()
});

/// The best offer of a kind and name.
fn offer<T: NamedTable>(name: &str) -> Result<(T, Item)> {
    let Some(offer) = remx_registry::find(T::NAME, name) else {
        let known: Vec<&str> =
            remx_registry::offers(T::NAME).iter().map(|offer| offer.name.as_str()).collect();
        bail!(
            "no loaded plugin has a {} '{name}'; those that are loaded have [{}]",
            T::NAME,
            known.join(", ")
        );
    };
    Ok((offer.table.open()?, offer.item))
}

/// What `MXLoadLib` does. Our own plugins come in the same way.
pub fn load_plugin(path: &Path) -> Result<&'static Plugin> {
    remx_registry::load(path, *HOST)
}

/// For a plugin that is a part of the running program, such as its own unit tests.
pub fn load_linked_plugin(header: AbiHeaderRef) -> Result<&'static Plugin> {
    remx_registry::load_linked(header, *HOST)
}

/// Loads our own plugins beside the host, and then each file, or each folder's libraries, in
/// `REMX_PLUGIN_PATH`.
pub fn load_installed_plugins(host: &Path) -> Result<()> {
    let mut paths = remx_registry::libraries_in(host.parent().unwrap_or(host))?;
    paths.retain(|path| remx_registry::is_bundled(path));
    let listed = std::env::var_os("REMX_PLUGIN_PATH").unwrap_or_default();
    // To a shell an empty item means the working directory, which is never searched.
    for path in std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()) {
        match path.is_dir() {
            true => paths.extend(remx_registry::libraries_in(&path)?),
            false => paths.push(path),
        }
    }
    // A listed folder may be another installation.
    paths.retain(|path| remx_platform::library::name_of(path) != "mxnet");
    paths.iter().try_for_each(|path| load_plugin(path).map(drop))
}
