//! The Rust types that kernels compute in, and their conversion from and to stored types.

use std::fmt::{Debug, Display};
use std::iter::Sum;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use half::{bf16, f16};
use remx_abi::DType;

use crate::simd::Half;

mod sealed {
    pub trait Sealed {}
}

/// A type that a kernel can view a tensor as: a [`Number`], [`Bits`], `u8`, `i8`, `f16`, `bf16` or `bool`.
#[diagnostic::on_unimplemented(
    note = "view a tensor as f32, f64, i32, i64, u8, i8, f16, bf16 or bool, or as a `T: Float`"
)]
pub trait Element:
    sealed::Sealed + Copy + Default + Debug + PartialEq + Send + Sync + 'static
{
    /// Whether every pattern of bits is a value.
    const TAKES_ANY_BITS: bool = true;

    /// Whether a tensor of `dtype` is viewed without a conversion.
    fn is_native(dtype: DType) -> bool;

    /// Converts `out.len()` elements of `dtype`.
    ///
    /// # Safety
    /// `source` must be aligned for, and hold, that many.
    unsafe fn load(dtype: DType, source: *const u8, out: &mut [Self]);

    /// Converts to `dtype`. Integers wrap around.
    ///
    /// # Safety
    /// `target` must be aligned for, and have room for, that many.
    unsafe fn store(values: &[Self], dtype: DType, target: *mut u8);
}

/// As a kernel's bound: `f64`, `i64`, `f32` for the smaller floats and `i32` for the rest.
pub trait Number:
    Element + num_traits::NumAssign + num_traits::Signed + PartialOrd + Display + Sum
{
    /// The stored type that it views without a conversion.
    const DTYPE: DType;

    /// Converts as `as` does.
    fn of(value: f64) -> Self;
    fn of_i64(value: i64) -> Self;
    fn as_f64(self) -> f64;
    fn as_i64(self) -> i64;
}

/// As a kernel's bound: `f64`, or `f32` for the other floats. Integer tensors are refused.
pub trait Float:
    Number + num_traits::Float + ndarray::LinalgScalar + ndarray::ScalarOperand
{
}

impl Float for f32 {}
impl Float for f64 {}

/// As a kernel's bound: opaque elements of the right size, for operators that only move them.
/// The default value is zero in every type.
pub trait Bits: Element {
    /// `value` as an element of `dtype`.
    fn encode(value: f64, dtype: DType) -> Self {
        assert!(Self::is_native(dtype), "{dtype} has another size");
        let mut element = Self::default();
        // SAFETY: `element` has the size and alignment of one `dtype`.
        unsafe { f64::store(&[value], dtype, (&raw mut element).cast()) };
        element
    }
}

/// # Safety
/// As [`Element::load`], for elements of `S`.
#[inline(always)]
unsafe fn read<S: Copy, T>(source: *const u8, out: &mut [T], convert: impl Fn(S) -> T) {
    // SAFETY: the caller's promise.
    let source = unsafe { from_raw_parts(source.cast::<S>(), out.len()) };
    out.iter_mut().zip(source).for_each(|(to, from)| *to = convert(*from));
}

/// # Safety
/// As [`Element::store`], for elements of `S`.
#[inline(always)]
unsafe fn write<S, T: Copy>(values: &[T], target: *mut u8, convert: impl Fn(T) -> S) {
    // SAFETY: the caller's promise.
    let target = unsafe { from_raw_parts_mut(target.cast::<S>(), values.len()) };
    target.iter_mut().zip(values).for_each(|(to, from)| *to = convert(*from));
}

/// # Safety
/// As [`Element::load`], for elements of `H`, and `T` must be `f32`.
unsafe fn widen<H: Half, T>(source: *const u8, out: &mut [T]) {
    let (to, length) = (out.as_mut_ptr().cast(), out.len());
    // SAFETY: the caller's promise.
    unsafe { H::widen(from_raw_parts(source.cast(), length), from_raw_parts_mut(to, length)) }
}

/// # Safety
/// As [`Element::store`], for elements of `H`, and `T` must be `f32`.
unsafe fn narrow<H: Half, T>(values: &[T], target: *mut u8) {
    let (from, length) = (values.as_ptr().cast(), values.len());
    // SAFETY: the caller's promise.
    unsafe { H::narrow(from_raw_parts(from, length), from_raw_parts_mut(target.cast(), length)) }
}

