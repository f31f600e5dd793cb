//! The instructions on vectors, and the choice among them.

#[cfg_attr(not(target_arch = "x86_64"), path = "no_amx.rs")]
mod amx;
#[cfg(target_arch = "aarch64")]
pub mod arm;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod extensions;
pub mod portable;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod registers;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use remx_sdk::simd::{Level, Simd};

pub(super) use self::amx::Amx;
use super::{Kind, Multiplier, VECTORS};

pub type VectorOf<U> = <<U as Unit>::Simd as Simd>::Vector;

/// An extension of an instruction set. A value of the type proves that this CPU has it.
pub trait Unit: Copy {
    type Simd: Simd;

    fn simd(self) -> Self::Simd;

    /// Runs `kernel` in a function that is compiled for it.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// Adds to each lane of `sums` the products of that lane's numbers in `data` and `weights`.
    fn add_products(self, sums: VectorOf<Self>, operands: [VectorOf<Self>; 2]) -> VectorOf<Self>;

    /// As [`Unit::add_products`], for data that has the same in each lane.
    #[inline(always)]
    fn add_splat_products(
        self,
        sums: VectorOf<Self>,
        operands: [VectorOf<Self>; 2],
    ) -> VectorOf<Self> {
        self.add_products(sums, operands)
    }
}

pub trait ByteUnit: Unit {
    /// The bytes as they are, followed by zeros.
    ///
    /// # Safety
    /// `count` bytes, at most those of a vector, must be readable at `from`.
    unsafe fn read_bits(self, from: *const u8, count: usize) -> VectorOf<Self>;

    /// Lane `i` of the results, counted through all four, has byte `i` of each row.
    fn interleave(self, rows: [VectorOf<Self>; 4]) -> [VectorOf<Self>; VECTORS];

    /// Rounds the first `count` values, with ties to even, and writes the lowest byte of each.
    ///
    /// # Safety
    /// So many bytes, at most one for each value, must be writable at `to`.
    unsafe fn write_rounded(self, values: [VectorOf<Self>; VECTORS], to: *mut u8, count: usize);
}

pub trait Bfloat16Unit: Unit {
    /// # Safety
    /// `count` numbers, at most one for each lane, must be readable at `from`.
    unsafe fn read_bfloat16(self, from: *const u16, count: usize) -> VectorOf<Self>;

    /// # Safety
    /// `count` numbers, at most one for each lane, must be writable at `to`.
    unsafe fn write_bfloat16(self, values: VectorOf<Self>, to: *mut u16, count: usize);
}

/// For the two macros below, which name their portable unit and the unit of each level.
macro_rules! with_unit {
    ($multiplier:expr, $u:ident => $kernel:expr, $plain:ident $(, $arch:literal $level:ident => $module:ident::$unit:ident)*) => {{
        use remx_sdk::simd::Level;
        use $crate::low_precision::simd::*;
        match $multiplier.level() {
            $(
                #[cfg(target_arch = $arch)]
                Level::$level(s) => {
                    // SAFETY: a multiplier has this level only if the CPU has the unit.
                    let $u = unsafe { $module::$unit::new(s) };
                    $crate::low_precision::Unit::enter($u, #[inline(always)] || $kernel)
                }
            )*
            Level::Portable(s) => {
                let $u = portable::$plain(s);
                $kernel
            }
            #[cfg(test)]
            Level::SixteenLanes(s) => {
                let $u = portable::$plain(s);
                $kernel
            }
            #[allow(unreachable_patterns)]
            _ => unreachable!("no multiplier has this level"),
        }
    }};
}

/// `with_byte_unit!(multiplier, u => body)` evaluates `body` with `u` as its [`ByteUnit`].
macro_rules! with_byte_unit {
    ($multiplier:expr, $u:ident => $kernel:expr) => {
        $crate::low_precision::simd::with_unit!(
            $multiplier, $u => $kernel, Bytes,
            "x86_64" Avx512 => x86::Avx512Vnni,
            "x86_64" Avx2 => x86::AvxVnni,
            "aarch64" Neon => arm::DotProduct
        )
    };
}

/// As [`with_byte_unit`], with its [`Bfloat16Unit`].
macro_rules! with_bfloat16_unit {
    ($multiplier:expr, $u:ident => $kernel:expr) => {
        $crate::low_precision::simd::with_unit!(
            $multiplier, $u => $kernel, Bfloat16, "x86_64" Avx512 => x86::Avx512Bf16
        )
    };
}

pub(crate) use {with_bfloat16_unit, with_byte_unit, with_unit};

/// None where pairs of 16-bit integers, or float32, would be faster than the portable units.
pub(super) fn detect(level: Level, kind: Kind) -> Option<Multiplier> {
    #[cfg(target_arch = "x86_64")]
    if x86::has_unit(level, kind) {
        let has_tiles = matches!(level, Level::Avx512(_)) && amx::is_usable();
        return Some(Multiplier { level, kind, tiles: has_tiles.then_some(super::Tiles::Amx) });
    }
    #[cfg(target_arch = "aarch64")]
    if arm::has_unit(level, kind) {
        return Some(Multiplier { level, kind, tiles: None });
    }
    matches!(level, Level::SixteenLanes(_)).then_some(Multiplier { level, kind, tiles: None })
}

/// Whether the unit for bytes takes int8 data. The others take uint8.
#[inline(always)]
pub(super) fn takes_signed_data(level: Level) -> bool {
    match level {
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => true,
        _ => false,
    }
}
