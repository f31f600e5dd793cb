//! The frontend's object that computes: Python's `CustomOp`.

use std::ffi::{c_int, c_void};

use remx_sdk::Result;
use remx_sdk::arrays::Array;

use crate::callback_list::{Callbacks, check};

/// What an array is to a callback.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum Tag {
    Input = 0,
    Output = 1,
    InputGradient = 2,
    OutputGradient = 3,
    State = 4,
}

#[derive(Clone, Copy)]
pub enum Pass {
    Forward = 1,
    Backward = 2,
}

type Compute = unsafe extern "C" fn(
    c_int,
    *const *mut c_void,
    *const Tag,
    *const c_int,
    c_int,
    *mut c_void,
) -> c_int;

pub struct Instance(pub Callbacks);

impl Instance {
    /// `wanted` says for each array that the pass makes whether to write it.
    pub fn compute(
        &self,
        pass: Pass,
        arrays: Vec<(Tag, Array)>,
        wanted: &[bool],
        is_training: bool,
    ) -> Result<()> {
        let name = match pass {
            Pass::Forward => "forward",
            Pass::Backward => "backward",
        };
        // A request is 0 for null and 1 for write. The host does the adding.
        let requests: Vec<c_int> = wanted.iter().map(|&wanted| wanted.into()).collect();
        // SAFETY: the position has this type, the lists outlive the call, and it frees the handles.
        unsafe {
            let (function, context) = self.0.get::<Compute>(pass as usize, name)?;
            let (tags, handles): (Vec<_>, Vec<_>) =
                arrays.into_iter().map(|(tag, array)| (tag, array.into_raw())).unzip();
            check(
                name,
                function(
                    tags.len() as c_int,
                    handles.as_ptr(),
                    tags.as_ptr(),
                    requests.as_ptr(),
                    is_training.into(),
                    context,
                ),
            )
        }
    }
}