macro_rules! numbers {
    ($($type:ty = $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            fn is_native(dtype: DType) -> bool {
                dtype == DType::$dtype
            }

            unsafe fn load(dtype: DType, source: *const u8, out: &mut [Self]) {
                // SAFETY: the caller's promise, and each arm reads the type of its `dtype`.
                unsafe {
                    match dtype {
                        DType::F32 => read(source, out, |x: f32| x as Self),
                        DType::F64 => read(source, out, |x: f64| x as Self),
                        DType::F16 if Self::DTYPE == DType::F32 => widen::<f16, _>(source, out),
                        DType::BF16 if Self::DTYPE == DType::F32 => widen::<bf16, _>(source, out),
                        DType::F16 => read(source, out, |x: f16| x.to_f32() as Self),
                        DType::BF16 => read(source, out, |x: bf16| x.to_f32() as Self),
                        DType::I32 => read(source, out, |x: i32| x as Self),
                        DType::I64 => read(source, out, |x: i64| x as Self),
                        DType::I8 => read(source, out, |x: i8| x as Self),
                        DType::U8 => read(source, out, |x: u8| x as Self),
                        DType::BOOL => read(source, out, |x: u8| u8::from(x != 0) as Self),
                        _ => panic!("type code {} is newer than this plugin", dtype.0),
                    }
                }
            }

            unsafe fn store(values: &[Self], dtype: DType, target: *mut u8) {
                // SAFETY: the caller's promise, and each arm writes the type of its `dtype`.
                unsafe {
                    match dtype {
                        DType::F32 => write(values, target, |x| x as f32),
                        DType::F64 => write(values, target, |x| x as f64),
                        DType::F16 if Self::DTYPE == DType::F32 => narrow::<f16, _>(values, target),
                        DType::BF16 if Self::DTYPE == DType::F32 => narrow::<bf16, _>(values, target),
                        DType::F16 => write(values, target, |x| f16::from_f64(x as f64)),
                        DType::BF16 => write(values, target, |x| bf16::from_f64(x as f64)),
                        DType::I32 => write(values, target, |x| x as i64 as i32),
                        DType::I64 => write(values, target, |x| x as i64),
                        DType::I8 => write(values, target, |x| x as i64 as i8),
                        DType::U8 => write(values, target, |x| x as i64 as u8),
                        DType::BOOL => write(values, target, |x| u8::from(x != Self::default())),
                        _ => panic!("type code {} is newer than this plugin", dtype.0),
                    }
                }
            }
        }

        impl Number for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline]
            fn of_i64(value: i64) -> Self {
                value as Self
            }

            #[inline]
            fn as_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn as_i64(self) -> i64 {
                self as i64
            }
        }
    )*};
}
numbers!(f32 = F32, f64 = F64, i32 = I32, i64 = I64);

/// Types that kernels store but do not compute in. They are converted by way of a [`Number`].
macro_rules! small {
    ($($type:ty = $dtype:ident by $wide:ty: $narrow:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const TAKES_ANY_BITS: bool = !matches!(DType::$dtype, DType::BOOL);

            fn is_native(dtype: DType) -> bool {
                Self::TAKES_ANY_BITS && dtype == DType::$dtype
            }

            unsafe fn load(dtype: DType, source: *const u8, out: &mut [Self]) {
                let mut wide = [<$wide>::default(); PIECE];
                for (piece, out) in out.chunks_mut(PIECE).enumerate() {
                    let wide = &mut wide[..out.len()];
                    // SAFETY: the caller's promise.
                    unsafe { <$wide>::load(dtype, source.add(piece * PIECE * dtype.size()), wide) };
                    out.iter_mut().zip(wide).for_each(|(to, from)| *to = $narrow(*from));
                }
            }

            unsafe fn store(values: &[Self], dtype: DType, target: *mut u8) {
                let mut wide = [<$wide>::default(); PIECE];
                for (piece, values) in values.chunks(PIECE).enumerate() {
                    let wide = &mut wide[..values.len()];
                    wide.iter_mut().zip(values).for_each(|(to, from)| *to = (*from).into());
                    // SAFETY: the caller's promise.
                    unsafe { <$wide>::store(wide, dtype, target.add(piece * PIECE * dtype.size())) };
                }
            }
        }
    )*};
}
const PIECE: usize = 256;
small! {
    u8 = U8 by i64: |x| x as u8;
    i8 = I8 by i64: |x| x as i8;
    f16 = F16 by f64: f16::from_f64;
    bf16 = BF16 by f64: bf16::from_f64;
    bool = BOOL by f64: |x| x != 0.0;
}

macro_rules! bits {
    ($($name:ident($inner:ty)),*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name($inner);

        impl sealed::Sealed for $name {}
        impl Bits for $name {}

        impl Element for $name {
            fn is_native(dtype: DType) -> bool {
                dtype.size() == size_of::<Self>()
            }

            unsafe fn load(dtype: DType, _: *const u8, _: &mut [Self]) {
                panic!("{dtype} cannot be viewed as bits of another size")
            }

            unsafe fn store(_: &[Self], dtype: DType, _: *mut u8) {
                panic!("{dtype} cannot be viewed as bits of another size")
            }
        }
    )*};
}
bits!(B8(u8), B16(u16), B32(u32), B64(u64));
