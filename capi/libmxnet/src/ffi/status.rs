use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};

use remx_abi::{ErrorKind, Result, guard};

use super::slot::c_string;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a C function: 0 for success, or -1 with the message kept for this thread.
pub fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    let Err(error) = guard(body).into_result() else { return 0 };
    // Python chooses the exception by the text before the first colon.
    let class = match error.kind() {
        ErrorKind::VALUE => "ValueError",
        ErrorKind::TYPE => "TypeError",
        ErrorKind::INDEX => "IndexError",
        _ => "MXNetError",
    };
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&format!("{class}: {error}"))));
    -1
}

#[unsafe(no_mangle)]
extern "C" fn MXGetLastError() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn NNGetLastError() -> *const c_char {
    MXGetLastError()
}
