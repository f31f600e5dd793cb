//! Two vectors as one. Their instructions alternate, so a CPU can work on one while a long chain of
//! steps, as in `exp`, holds up the other.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use super::{Sealed, Simd, Vector, with_numbers};

#[derive(Clone, Copy)]
pub struct Twice<T>(T, T);

impl<S: Simd> Twice<S> {
    #[inline(always)]
    pub fn of(s: S) -> Self {
        Self(s, s)
    }
}

/// As [`vectorized!`](super::vectorized), with [`Twice`] the lanes if that is not too many.
#[macro_export]
#[doc(hidden)]
macro_rules! interleaved {
    ($level:expr, $simd:ident => $kernel:expr) => {
        $crate::simd::vectorized!($level, single => {
            if 2 * $crate::simd::Simd::lanes(single) <= $crate::simd::MAX_LANES {
                let $simd = $crate::simd::Twice::of(single);
                $kernel
            } else {
                let $simd = single;
                $kernel
            }
        })
    };
}

/// Methods that do the same to both halves of `self` and of their arguments.
macro_rules! on_both {
    ($(fn $name:ident($($argument:ident),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Self),*) -> $result {
            Twice(self.0.$name($($argument.0),*), self.1.$name($($argument.1),*))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $name:ident),*) => {$(
        impl<T: $operator<Output = T>> $operator for Twice<T> {
            type Output = Self;
            on_both! { fn $name(other) -> Self; }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, BitAnd bitand, BitOr bitor, BitXor bitxor);

impl<S: Simd> Sealed for Twice<S> {}
with_numbers!([V: Vector] Twice<V>);

impl<S: Simd> Simd for Twice<S> {
    type Vector = Twice<S::Vector>;
    const LANES: usize = 2 * S::LANES;
    const TILE_VECTORS: usize = S::TILE_VECTORS / 2;
    const INTEGERS_PER_LANE: usize = S::INTEGERS_PER_LANE;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.0.enter(kernel)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        Twice(self.0.splat(value), self.1.splat(value))
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Self::Vector {
        // SAFETY: the caller vouches for both halves.
        unsafe { Twice(self.0.read(from), self.1.read(from.add(S::LANES))) }
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const f32, count: usize) -> Self::Vector {
        let first = count.min(S::LANES);
        // SAFETY: the two parts add up to `count` values.
        unsafe {
            Twice(self.0.read_some(from, first), self.1.read_some(from.add(first), count - first))
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> Self::Vector {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            Twice(
                self.0.read_bytes(from, is_signed),
                self.1.read_bytes(from.add(S::LANES), is_signed),
            )
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_step: usize,
        to: *mut f32,
        to_step: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.0.transpose_square(from, from_step, to, to_step) }
    }
}

impl<V: Vector> Twice<V> {
    /// The lanes of a half.
    const HALF: usize = size_of::<V>() / size_of::<f32>();
}

impl<V: Vector> Vector for Twice<V> {
    type Simd = Twice<V::Simd>;
    type Mask = Twice<V::Mask>;

    #[inline(always)]
    fn simd(self) -> Self::Simd {
        Twice::of(self.0.simd())
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.write(to);
            self.1.write(to.add(Self::HALF));
        }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut f32, count: usize) {
        // SAFETY: the parts add up to `count` values.
        unsafe {
            if count < Self::HALF {
                return self.0.write_first(to, count);
            }
            self.0.write(to);
            self.1.write_first(to.add(Self::HALF), count - Self::HALF);
        }
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.stream(to);
            self.1.stream(to.add(Self::HALF));
        }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            self.0.write_bytes(to);
            self.1.write_bytes(to.add(Self::HALF));
        }
    }

    #[inline(always)]
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            Twice(
                self.0.add_integer_products(data.0, weights.0),
                self.1.add_integer_products(data.1, weights.1),
            )
        }
    }

    #[inline(always)]
    fn mul_add_integers(self, factor: i32, addend: Self) -> Self {
        Twice(self.0.mul_add_integers(factor, addend.0), self.1.mul_add_integers(factor, addend.1))
    }

    #[inline(always)]
    fn shift_integers(self, bits: i32) -> Self {
        Twice(self.0.shift_integers(bits), self.1.shift_integers(bits))
    }

    on_both! {
        fn max_integers(other) -> Self;
        fn convert_integers() -> Self;
        fn mul_add(factor, addend) -> Self;
        fn sqrt() -> Self;
        fn min_or(other) -> Self;
        fn max_or(other) -> Self;
        fn round_ties_even() -> Self;
        fn floor() -> Self;
        fn ceil() -> Self;
        fn trunc() -> Self;
        fn lt(other) -> Self::Mask;
        fn le(other) -> Self::Mask;
        fn eq(other) -> Self::Mask;
        fn ne(other) -> Self::Mask;
        fn shift_into_exponent() -> Self;
        fn shift_out_exponent() -> Self;
    }

    #[inline(always)]
    fn select(mask: Self::Mask, if_set: Self, if_clear: Self) -> Self {
        Twice(V::select(mask.0, if_set.0, if_clear.0), V::select(mask.1, if_set.1, if_clear.1))
    }

    #[inline(always)]
    fn deinterleave(self, next: Self) -> (Self, Self) {
        let (first, second) = (self.0.deinterleave(self.1), next.0.deinterleave(next.1));
        (Twice(first.0, second.0), Twice(first.1, second.1))
    }

    #[inline(always)]
    fn interleave(self, odd: Self) -> (Self, Self) {
        let (first, second) = (self.0.interleave(odd.0), self.1.interleave(odd.1));
        (Twice(first.0, first.1), Twice(second.0, second.1))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0 + self.1).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{Level, vectorized};

    #[test]
    fn the_halves_act_as_one_vector() {
        let values: Vec<f32> = (0..64u8).map(f32::from).collect();
        for level in Level::all() {
            vectorized!(level, single => {
                let s = Twice::of(single);
                for count in 0..=s.lanes() {
                    let mut out = [-1.0; 33];
                    s.store(s.load(&values), &mut out[..count]);
                    assert!(out[..count] == values[..count] && out[count..].iter().all(|&x| x < 0.0));
                    assert_eq!(s.load(&values[..count]).sum(), values[..count].iter().sum::<f32>());
                }
                let (even, odd) = s.load(&values).deinterleave(s.load(&values[s.lanes()..]));
                let ((low, high), mut out) = (even.interleave(odd), vec![0.0; 3 * s.lanes()]);
                for (vector, out) in [low, high, odd].into_iter().zip(out.chunks_mut(s.lanes())) {
                    s.store(vector, out);
                }
                let (back, odds) = out.split_at(2 * s.lanes());
                assert!(*back == values[..back.len()] && odds.iter().eq(back[1..].iter().step_by(2)));
            });
        }
    }
}
