//! Loads plugins. A library is never unloaded.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use remx_abi::abi_stable::StableAbi;

use remx_abi::abi_stable::library::{AbiHeaderRef, LibHeader, RootModule};
use remx_abi::{
    HEADER_SYMBOL, HostRef, LoaderRef, NamedTable, Offer, PluginRef, RVec, Result, bail, ensure,
    error, extends,
};

/// What each library has registered, by its handle from `dlopen`.
static LOADED: Mutex<BTreeMap<usize, Vec<Offer>>> = Mutex::new(BTreeMap::new());

/// Loads the library at `path`, unless it already is, and returns what it offers.
pub fn load(path: &Path, host: HostRef) -> Result<Vec<Offer>> {
    register(path, host)
        .map_err(|error| error.within(format_args!("cannot load {}", path.display())))
}

fn register(path: &Path, host: HostRef) -> Result<Vec<Offer>> {
    // A full path also keeps the dynamic linker from searching other folders.
    let path = path.canonicalize()?;
    check_whole(&path)?;
    // With lazy binding, the first call of a missing function would end the process.
    // SAFETY: the user asked for this library's code to run.
    let library = unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }?;
    // SAFETY: only `export_plugin!` exports this name, and the library stays loaded.
    let header =
        unsafe { library.get::<AbiHeaderRef>(HEADER_SYMBOL.as_bytes()) }.map(|header| *header);
    let handle = library.into_raw().addr();
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(offers) = loaded.get(&handle) {
        return Ok(offers.clone());
    }
    let offers = match header {
        Ok(header) => open_root(header.upgrade()?)?.register()(host).into_result()?,
        Err(_) => ask_loaders(&path)?,
    };
    crate::tables::register(&offers, &path.display().to_string())?;
    Ok(loaded.entry(handle).or_insert(offers.into()).clone())
}

/// The dynamic linker maps a cut-off library and then crashes on it. Linkers write the table of
/// sections last, so a file is whole if it has all of that.
fn check_whole(path: &Path) -> Result<()> {
    let (mut file, mut header) = (File::open(path)?, [0; 64]);
    if file.read_exact(&mut header).is_ok() && header.starts_with(b"\x7fELF\x02\x01") {
        let field = |start: usize, size: usize| {
            header[start..][..size].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let (table, entry_size, entries) = (field(0x28, 8), field(0x3a, 2), field(0x3c, 2));
        ensure!(
            table.saturating_add(entry_size * entries) <= file.metadata()?.len(),
            "it is cut short; build or copy it again"
        );
    }
    Ok(())
}

fn ask_loaders(path: &Path) -> Result<RVec<Offer>> {
    let loaders = crate::offers(LoaderRef::NAME);
    for loader in &loaders {
        let table: LoaderRef = loader.table.open()?;
        // SAFETY: the item belongs to the table.
        let offers = unsafe { table.load()(loader.item, path.as_os_str().as_bytes().into()) };
        if let Some(offers) = offers.into_result()?.into_option() {
            return Ok(offers);
        }
    }
    let others: String =
        loaders.iter().map(|loader| format!(", nor a {} library", loader.name)).collect();
    bail!("it is not a remx plugin (a Rust cdylib that calls remx_sdk::plugin!()){others}")
}

/// abi_stable's own loader refuses an older plugin, and caches the first root module of each type.
fn open_root(header: &'static LibHeader) -> Result<PluginRef> {
    let (theirs, ours) = (header.version_strings().parsed()?, PluginRef::VERSION_STRINGS.parsed()?);
    ensure!(
        theirs.major == ours.major && theirs.minor <= ours.minor,
        "it was built for plugin ABI {theirs}, and this remx has {ours}; upgrade remx"
    );
    let fits = header.layout().is_some_and(|layout| extends(PluginRef::LAYOUT, layout));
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
