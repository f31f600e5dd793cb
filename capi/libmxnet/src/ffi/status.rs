use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};

use remx_abi::{ErrorKind, Result, guard};
use remx_runtime::profiler;

use super::slot::c_string;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a C function: 0 for success, or -1 with the message kept for this thread.
pub fn status<F: FnOnce() -> Result<()>>(body: F) -> c_int {
    let _span = profiler::api_call(|| function_in(std::any::type_name::<F>()));
    let Err(error) = guard(body).into_result() else { return 0 };
    // Python chooses the exception by the text before the first colon.
    let class = match error.kind() {
        ErrorKind::VALUE => "ValueError",
        ErrorKind::TYPE => "TypeError",
        ErrorKind::INDEX => "IndexError",
        _ => "MXNetError",
    };
    set_last_error(&format!("{class}: {error}"));
    -1
}

pub fn set_last_error(message: &str) {
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(message)));
}

/// The C function in the name of a closure's type. The profiler leaves its own functions out.
fn function_in(type_name: &'static str) -> Option<&'static str> {
    let mut words = type_name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let name = words.find(|word| word.starts_with("MX") || word.starts_with("NN"));
    name.filter(|name| !name.contains("Profil"))
}

/// Why the last function that failed on this thread did.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLastError() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
