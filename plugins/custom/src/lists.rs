//! The C lists that callbacks take and return.

use std::ffi::{CStr, c_char, c_int, c_void};

use remx_sdk::{Result, ensure, error};

/// `declare_backward_dependency`, which returns a status of type `S`.
pub type Declare<S> = unsafe extern "C" fn(
    *const c_int,
    *const c_int,
    *const c_int,
    *mut c_int,
    *mut *const c_int,
    *mut c_void,
) -> S;

/// Copies a list that a callback has returned.
///
/// # Safety
/// `start` must point to `count` items, if that is positive.
pub unsafe fn copy_list(start: *const c_int, count: c_int) -> Vec<c_int> {
    // SAFETY: the caller's promise.
    (0..count as isize).map(|index| unsafe { *start.offset(index) }).collect()
}

pub fn narrow<D: Copy + TryInto<c_int>>(dims: &[D]) -> Result<Vec<c_int>> {
    dims.iter()
        .map(|&dim| {
            dim.try_into()
                .map_err(|_| error!("its callbacks cannot take a dimension of 2^31 or more"))
        })
        .collect()
}

/// Copies the names that the callback `name` has returned.
///
/// # Safety
/// `list` must be null, or point to strings up to a null pointer.
pub unsafe fn copy_names(list: *const *const c_char, name: &str) -> Result<Vec<String>> {
    ensure!(!list.is_null(), "its {name} callback gave no list");
    // SAFETY: the caller's promise.
    unsafe {
        let texts = (0..).map(|index| *list.add(index)).take_while(|text| !text.is_null());
        texts.map(|text| Ok(CStr::from_ptr(text).to_str()?.to_owned())).collect()
    }
}

/// For each output gradient, argument and output, whether the backward callback reads it.
///
/// # Safety
/// The callback must return as many numbers as it says.
pub unsafe fn dependencies<S: Into<c_int>>(
    (declare, context): (Declare<S>, *mut c_void),
    arguments: usize,
    outputs: usize,
) -> Result<Vec<bool>> {
    let numbers: Vec<c_int> = (0..).take(arguments + 2 * outputs).collect();
    let [heads, inputs, results] =
        [0, outputs, outputs + arguments].map(|start| numbers[start..].as_ptr());
    let (mut count, mut list) = (0, std::ptr::null());
    // SAFETY: the lists are as long as the operator has said, and the caller vouches for the rest.
    let declared = unsafe {
        let status = declare(heads, inputs, results, &raw mut count, &raw mut list, context);
        crate::callback_list::check("declare_backward_dependency", status.into())?;
        copy_list(list, count)
    };
    Ok(numbers.iter().map(|number| declared.contains(number)).collect())
}
