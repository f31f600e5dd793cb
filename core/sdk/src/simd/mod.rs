//! Vectors of `f32`, so that a kernel is written once and compiled for each instruction set.
//!
//! ```
//! use remx_sdk::simd::prelude::*;
//!
//! let mut row = [1.0, 2.0, 3.0];
//! vectorized!(s => {
//!     let top = s.max(&row);
//!     s.update(&mut row, [], |x, []| (x - top).exp());
//!     let total = s.sum(&row);
//!     s.update(&mut row, [], |x, []| x / total);
//! });
//! assert!((row[2] - 0.665).abs() < 1e-3);
//! ```
//!
//! [`vectorized!`] compiles its body for AVX-512 and AVX2, or for NEON, and for any CPU. It runs the
//! best that this one has, or that `REMX_CPU` names. Plain loops in it are vectorised by the compiler. A
//! function that it calls with vectors is generic over [`Simd`] and `#[inline(always)]`: code that stays
//! out of line is compiled for the baseline CPU.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod half;
mod hints;
mod level;
pub mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod slices;
#[cfg(test)]
mod tests;
mod twice;

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

pub use hints::{hint, hint_all, hint_write, store_fence};
pub use level::Level;
pub use slices::Slices;
pub use twice::Twice;

pub use self::half::Half;
pub use crate::{interleaved, vectorized};

/// What a vectorised loop needs.
pub mod prelude {
    pub use super::{Simd, Slices, Vector, vectorized};
}

mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

/// The most lanes that any instruction set has.
pub const MAX_LANES: usize = 16;
/// The side of the square that [`Simd::transpose_square`] moves.
pub const SQUARE: usize = 8;

/// An instruction set. A value of the type proves that this CPU has it.
pub trait Simd: Copy + Sealed {
    type Vector: Vector<Simd = Self>;
    const LANES: usize;
    /// How many vectors wide a six-row tile of accumulators can be without spilling registers.
    const TILE_VECTORS: usize;
    /// How many integers a lane has in [`Vector::add_integer_products`]: four bytes, or two `i16`.
    const INTEGERS_PER_LANE: usize;

    /// Runs `kernel` in a function that is compiled for this instruction set.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }

    fn splat(self, value: f32) -> Self::Vector;

    /// `x * 2^n` for a whole `n` from -252 to 252.
    #[inline(always)]
    fn scale(self, x: Self::Vector, n: Self::Vector) -> Self::Vector {
        math::scale(self, x, n)
    }

    /// As [`Vector::mul_add_integers`], on the two `i16` of each lane.
    #[inline(always)]
    fn mul_add_pairs(self, x: Self::Vector, factor: i16, addend: Self::Vector) -> Self::Vector {
        let [low, high] = [0xffff, 0xffff << 16].map(f32::from_bits);
        let (low, high, factor) = (self.splat(low), self.splat(high), factor.into());
        x.mul_add_integers(factor, addend) & low
            | (x & high).mul_add_integers(factor, addend & high)
    }

    /// # Safety
    /// `LANES` values must be readable at `from`.
    unsafe fn read(self, from: *const f32) -> Self::Vector;

    /// Reads the first `count` lanes and zeroes the others.
    ///
    /// # Safety
    /// `count <= LANES` values must be readable at `from`.
    unsafe fn read_first(self, from: *const f32, count: usize) -> Self::Vector;

