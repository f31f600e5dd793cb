//! Which plugin a kernel comes from.

use std::ffi::{CStr, c_void};

use super::{Handler, Prepared};

impl Prepared {
    /// The file of the library whose code runs the call.
    pub fn library(&self, handler: Handler) -> Option<String> {
        let code = match (handler, &self.kernel) {
            (Handler::Sparse(index), _) => self.sparse_kernels[index].table.run() as *const c_void,
            (Handler::Dense, Some((table, _))) => table.run() as *const c_void,
            _ => self.config.operator.table.run() as *const c_void,
        };
        // SAFETY: zeros are a valid `Dl_info`, and its file name lives as long as the library.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let is_found = libc::dladdr(code, &raw mut info) != 0 && !info.dli_fname.is_null();
            is_found.then(|| CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned())
        }
    }
}
