//! What the fuzz targets share.

use std::fmt::Display;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

/// Loads the plugins beside the library that `REMX_LIBRARY` names.
pub fn load_plugins() {
    let library = std::env::var_os("REMX_LIBRARY").expect("REMX_LIBRARY must name libmxnet.so");
    remx_runtime::host::load_installed_plugins(Path::new(&library)).unwrap();
}

/// An error is a fine answer, unless it stands for a panic that a plugin has caught.
pub fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|error| assert!(!error.to_string().contains("panicked: "), "{error}")).ok()
}

/// A file that has these bytes until the next call.
pub fn file_with(bytes: &[u8]) -> &'static Path {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    FILE.as_file().write_all_at(bytes, 0).unwrap();
    FILE.as_file().set_len(bytes.len() as u64).unwrap();
    FILE.path()
}
