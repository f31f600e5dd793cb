//! AMX's instructions, in assembly, since their intrinsics are not stable.
//!
//! This has never run on a CPU that has them. So its first use compares it with the [`Model`], and
//! the vector instructions take its place if they differ.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::sync::LazyLock;

use super::extensions::is_allowed;
use crate::low_precision::Kind;
use crate::low_precision::tiles::{Model, SIDE, TileUnit, sample};

/// AMX-BF16, AMX-TILE and AMX-INT8, in EDX of CPUID's leaf 7.
const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;

pub(super) fn is_usable() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the CPU has the instructions, and the system has allowed them.
        let agrees = |kind| unsafe { sample::<Amx>(kind) == sample::<Model>(kind) };
        is_present() && request_permission() && agrees(Kind::Bytes) && agrees(Kind::Bfloat16)
    });
    is_allowed("amx") && *WORKS
}

#[allow(unused_unsafe)]
fn is_present() -> bool {
    // SAFETY: a CPU with AVX-512 has this leaf. Older compilers take the intrinsic as unsafe.
    unsafe { __cpuid_count(7, 0) }.edx & FEATURES == FEATURES
}

/// Linux saves a process's tiles only once it has asked, and refuses if it does not support them.
#[cfg(target_os = "linux")]
fn request_permission() -> bool {
    const ARCH_PRCTL: usize = 158;
    const ARCH_REQ_XCOMP_PERM: usize = 0x1023;
    const XFEATURE_XTILEDATA: usize = 18;
    let status: usize;
    // SAFETY: this system call touches none of our memory.
    unsafe {
        asm!("syscall", inout("rax") ARCH_PRCTL => status, in("rdi") ARCH_REQ_XCOMP_PERM,
            in("rsi") XFEATURE_XTILEDATA, out("rcx") _, out("r11") _, options(nostack));
    }
    status == 0
}

#[cfg(not(target_os = "linux"))]
fn request_permission() -> bool {
    false
}

/// The operand of `ldtilecfg`.
#[repr(C, align(64))]
struct Configuration {
    palette: u8,
    reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

/// While it lives, this thread's eight tiles are square.
pub struct Amx(());

impl TileUnit for Amx {
    unsafe fn start() -> Self {
        let mut shapes =
            Configuration { palette: 1, reserved: [0; 15], row_bytes: [0; 16], rows: [0; 16] };
        shapes.row_bytes[..8].fill((SIDE * size_of::<f32>()) as u16);
        shapes.rows[..8].fill(SIDE as u8);
        // SAFETY: the caller's promise. The compiler keeps nothing in tiles.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &shapes, options(nostack, readonly)) };
        Self(())
    }

    #[inline(always)]
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, step: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!("tileloadd tmm{}, [{} + {} * 1]", const TILE, in(reg) from, in(reg) step,
                options(nostack, readonly));
        }
    }

    #[inline(always)]
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, step: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!("tilestored [{} + {} * 1], tmm{}", in(reg) to, in(reg) step, const TILE,
                options(nostack));
        }
    }

    #[inline(always)]
    fn add_products<const SUMS: usize, const DATA: usize, const WEIGHTS: usize>(
        &mut self,
        kind: Kind,
    ) {
        // SAFETY: the tiles are configured, and no memory is touched.
        unsafe {
            match kind {
                Kind::Bytes => asm!("tdpbusd tmm{}, tmm{}, tmm{}", const SUMS, const DATA,
                    const WEIGHTS, options(nostack, nomem)),
                Kind::Bfloat16 => asm!("tdpbf16ps tmm{}, tmm{}, tmm{}", const SUMS, const DATA,
                    const WEIGHTS, options(nostack, nomem)),
            }
        }
    }
}

impl Drop for Amx {
    /// The system then has no tiles to save for this thread.
    fn drop(&mut self) {
        // SAFETY: the CPU has the instruction.
        unsafe { asm!("tilerelease", options(nostack, nomem)) };
    }
}
