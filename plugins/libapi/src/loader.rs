//! Recognises a library, initializes it, and offers what it has registered.

use std::path::Path;

use remx_sdk::loader::Loader;
use remx_sdk::{Offers, Result, ensure, register};

use crate::entry_points::{Count, EntryPoints, find};
use crate::exceptions::catch;
use crate::library::Library;
use crate::{operator, partitioner, pass};

const API_VERSION: i32 = 11;
const MXNET_VERSION: i32 = 10901;

struct LibApi;

register!(|offers| offers.loader::<LibApi>("lib_api"));

impl Loader for LibApi {
    fn load(path: &Path, offers: &mut Offers) -> Result<bool> {
        let Some(library) = open(path)? else { return Ok(false) };
        let api = &library.api;
        // SAFETY: it takes only a number.
        library.check("initialize", || unsafe { (api.initialize)(MXNET_VERSION) }).map_err(
            |error| error.within("the library refuses MXNet 1.9.1; use a build for that version"),
        )?;
        // SAFETY: a count takes nothing.
        let indices = |count: Count| catch(|| 0..unsafe { count() });
        indices(api.operator_count)?.try_for_each(|i| operator::offer(library, i, offers))?;
        indices(api.pass_count)?.try_for_each(|i| pass::offer(library, i, offers))?;
        indices(api.partitioner_count)?.try_for_each(|i| partitioner::offer(library, i, offers))?;
        Ok(true)
    }
}

fn is_built_by_msvc(path: &Path) -> Result<bool> {
    // Its name for the type `std::exception`.
    const MARK: &[u8] = b".?AVexception@std@@";
    Ok(cfg!(windows) && std::fs::read(path)?.windows(MARK.len()).any(|bytes| bytes == MARK))
}

/// Returns `None` for a library that was not built against any `lib_api.h`.
fn open(path: &Path) -> Result<Option<&'static Library>> {
    // SAFETY: the user asked to run this library's code.
    let file = unsafe { libloading::Library::new(path) }?;
    // SAFETY: it has this type in every version.
    let Ok(version) = (unsafe { find::<Count>(&file, "_opVersion") }) else { return Ok(None) };
    ensure!(
        !is_built_by_msvc(path)?,
        "it was built with MSVC, whose exceptions and random generators remx does not support; \
         build it with MinGW-w64"
    );
    // SAFETY: it takes nothing.
    let version = catch(|| unsafe { version() })?;
    ensure!(
        version == API_VERSION,
        "it was built against version {version} of lib_api.h, but only version {API_VERSION} \
         loads; rebuild it with the lib_api.h and lib_api.cc of MXNet 1.9"
    );
    // SAFETY: that is the version, and the file is kept open below.
    let api = unsafe { EntryPoints::find(&file) }?;
    std::mem::forget(file);
    Ok(Some(Box::leak(Box::new(Library { path: path.display().to_string(), api }))))
}
