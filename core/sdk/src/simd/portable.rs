//! Plain arrays, which the compiler vectorises for whatever CPU it builds for.

use std::array::from_fn;

use super::{SQUARE, Sealed, Simd, Vector, with_numbers};

/// Four lanes suit SSE2 and NEON. Tests use sixteen, to get the tile shapes of AVX-512 on any CPU.
#[derive(Clone, Copy, Debug)]
pub struct Portable<const N: usize>;

#[derive(Clone, Copy)]
pub struct Lanes<const N: usize>([f32; N]);

impl<const N: usize> Sealed for Portable<N> {}
with_numbers!([const N: usize] Lanes<N>);

impl<const N: usize> Simd for Portable<N> {
    type Vector = Lanes<N>;
    const LANES: usize = N;
    const TILE_VECTORS: usize = if N == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 };
    const INTEGERS_PER_LANE: usize = if N == 16 { 4 } else { 2 };

    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Lanes<N> {
        Lanes([value; N])
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Lanes<N> {
        // SAFETY: the caller vouches for the memory.
        Lanes(unsafe { from.cast::<[f32; N]>().read() })
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const f32, count: usize) -> Lanes<N> {
        let mut lanes = [0.0; N];
        // SAFETY: the caller vouches for `count <= N` values.
        unsafe { from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count) };
        Lanes(lanes)
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> Lanes<N> {
        // SAFETY: the caller vouches for the memory.
        let bytes = unsafe { from.cast::<[u8; N]>().read() };
        Lanes(bytes.map(|byte| if is_signed { f32::from(byte as i8) } else { f32::from(byte) }))
    }

    #[inline(always)]
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_step: usize,
        to: *mut f32,
        to_step: usize,
    ) {
        for i in 0..SQUARE {
            for j in 0..SQUARE {
                // SAFETY: both positions are inside the squares that the caller vouches for.
                unsafe { *to.add(i * to_step + j) = *from.add(j * from_step + i) };
            }
        }
    }
}

impl<const N: usize> Lanes<N> {
    #[inline(always)]
    fn map(mut self, f: impl Fn(f32) -> f32) -> Self {
        for lane in &mut self.0 {
            *lane = f(*lane);
        }
        self
    }

    #[inline(always)]
    fn zip(mut self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        for i in 0..N {
            self.0[i] = f(self.0[i], other.0[i]);
        }
        self
    }

    #[inline(always)]
    fn mask(self, other: Self, holds: impl Fn(f32, f32) -> bool) -> Self {
        self.zip(other, |a, b| f32::from_bits(if holds(a, b) { u32::MAX } else { 0 }))
    }
}

macro_rules! operators {
    ($($operator:ident $name:ident $lane:expr;)*) => {$(
        impl<const N: usize> std::ops::$operator for Lanes<N> {
            type Output = Self;
            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                self.zip(other, $lane)
            }
        }
    )*};
}

operators! {
    Add add |a, b| a + b;
    Sub sub |a, b| a - b;
    Mul mul |a, b| a * b;
    Div div |a, b| a / b;
    BitAnd bitand |a, b| f32::from_bits(a.to_bits() & b.to_bits());
    BitOr bitor |a, b| f32::from_bits(a.to_bits() | b.to_bits());
    BitXor bitxor |a, b| f32::from_bits(a.to_bits() ^ b.to_bits());
}

macro_rules! inlined {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            $body
        }
    )*};
}

impl<const N: usize> Vector for Lanes<N> {
    type Simd = Portable<N>;
    type Mask = Self;

    #[inline(always)]
    fn simd(self) -> Portable<N> {
        Portable
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { to.cast::<[f32; N]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count < N` values.
        unsafe { to.copy_from_nonoverlapping(self.0.as_ptr(), count) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8) {
        // SAFETY: the caller vouches for the memory.
        unsafe { to.cast::<[u8; N]>().write(self.0.map(|lane| lane as i64 as u8)) }
    }

    #[inline(always)]
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self {
        let products = data.zip(weights, |a, b| {
            let sum = if Portable::<N>::INTEGERS_PER_LANE == 2 {
                let [a, b] = [a, b].map(|lane| lane.to_bits() as i32);
                (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16))
            } else {
                let bytes = a.to_ne_bytes().into_iter().zip(b.to_ne_bytes());
                bytes.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum()
            };
            f32::from_bits(sum as u32)
        });
        products.mul_add_integers(1, self)
    }

    #[inline(always)]
    fn mul_add_integers(self, factor: i32, addend: Self) -> Self {
        self.zip(addend, |a, b| {
            f32::from_bits(a.to_bits().wrapping_mul(factor as u32).wrapping_add(b.to_bits()))
        })
    }

    #[inline(always)]
    fn shift_integers(self, bits: i32) -> Self {
        self.map(|lane| f32::from_bits((lane.to_bits() as i32 >> bits) as u32))
    }

    #[inline(always)]
    fn convert_integers(self) -> Self {
        self.map(|lane| lane.to_bits() as i32 as f32)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, a fused operation is a slow library call.
        if cfg!(target_arch = "aarch64") {
            Self(from_fn(|i| self.0[i].mul_add(factor.0[i], addend.0[i])))
        } else {
            self * factor + addend
        }
    }

    inlined! {
        fn max_integers(self, other: Self) -> Self =
            self.zip(other, |a, b| f32::from_bits((a.to_bits() as i32).max(b.to_bits() as i32) as u32));
        fn sqrt(self) -> Self = self.map(f32::sqrt);
        fn min_or(self, other: Self) -> Self = self.zip(other, |a, b| if a < b { a } else { b });
        fn max_or(self, other: Self) -> Self = self.zip(other, |a, b| if a > b { a } else { b });
        fn round_ties_even(self) -> Self = self.map(f32::round_ties_even);
        fn floor(self) -> Self = self.map(f32::floor);
        fn ceil(self) -> Self = self.map(f32::ceil);
        fn trunc(self) -> Self = self.map(f32::trunc);
        fn lt(self, other: Self) -> Self = self.mask(other, |a, b| a < b);
        fn le(self, other: Self) -> Self = self.mask(other, |a, b| a <= b);
        fn eq(self, other: Self) -> Self = self.mask(other, |a, b| a == b);
        fn ne(self, other: Self) -> Self = self.mask(other, |a, b| a != b);
        fn select(mask: Self, if_set: Self, if_clear: Self) -> Self =
            if_clear ^ (mask & (if_set ^ if_clear));
        fn shift_into_exponent(self) -> Self = self.map(|x| f32::from_bits(x.to_bits() << 23));
        fn shift_out_exponent(self) -> Self = self.map(|x| f32::from_bits(x.to_bits() >> 23));
        fn deinterleave(self, next: Self) -> (Self, Self) = {
            let at = |i: usize| if i < N { self.0[i] } else { next.0[i - N] };
            (Self(from_fn(|i| at(2 * i))), Self(from_fn(|i| at(2 * i + 1))))
        };
        fn interleave(self, odd: Self) -> (Self, Self) = {
            let at = |i: usize| if i.is_multiple_of(2) { self.0[i / 2] } else { odd.0[i / 2] };
            (Self(from_fn(at)), Self(from_fn(|i| at(N + i))))
        };
        fn sum(self) -> f32 = self.0.iter().sum();
    }
}
