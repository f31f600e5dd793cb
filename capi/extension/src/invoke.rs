//! Calls an operator or a cached operator on arrays, and wraps its results.

use std::ffi::c_int;
use std::ptr::null;

use smallvec::SmallVec;

use crate::array::Array;
use crate::frontend::{Frontend, Handle};
use crate::python::{Object, Owned, list, none, without_gil};

pub type Handles = SmallVec<[Handle; 8]>;

/// The arguments through which the library takes or gives the outputs.
pub struct Outputs {
    pub count: c_int,
    pub handles: *const Handle,
    pub storage: *const c_int,
}

impl Outputs {
    /// Runs `call` without the GIL. It writes to `given`, or if there are none makes new outputs.
    pub fn of(
        frontend: &Frontend,
        given: &[Handle],
        call: impl FnOnce(&mut Self) -> c_int,
    ) -> Option<Self> {
        let handles = if given.is_empty() { null() } else { given.as_ptr() };
        let mut outputs = Self { count: given.len() as c_int, handles, storage: null() };
        frontend.host.check(without_gil(|| call(&mut outputs))).map(|()| outputs)
    }

    /// The new outputs: a list, or a single one by itself unless `is_list`.
    pub fn wrap(self, frontend: &Frontend, is_numpy: bool, is_list: bool) -> Option<Owned> {
        // SAFETY: the library has given this many of each.
        let read = |index| unsafe { (*self.handles.add(index), *self.storage.add(index)) };
        let wrap = |(handle, storage)| {
            frontend.family(is_numpy).wrap(handle, storage, true, frontend.host)
        };
        if self.count == 1 && !is_list {
            return wrap(read(0));
        }
        // Wrapping can run Python code, whose calls reuse the library's lists.
        let made: SmallVec<[_; 8]> = (0..self.count as usize).map(read).collect();
        list(made.into_iter().map(wrap))
    }
}

/// Takes a cached operator's address, its inputs, and whether it is of `mx.np`. It returns `None`
/// for a call that is left to the plain path.
pub extern "C" fn invoke_cached(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [operator, inputs, is_numpy] = arguments.unpack()?;
    let (operator, inputs) = (operator.to_address()?, inputs.to_tuple()?);
    let Some(frontend) = Frontend::if_unhooked() else { return Some(none().own()) };
    let handles = inputs.items().map(|input| Array::of(input, frontend.host).map(Array::handle));
    let Some(handles) = handles.collect::<Option<Vec<_>>>() else { return Some(none().own()) };
    // SAFETY: the library checks the handles, and the list is as long as we say.
    let outputs = Outputs::of(frontend, &[], |Outputs { count, handles: made, storage }| unsafe {
        let invoke = frontend.host.library.MXInvokeCachedOpEx;
        invoke(operator, handles.len() as c_int, handles.as_ptr(), count, made, storage)
    })?;
    outputs.wrap(frontend, is_numpy.is_true()?, false)
}
