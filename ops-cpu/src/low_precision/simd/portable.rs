//! The units by their definitions, a number at a time.

use remx_sdk::half::bf16;
use remx_sdk::simd::{MAX_LANES, Simd};

use super::{Bfloat16Unit, ByteUnit, Unit};
use crate::low_precision::{Kind, VECTORS};

/// One lane of [`Unit::add_products`].
pub(in crate::low_precision) fn add_products(kind: Kind, sum: f32, data: f32, weights: f32) -> f32 {
    match kind {
        Kind::Bytes => {
            let bytes = data.to_ne_bytes().into_iter().zip(weights.to_ne_bytes());
            let products = bytes.map(|(data, weight)| i32::from(data) * i32::from(weight as i8));
            f32::from_bits(sum.to_bits().wrapping_add_signed(products.sum()))
        }
        Kind::Bfloat16 => {
            let half = |lane: f32, shift: u32| f32::from_bits(lane.to_bits() >> shift << 16);
            sum + half(data, 16) * half(weights, 16) + half(data, 0) * half(weights, 0)
        }
    }
}

fn lanes<S: Simd>(s: S, vector: S::Vector) -> [f32; MAX_LANES] {
    let mut lanes = [0.0; MAX_LANES];
    s.store(vector, &mut lanes);
    lanes
}

fn vector<S: Simd>(s: S, lane: impl Fn(usize) -> f32) -> S::Vector {
    let mut lanes = [0.0; MAX_LANES];
    (0..S::LANES).for_each(|i| lanes[i] = lane(i));
    s.load(&lanes)
}

macro_rules! units {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy)]
        pub struct $name<S>(pub S);

        impl<S: Simd> Unit for $name<S> {
            type Simd = S;

            fn simd(self) -> S {
                self.0
            }

            fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
                kernel()
            }

            #[inline(never)]
            fn add_products(self, sums: S::Vector, [data, weights]: [S::Vector; 2]) -> S::Vector {
                let [sums, data, weights] = [sums, data, weights].map(|it| lanes(self.0, it));
                vector(self.0, |i| add_products(Kind::$name, sums[i], data[i], weights[i]))
            }
        }
    )*};
}

units!(Bytes Bfloat16);

impl<S: Simd> ByteUnit for Bytes<S> {
    #[inline(never)]
    unsafe fn read_bits(self, from: *const u8, count: usize) -> S::Vector {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(from, count) };
        let byte = |at: usize| bytes.get(at).map_or(0, |byte| *byte);
        vector(self.0, |lane| f32::from_ne_bytes(std::array::from_fn(|i| byte(4 * lane + i))))
    }

    #[inline(never)]
    fn interleave(self, rows: [S::Vector; 4]) -> [S::Vector; VECTORS] {
        let rows = rows.map(|row| lanes(self.0, row));
        let lane =
            |at: usize| f32::from_ne_bytes(rows.map(|row| row[at / 4].to_ne_bytes()[at % 4]));
        std::array::from_fn(|j| vector(self.0, |i| lane(j * S::LANES + i)))
    }

    #[inline(never)]
    unsafe fn write_rounded(self, values: [S::Vector; VECTORS], to: *mut u8, count: usize) {
        let values = values.map(|vector| lanes(self.0, vector));
        for at in 0..count {
            let whole = values[at / S::LANES][at % S::LANES].round_ties_even() as i32;
            // SAFETY: the caller's promise.
            unsafe { to.add(at).write(whole as u8) };
        }
    }
}

impl<S: Simd> Bfloat16Unit for Bfloat16<S> {
    unsafe fn read_bfloat16(self, from: *const u16, count: usize) -> S::Vector {
        // SAFETY: the caller's promise.
        let numbers = unsafe { std::slice::from_raw_parts(from, count) };
        vector(self.0, |i| numbers.get(i).map_or(0.0, |&bits| bf16::from_bits(bits).into()))
    }

    unsafe fn write_bfloat16(self, values: S::Vector, to: *mut u16, count: usize) {
        for (at, value) in lanes(self.0, values).into_iter().enumerate().take(count) {
            // SAFETY: the caller's promise.
            unsafe { to.add(at).write(bf16::from_f32(value).to_bits()) };
        }
    }
}
