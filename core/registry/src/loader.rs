//! Loads plugins. A new build takes the place of the old, whose code stays mapped for what still uses it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use remx_abi::abi_stable::StableAbi;
use remx_abi::abi_stable::library::{AbiHeaderRef, LibHeader, RootModule};
use remx_abi::{
    HEADER_SYMBOL, HostRef, LoaderRef, NamedTable, Offer, PluginRef, RVec, Result, bail, ensure,
    error, extends,
};
use remx_platform::library;

use crate::Plugin;
use crate::mapping::{Build, Image};

struct Loaded {
    plugin: &'static Plugin,
    /// None for one that is linked into the program.
    build: Option<Build>,
    _copy: Option<File>,
}

struct Libraries {
    loaded: Vec<Loaded>,
    /// Each path that the dynamic linker has been given.
    tried: BTreeSet<PathBuf>,
}

static LIBRARIES: Mutex<Libraries> =
    Mutex::new(Libraries { loaded: Vec::new(), tried: BTreeSet::new() });

/// Loads the library at `path`, unless this build of it already is.
pub fn load(path: &Path, host: HostRef) -> Result<&'static Plugin> {
    let mut libraries = LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner);
    let loaded = libraries.load(path, host);
    loaded.map_err(|error| error.within(format_args!("cannot load {}", path.display())))
}

/// Loads the plugin that is a part of the running program, unless it already is.
pub fn load_linked(header: AbiHeaderRef, host: HostRef) -> Result<&'static Plugin> {
    let mut libraries = LIBRARIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = libraries.loaded.iter().find(|known| known.build.is_none()) {
        return Ok(known.plugin);
    }
    let plugin = Plugin::open(&std::env::current_exe()?, offers_of(header, host)?.into())?;
    Ok(libraries.add(Loaded { plugin, build: None, _copy: None }))
}

impl Libraries {
    fn load(&mut self, path: &Path, host: HostRef) -> Result<&'static Plugin> {
        // A full path also keeps the dynamic linker from searching other folders.
        let path = remx_platform::file::canonicalize(path)?;
        let image = Image::read(&path)?;
        let is_same = |known: &&Loaded| {
            let is_hard_link = matches!(image.build, Build::File(_));
            known.build == Some(image.build) && (is_hard_link || known.plugin.source.path == path)
        };
        if let Some(known) = self.loaded.iter().find(is_same) {
            return Ok(known.plugin);
        }
        let library::Loaded { library, name, copy } =
            image.map(&path, self.tried.insert(path.clone()))?;
        // SAFETY: only `export_plugin!` exports this name, and the library stays loaded.
        let header =
            unsafe { library.get::<AbiHeaderRef>(HEADER_SYMBOL.as_bytes()) }.map(|header| *header);
        std::mem::forget(library);
        let offers =
            header.map_or_else(|_| ask_loaders(&name), |header| offers_of(header, host))?;
        let plugin = Plugin::open(&path, offers.into())?;
        Ok(self.add(Loaded { plugin, build: Some(image.build), _copy: copy }))
    }

    fn add(&mut self, new: Loaded) -> &'static Plugin {
        let plugin = new.plugin;
        crate::tables::register(plugin);
        self.loaded.retain(|known| !plugin.is_build_of(known.plugin));
        self.loaded.push(new);
        plugin
    }
}

fn offers_of(header: AbiHeaderRef, host: HostRef) -> Result<RVec<Offer>> {
    open_root(header.upgrade()?)?.register()(host).into_result()
}

fn ask_loaders(path: &Path) -> Result<RVec<Offer>> {
    let loaders = crate::offers(LoaderRef::NAME);
    for loader in &loaders {
        let table: LoaderRef = loader.table.open()?;
        // SAFETY: the item belongs to the table.
        let offers =
            unsafe { table.load()(loader.item, path.as_os_str().as_encoded_bytes().into()) };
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

/// Sorted by name.
pub fn libraries_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>();
    let mut paths = list()
        .map_err(|e| e.within(format_args!("cannot list the plugins in {}", folder.display())))?;
    paths.retain(|path| library::has_extension(path));
    paths.sort();
    Ok(paths)
}
