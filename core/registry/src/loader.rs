//! Loads plugins. A library is never unloaded.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use remx_abi::abi_stable::StableAbi;
use remx_abi::abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use remx_abi::abi_stable::library::{AbiHeaderRef, LibHeader, RootModule};
use remx_abi::{HEADER_SYMBOL, HostRef, PluginRef, Result, ensure, error};

/// The addresses of the headers of the plugins that have registered.
static LOADED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// Loads the plugin at `path`. Loading one again does nothing.
pub fn load(path: &Path, host: HostRef) -> Result<()> {
    register(path, host)
        .map_err(|error| error.within(format_args!("cannot load {}", path.display())))
}

fn register(path: &Path, host: HostRef) -> Result<()> {
    // A full path also keeps the dynamic linker from searching other folders.
    let path = path.canonicalize()?;
    let header = read_header(&path)?;
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let address = std::ptr::from_ref(header).addr();
    if !loaded.contains(&address) {
        let offers = open_root(header)?.register()(host).into_result()?;
        crate::tables::register(&offers, &path.display().to_string())?;
        loaded.push(address);
    }
    Ok(())
}

fn read_header(path: &Path) -> Result<&'static LibHeader> {
    // SAFETY: the user asked for this library's code to run.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }?;
    // SAFETY: only `export_plugin!` exports this name, and the library stays loaded.
    let header =
        unsafe { library.get::<AbiHeaderRef>(HEADER_SYMBOL.as_bytes()) }.map_err(|_| {
            error!("it is not a remx plugin, which is a Rust cdylib that calls remx_sdk::plugin!()")
        })?;
    library.into_raw();
    Ok(header.upgrade()?)
}

/// abi_stable's own loader refuses an older plugin, and caches the first root module of each type.
fn open_root(header: &'static LibHeader) -> Result<PluginRef> {
    let (theirs, ours) = (header.version_strings().parsed()?, PluginRef::VERSION_STRINGS.parsed()?);
    ensure!(
        theirs.major == ours.major && theirs.minor <= ours.minor,
        "it was built for plugin ABI {theirs}, and this remx has {ours}; upgrade remx"
    );
    let fits = header
        .layout()
        .is_some_and(|layout| check_layout_compatibility(layout, PluginRef::LAYOUT).is_ok());
    ensure!(fits, "its plugin ABI has another layout; rebuild it with this version's SDK");
    // SAFETY: this host's layout extends the plugin's.
    unsafe { header.unchecked_layout() }.map_err(|error| error!("{error}"))
}

/// The files `PREFIX*.so` in a folder, sorted by name.
pub fn plugins_in(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let list =
        || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>();
    let mut paths = list()
        .map_err(|e| e.within(format_args!("cannot list the plugins in {}", folder.display())))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(prefix) && name.ends_with(".so")
    });
    paths.sort();
    Ok(paths)
}
