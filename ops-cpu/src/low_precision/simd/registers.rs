//! Between the SDK's vectors and the types of the intrinsics.

use std::mem::MaybeUninit;

use remx_sdk::simd::{Simd, Vector};

/// The bits of a vector, as a type of the intrinsics.
#[inline(always)]
pub(super) fn bits<R, V: Vector>(vector: V) -> R {
    assert!(size_of::<R>() == V::Simd::LANES * size_of::<f32>());
    let mut register = MaybeUninit::<R>::uninit();
    // SAFETY: it has room for the lanes, and any bits are a register.
    unsafe {
        vector.write(register.as_mut_ptr().cast());
        register.assume_init()
    }
}

#[inline(always)]
pub(super) fn vector<R, S: Simd>(s: S, register: R) -> S::Vector {
    assert!(size_of::<R>() == S::LANES * size_of::<f32>());
    // SAFETY: it has that many lanes.
    unsafe { s.read((&raw const register).cast()) }
}
