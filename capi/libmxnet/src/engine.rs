//! Runs a caller's functions in order with the operators that use the same arrays.

use std::ffi::{CStr, c_char, c_int, c_void};

use remx_abi::{Device, Error, Result, error};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::device::check_device;
use remx_runtime::engine::external::{self, Pending};

use crate::ffi::{Handle, List, Text, status};

/// The layout of MXNet's `RunContext`. On a CPU it has no streams.
#[repr(C)]
struct RunContext {
    device: Device,
    streams: [*mut c_void; 2],
    is_bulk: bool,
}

/// The layout of MXNet's `CallbackOnComplete`, which a caller copies and calls inline.
#[repr(C)]
struct OnComplete {
    callback: unsafe extern "C" fn(engine: *mut c_void, work: *mut Work, error: *const c_void),
    engine: *mut c_void,
    work: *mut Work,
}

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;
type SyncFunction = Option<unsafe extern "C" fn(*const RunContext, *mut c_void)>;
type AsyncFunction =
    Option<unsafe extern "C" fn(*const RunContext, *const OnComplete, *mut c_void)>;

/// The caller's parameter. It is deleted once the function has both returned and completed.
struct Parameter(*mut c_void, Deleter);

// SAFETY: MXNet deletes it on any thread too.
unsafe impl Send for Parameter {}
// SAFETY: as above.
unsafe impl Sync for Parameter {}

impl Drop for Parameter {
    fn drop(&mut self) {
        // SAFETY: the caller gave the deleter for this parameter.
        self.1.into_iter().for_each(|delete| unsafe { delete(self.0) });
    }
}

struct Work {
    pending: Pending,
    parameter: std::sync::Arc<Parameter>,
}

/// # Safety
/// `error` must be a C++ `std::exception`.
unsafe fn what(error: *const c_void) -> Error {
    type What = unsafe extern "C" fn(*const c_void) -> *const c_char;
    let destructors = if cfg!(target_env = "msvc") { 1 } else { 2 };
    // SAFETY: `what` follows the destructors in the table of virtuals.
    Error::new(
        unsafe { CStr::from_ptr((*(*error.cast::<*const What>()).add(destructors))(error)) }
            .to_string_lossy(),
    )
}

unsafe extern "C" fn complete(_: *mut c_void, work: *mut Work, error: *const c_void) {
    // SAFETY: the caller completes each push once, with null or a `dmlc::Error`.
    let (work, error) = unsafe { (Box::from_raw(work), (!error.is_null()).then(|| what(error))) };
    let Work { pending, parameter } = *work;
    // After `waitall` the caller may unload the deleter, or free what it uses.
    pending.complete_with_cleanup(error, || drop(parameter));
}

/// What both kinds of push are given.
struct Push {
    context: RunContext,
    read: Vec<Array>,
    written: Vec<Array>,
}

impl Push {
    fn new(device: &List<Device>, lists: [(&List<Handle<NdArray>>, c_int); 2]) -> Result<Self> {
        let device = device.get(1)?[0];
        check_device(device)?;
        let [read, written] = lists.map(|(list, count)| {
            list.values(count)?.into_iter().map(NdArray::array).collect::<Result<_>>()
        });
        let context = RunContext { device, streams: [std::ptr::null_mut(); 2], is_bulk: false };
        Ok(Self { context, read: read?, written: written? })
    }
}

/// MXNet's engine variables can be had only from its C++ classes, so in both forms they are arrays.
macro_rules! push {
    ($($sync:ident, $async:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $sync(
            function: SyncFunction, parameter: *mut c_void, deleter: Deleter, device: List<Device>,
            read: List<Handle<NdArray>>, read_count: c_int, written: List<Handle<NdArray>>, written_count: c_int,
            _property: *const c_void, _priority: c_int, _name: Text,
        ) -> c_int {
            let parameter = Parameter(parameter, deleter);
            status(|| {
                let function = function.ok_or_else(|| error!("the function to push is null"))?;
                let push = Push::new(&device, [(&read, read_count), (&written, written_count)])?;
                external::push(&push.read, &push.written, false, |pending| {
                    // SAFETY: the caller gave the function with its parameter.
                    unsafe { function(&raw const push.context, parameter.0) };
                    pending.complete(None);
                });
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $async(
            function: AsyncFunction, parameter: *mut c_void, deleter: Deleter, device: List<Device>,
            read: List<Handle<NdArray>>, read_count: c_int, written: List<Handle<NdArray>>, written_count: c_int,
            _property: *const c_void, _priority: c_int, _name: Text, wait: bool,
        ) -> c_int {
            let parameter = std::sync::Arc::new(Parameter(parameter, deleter));
            status(|| {
                let function = function.ok_or_else(|| error!("the function to push is null"))?;
                let push = Push::new(&device, [(&read, read_count), (&written, written_count)])?;
                external::push(&push.read, &push.written, wait, |pending| {
                    let work = Box::into_raw(Box::new(Work { pending, parameter: parameter.clone() }));
                    let on_complete = OnComplete { callback: complete, engine: std::ptr::null_mut(), work };
                    // SAFETY: the caller gave the function with its parameter.
                    unsafe { function(&raw const push.context, &raw const on_complete, parameter.0) };
                });
                Ok(())
            })
        }
    )*};
}
push! {
    MXEnginePushSync, MXEnginePushAsync;
    MXEnginePushSyncND, MXEnginePushAsyncND;
}
