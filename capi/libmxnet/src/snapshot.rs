//! The contents of arrays that a frontend keeps for a backward pass.

use std::ffi::c_int;

use remx_runtime::array::Snapshot;
use remx_runtime::autograd::NdArray;

use crate::ffi::{Handle, New, status};

/// Keeps what the array holds now. That is copied only if the array is written meanwhile.
#[unsafe(no_mangle)]
extern "C" fn RemxSnapshotCreate(array: Handle<NdArray>, out: New<Snapshot>) -> c_int {
    status(|| out.hand(array.get()?.array()?.snapshot()))
}

/// Gives the contents that were kept, or null if the array that they came from still has them.
#[unsafe(no_mangle)]
extern "C" fn RemxSnapshotGetCopy(
    snapshot: Handle<Snapshot>,
    array: Handle<NdArray>,
    out: New<NdArray>,
) -> c_int {
    status(|| {
        let copy = snapshot.get()?.moved_from(&array.get()?.array()?)?;
        out.hand_optional(copy.map(NdArray::from))
    })
}

#[unsafe(no_mangle)]
extern "C" fn RemxSnapshotFree(snapshot: Handle<Snapshot>) -> c_int {
    status(|| snapshot.free())
}
