//! Releases and takes the GIL.

use pyo3_ffi as ffi;

/// Lets other threads run meanwhile. `work` must use no Python object.
pub fn without_gil<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: this thread has the GIL, and takes it back.
    unsafe {
        let state = ffi::PyEval_SaveThread();
        let result = work();
        ffi::PyEval_RestoreThread(state);
        result
    }
}

/// For a callback, whose thread may not have the GIL.
pub fn with_gil<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: any thread may ask for the GIL, and it is given back.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = work();
        ffi::PyGILState_Release(state);
        result
    }
}