    /// # Safety
    /// `SQUARE` rows of `SQUARE` values must be readable at `from` and writable at `to`, with the
    /// given distances between rows, and the two must not overlap.
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_step: usize,
        to: *mut f32,
        to_step: usize,
    );

    /// # Safety
    /// `LANES` bytes must be readable at `from`.
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> Self::Vector;

    /// # Safety
    /// As for [`Simd::read_bytes`], with `count <= LANES <= MAX_LANES` bytes.
    #[inline(always)]
    unsafe fn read_some_bytes(
        self,
        from: *const u8,
        is_signed: bool,
        count: usize,
    ) -> Self::Vector {
        let mut bytes = [0; MAX_LANES];
        // SAFETY: the caller vouches for `count` bytes, and the array has a whole vector.
        unsafe {
            if count >= Self::LANES {
                return self.read_bytes(from, is_signed);
            }
            from.copy_to_nonoverlapping(bytes.as_mut_ptr(), count);
            self.read_bytes(bytes.as_ptr(), is_signed)
        }
    }

    /// # Safety
    /// As for [`Vector::write_bytes`], with `count <= LANES <= MAX_LANES` bytes.
    #[inline(always)]
    unsafe fn write_some_bytes(self, vector: Self::Vector, to: *mut u8, count: usize) {
        let mut bytes = [0; MAX_LANES];
        // SAFETY: the caller vouches for `count` bytes, and the array has room for a whole vector.
        unsafe {
            if count >= Self::LANES {
                return vector.write_bytes(to);
            }
            vector.write_bytes(bytes.as_mut_ptr());
            to.copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
    }

    /// As [`Simd::read_first`], but fast for a whole vector.
    ///
    /// # Safety
    /// `count <= LANES` values must be readable at `from`.
    #[inline(always)]
    unsafe fn read_some(self, from: *const f32, count: usize) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { if count >= Self::LANES { self.read(from) } else { self.read_first(from, count) } }
    }

    /// # Safety
    /// `count <= LANES` values must be writable at `to`.
    #[inline(always)]
    unsafe fn write_some(self, vector: Self::Vector, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES { vector.write(to) } else { vector.write_first(to, count) }
        }
    }

    /// The leading values of `from`, followed by zeros if there are too few.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::Vector {
        // SAFETY: no more values are read than the slice has.
        unsafe { self.read_some(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Stores as many leading lanes as `to` has room for.
    #[inline(always)]
    fn store(self, vector: Self::Vector, to: &mut [f32]) {
        // SAFETY: no more values are written than the slice has.
        unsafe { self.write_some(vector, to.as_mut_ptr(), to.len().min(Self::LANES)) }
    }
}

macro_rules! elementary {
    ($($name:ident)*) => {$(
        #[doc = concat!("See [`math::", stringify!($name), "`].")]
        #[inline(always)]
        fn $name(self) -> Self {
            math::$name(self.simd(), self)
        }
    )*};
}

/// Lanes of `f32`. Arithmetic takes a number on the right too. The bit operators work on their representation.
pub trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Simd: Simd<Vector = Self>;
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask>;

    /// Its instruction set.
    fn simd(self) -> Self::Simd;

    elementary!(abs exp exp_m1 ln ln_1p tanh sigmoid erf);

    /// # Safety
    /// All lanes must be writable at `to`.
    unsafe fn write(self, to: *mut f32);

    /// # Safety
    /// `count` values, fewer than there are lanes, must be writable at `to`.
    unsafe fn write_first(self, to: *mut f32, count: usize);

    /// Writes past the caches. Other threads see it only after [`store_fence`].
    ///
    /// # Safety
    /// All lanes must be writable at `to`, which is aligned for a vector.
    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.write(to) }
    }

    /// Writes the lowest byte of each lane's whole part.
    ///
    /// # Safety
    /// A byte for each lane must be writable at `to`.
    unsafe fn write_bytes(self, to: *mut u8);

    /// Adds to the bits of each lane, as an `i32`, the products of its integers in the others. If
    /// those are bytes, the data's are unsigned.
    ///
    /// # Safety
    /// The instruction set must be one that [`Level::for_bytes`] gives.
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self;
    /// As [`Vector::add_integer_products`], for data from [`Simd::splat`]. NEON takes that from one lane.
    ///
    /// # Safety
    /// As for that method.
    #[inline(always)]
    unsafe fn add_splat_integer_products(self, splat: Self, weights: Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe { self.add_integer_products(splat, weights) }
    }
    /// `self * factor + addend` on the bits, as `i32` that wrap around.
    fn mul_add_integers(self, factor: i32, addend: Self) -> Self;
    /// Shifts the bits down, as `i32`.
    fn shift_integers(self, bits: i32) -> Self;
    /// The greater bits, as `i32`. Among absolute values that is the greater one, or NaN.
    fn max_integers(self, other: Self) -> Self;
    /// From bits that are an `i32`.
    fn convert_integers(self) -> Self;

    /// `self * factor + addend`, rounded once where the CPU can do that.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// As [`Vector::mul_add`], for a `self` from [`Simd::splat`]. NEON takes that from one lane.
    #[inline(always)]
    fn splat_mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }
    fn sqrt(self) -> Self;
    /// The lesser one, or `other` if either is NaN.
    fn min_or(self, other: Self) -> Self;
    /// The greater one, or `other` if either is NaN.
    fn max_or(self, other: Self) -> Self;
    fn round_ties_even(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;

    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    /// Also true where either is NaN.
    fn ne(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_set: Self, if_clear: Self) -> Self;

    /// Shifts the bits up by the width of the fraction, so that the lowest become the exponent.
    fn shift_into_exponent(self) -> Self;
    /// Shifts the bits down by the width of the fraction, so that the exponent becomes the lowest.
    fn shift_out_exponent(self) -> Self;

    /// The lanes at even and at odd positions of `self` followed by `next`.
    fn deinterleave(self, next: Self) -> (Self, Self);
    /// The inverse of [`Vector::deinterleave`].
    fn interleave(self, odd: Self) -> (Self, Self);

    fn sum(self) -> f32;
}

/// Implements arithmetic between a vector and a number.
macro_rules! with_numbers {
    ($generics:tt $vector:ty) => {
        with_numbers!($generics $vector: Add add);
        with_numbers!($generics $vector: Sub sub);
        with_numbers!($generics $vector: Mul mul);
        with_numbers!($generics $vector: Div div);
    };
    ([$($generics:tt)*] $vector:ty: $operator:ident $name:ident) => {
        impl<$($generics)*> std::ops::$operator<f32> for $vector {
            type Output = Self;
            #[inline(always)]
            fn $name(self, number: f32) -> Self {
                std::ops::$operator::$name(self, self.simd().splat(number))
            }
        }
    };
}
use with_numbers;

/// Implements methods of a native vector, each as one expression of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: a token or vector of this type exists only once its instructions are detected.
            unsafe { $body }
        }
    )*};
}

/// Implements binary operators of a native vector, each as one intrinsic.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ty: $($operator:ident $name:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            intrinsics! { fn $name(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {intrinsics, operators};
