//! Keeps the files of a checkpoint together.
//!
//! A frontend may say which saves belong together, with [`begin_checkpoint`]. One that does not saves
//! `PREFIX-symbol.json` and then `PREFIX-EPOCH.params`, and those two are paired by their names.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};

use remx_abi::{Result, error};
use remx_files::{Staged, commit, local_path};

const SYMBOL_SUFFIX: &str = "-symbol.json";

thread_local! {
    /// The files of each checkpoint that has begun, outermost first.
    static OPEN: RefCell<Vec<Vec<Staged>>> = const { RefCell::new(Vec::new()) };
    /// Those for which no parameters have been saved yet.
    static CHANGED_SYMBOLS: RefCell<Vec<ChangedSymbol>> = const { RefCell::new(Vec::new()) };
}

/// This thread's saves take effect at [`end_checkpoint`], all or none. Checkpoints may nest.
pub fn begin_checkpoint() {
    OPEN.with_borrow_mut(|open| open.push(Vec::new()));
}

pub fn end_checkpoint(keep: bool) -> Result<()> {
    let files = OPEN.with_borrow_mut(Vec::pop).ok_or_else(|| error!("no checkpoint has begun"))?;
    if keep { submit(files) } else { Ok(()) }
}

fn submit(mut files: Vec<Staged>) -> Result<()> {
    OPEN.with_borrow_mut(|open| open.last_mut().map(|outer| outer.append(&mut files)));
    commit(files)
}

pub fn save_bytes(location: &Path, bytes: &[u8]) -> Result<()> {
    submit(vec![Staged::from_bytes(location, bytes)?])
}

/// A symbol file that was saved alone, over another graph.
struct ChangedSymbol {
    path: PathBuf,
    former: Vec<u8>,
    later: Vec<u8>,
    /// Whether the file holds the former graph again.
    is_put_back: bool,
}

impl ChangedSymbol {
    /// A script that saves symbols alone must not pile them up.
    const MAX_KEPT: usize = 8;

    /// Unless something else has written the file since.
    fn take(path: &Path, on_disk: impl FnOnce() -> Option<Vec<u8>>) -> Option<Self> {
        let changed = CHANGED_SYMBOLS
            .with_borrow_mut(|all| all.extract_if(.., |changed| changed.path == path).next())?;
        let expected = if changed.is_put_back { &changed.former } else { &changed.later };
        (on_disk()? == *expected).then_some(changed)
    }

    fn keep(self) {
        CHANGED_SYMBOLS.with_borrow_mut(|all| {
            all.insert(0, self);
            all.truncate(Self::MAX_KEPT);
        });
    }
}

fn absolute(location: &Path) -> Option<PathBuf> {
    std::path::absolute(local_path(location).ok()?).ok()
}

fn read_regular(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}

fn symbol_of(parameters: &Path) -> Option<PathBuf> {
    let (prefix, epoch) = parameters.to_str()?.strip_suffix(".params")?.rsplit_once('-')?;
    epoch.parse::<u64>().ok().map(|_| format!("{prefix}{SYMBOL_SUFFIX}").into())
}

pub(super) fn save_graph(location: &Path, later: Vec<u8>) -> Result<()> {
    let is_alone = OPEN.with_borrow(Vec::is_empty);
    let path = absolute(location).filter(|path| path.to_string_lossy().ends_with(SYMBOL_SUFFIX));
    let Some(path) = path.filter(|_| is_alone) else { return save_bytes(location, &later) };
    let on_disk = read_regular(&path);
    let earlier = ChangedSymbol::take(&path, || on_disk.clone());
    if let Err(error) = save_bytes(location, &later) {
        earlier.into_iter().for_each(ChangedSymbol::keep);
        return Err(error);
    }
    let former = earlier.map(|earlier| earlier.former).or(on_disk);
    if let Some(former) = former.filter(|former| *former != later) {
        ChangedSymbol { path, former, later, is_put_back: false }.keep();
    }
    Ok(())
}

/// A symbol that has just changed is put back while its parameters are written, and comes with them.
pub(super) fn save_parameters(
    location: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let path = absolute(location).and_then(|path| symbol_of(&path));
    let symbol = path.and_then(|path| ChangedSymbol::take(&path, || read_regular(&path)));
    let Some(mut symbol) = symbol.filter(|_| OPEN.with_borrow(Vec::is_empty)) else {
        return submit(vec![Staged::new(location, write)?]);
    };
    symbol.is_put_back = symbol.is_put_back || save_bytes(&symbol.path, &symbol.former).is_ok();
    let save_both = || {
        commit(vec![
            Staged::new(location, write)?,
            Staged::from_bytes(&symbol.path, &symbol.later)?,
        ])
    };
    let Err(mut error) = save_both() else { return Ok(()) };
    if symbol.is_put_back {
        error = error!("{error}; so {} holds the former graph again", symbol.path.display())
            .with_kind(error.kind());
    }
    symbol.keep();
    Err(error)
}
