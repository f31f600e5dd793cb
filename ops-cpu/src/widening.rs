//! The types that kernels read as vectors of `f32`.

use remx_sdk::simd::Simd;

pub trait Element: Sync {
    /// # Safety
    /// `count <= S::LANES` elements must be readable at `from`.
    unsafe fn read<S: Simd>(s: S, from: *const Self, count: usize) -> S::Vector;
}

macro_rules! elements {
    ($($type:ty: |$s:ident, $from:ident, $count:ident| $read:expr;)*) => {$(
        impl Element for $type {
            #[inline(always)]
            unsafe fn read<S: Simd>($s: S, $from: *const Self, $count: usize) -> S::Vector {
                // SAFETY: the caller's promise.
                unsafe { $read }
            }
        }
    )*};
}

elements! {
    f32: |s, from, count| s.read_some(from, count);
    u8: |s, from, count| s.read_some_bytes(from, false, count);
    i8: |s, from, count| s.read_some_bytes(from.cast(), true, count);
}
