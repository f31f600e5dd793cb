use std::ffi::c_void;

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings};

use crate::{Offer, Outcome, ROption, RStr, RVec, Table};

/// What a plugin exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PluginRef)))]
pub struct Plugin {
    /// Called once. The host takes all of the offers or none.
    #[sabi(last_prefix_field)]
    pub register: extern "C" fn(host: HostRef) -> Outcome<RVec<Offer>>,
}

impl RootModule for PluginRef {
    declare_root_module_statics! {PluginRef}
    const BASE_NAME: &'static str = "remx_plugin";
    const NAME: &'static str = "remx_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// The symbol of a plugin's abi_stable `LibHeader`, whose root module is a [`PluginRef`].
pub const HEADER_SYMBOL: &str = "remx_plugin";

/// Exports a [`Plugin`] with this `register` function.
#[macro_export]
macro_rules! export_plugin {
    ($register:ident) => {
        #[unsafe(export_name = "remx_plugin")]
        static HEADER: $crate::abi_stable::library::LibHeader = {
            use $crate::abi_stable::library;
            use $crate::abi_stable::prefix_type::PrefixTypeTrait;

            extern "C" fn root() -> library::RootModuleResult {
                let plugin = || $crate::Plugin { register: $register }.leak_into_prefix();
                library::__call_root_module_loader(plugin)
            }
            let check = library::CheckTypeLayout::Yes;
            // SAFETY: `root` returns a `PluginRef`.
            unsafe { library::LibHeader::from_constructor::<$crate::PluginRef>(root, check) }
        };
    };
}

/// The body of a parallel loop. `run` is called from several threads at once.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Task {
    pub context: *const c_void,
    pub run: unsafe extern "C" fn(context: *const c_void, index: usize) -> Outcome<()>,
}

/// What the host lends to every plugin. Each function may be called from any thread.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = HostRef)))]
pub struct Host {
    /// One of the host's own tables; none if this host has no such table.
    pub table: extern "C" fn(name: RStr<'_>) -> ROption<Table>,
    /// The best offer of a kind and name among the loaded plugins.
    pub find: extern "C" fn(kind: RStr<'_>, name: RStr<'_>) -> ROption<Offer>,
    /// How many threads `parallel_for` uses, the caller's included.
    pub thread_count: extern "C" fn() -> usize,
    /// Runs the task for each index below `count`, and returns when all are done. May be nested.
    pub parallel_for: unsafe extern "C" fn(count: usize, task: Task) -> Outcome<()>,
    /// Shows a warning to the user.
    #[sabi(last_prefix_field)]
    pub warn: extern "C" fn(message: RStr<'_>),
}
