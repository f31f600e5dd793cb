//! Keeps thread-locals alive for as long as a C caller may call: in `atexit` handlers, and in the
//! destructors of its static objects, thread-local objects and pthread keys.
//!
//! glibc would destroy ours before most of those run, and their next use would panic. So each
//! library that links this crate gets a private `__cxa_thread_atexit_impl`, through which `std`
//! registers every such destructor, those of other crates too. It leaves them to a pthread key.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::OnceLock;

type Destructor = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn pthread_key_create(key: *mut c_uint, destructor: Destructor) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> *mut c_void;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
}

#[derive(Default)]
struct Pending {
    destructors: Vec<(Destructor, *mut c_void)>,
    /// Key destructors run in rounds. Ours sits out the first, in which the caller's run.
    has_waited: bool,
}

/// Its values are boxes of [`Pending`]. None if the process has run out of keys.
fn key() -> Option<c_uint> {
    static KEY: OnceLock<Option<c_uint>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: there is room for a key, and no library of remx is ever unloaded.
        (unsafe { pthread_key_create(&raw mut key, end_thread) } == 0).then_some(key)
    })
}

unsafe extern "C" fn end_thread(value: *mut c_void) {
    // SAFETY: the value is this thread's box, and the key no longer holds it. Each destructor is
    // called once, with the object that it was registered for.
    unsafe {
        let has_waited = std::mem::replace(&mut (*value.cast::<Pending>()).has_waited, true);
        if let Some(key) = key().filter(|_| !has_waited) {
            pthread_setspecific(key, value);
        } else {
            let Pending { destructors, .. } = *Box::from_raw(value.cast());
            destructors.into_iter().rev().for_each(|(destructor, object)| destructor(object));
        }
    }
}

// The rest of the process must keep glibc's.
std::arch::global_asm!(".hidden __cxa_thread_atexit_impl");

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_thread_atexit_impl(
    destructor: Destructor,
    object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    let Some(key) = key() else { return -1 };
    let mut pending = pthread_getspecific(key).cast::<Pending>();
    if pending.is_null() {
        pending = Box::into_raw(Box::default());
    }
    // SAFETY: the box is this thread's, and nothing else borrows it.
    unsafe {
        (*pending).destructors.push((destructor, object));
        pthread_setspecific(key, pending.cast())
    }
}
