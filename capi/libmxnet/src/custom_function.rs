//! `autograd.Function`: a step of the tape whose gradient is a callback.

use std::ffi::{c_int, c_void};

use remx_abi::{CallbackList, Result, ensure};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::autograd::{Function, record_function};
use remx_runtime::base::Boxed;
use remx_runtime::host::is_shutting_down;

use crate::ffi::{Handle, List, status};

type BackwardCallback = unsafe extern "C" fn(
    c_int,
    c_int,
    *const *mut c_void,
    *const c_int,
    c_int,
    *mut c_void,
) -> c_int;
type Delete = unsafe extern "C" fn(*mut c_void) -> c_int;

struct Callbacks {
    backward: (BackwardCallback, *mut c_void),
    delete: (Delete, *mut c_void),
}

// SAFETY: MXNet calls them from any thread too.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

impl Function for Callbacks {
    fn backward(&self, heads: Vec<Array>, gradients: Vec<Array>, is_training: bool) -> Result<()> {
        // Python skips the inputs after a null request and ignores an add request, so all are write.
        let requests = vec![1; gradients.len()];
        let counts = (heads.len() as c_int, gradients.len() as c_int);
        let handles: Vec<_> = heads
            .into_iter()
            .chain(gradients)
            .map(|array| NdArray::from(array).into_handle())
            .collect();
        let (backward, context) = self.backward;
        // SAFETY: the lists are as long as we say, and the callback frees the handles.
        let status = unsafe {
            backward(
                counts.0,
                counts.1,
                handles.as_ptr(),
                requests.as_ptr(),
                is_training.into(),
                context,
            )
        };
        ensure!(
            status != 0,
            "the backward callback of a Function failed; the frontend has printed why"
        );
        Ok(())
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        if !is_shutting_down() {
            // SAFETY: it is called once, while the frontend lives.
            unsafe { self.delete.0(self.delete.1) };
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn MXCustomFunctionRecord(
    input_count: c_int,
    inputs: List<Handle<NdArray>>,
    output_count: c_int,
    outputs: List<Handle<NdArray>>,
    list: List<CallbackList>,
) -> c_int {
    status(|| {
        let CallbackList { count, callbacks, contexts } = list.get(1)?[0];
        ensure!(
            count >= 2 && !callbacks.is_null() && !contexts.is_null(),
            "a Function needs a backward and a delete callback"
        );
        // SAFETY: the list starts with callbacks of these two types, or with nulls.
        let (backward, delete, contexts) = unsafe {
            (
                *callbacks.cast::<Option<BackwardCallback>>(),
                *callbacks.add(1).cast::<Option<Delete>>(),
                *contexts.cast::<[*mut c_void; 2]>(),
            )
        };
        let (Some(backward), Some(delete)) = (backward, delete) else {
            remx_abi::bail!("a callback of a Function is null")
        };
        let function = Box::new(Callbacks {
            backward: (backward, contexts[0]),
            delete: (delete, contexts[1]),
        });
        record_function(function, &inputs.values(input_count)?, &outputs.values(output_count)?)
    })
}
