//! The register that has a thread's floating-point mode.

pub use imp::{FLUSH, mode, set_mode};

#[cfg(target_arch = "x86_64")]
mod imp {
    use std::arch::asm;

    /// MXCSR's bits for results (FTZ) and for operands (DAZ).
    pub const FLUSH: usize = 1 << 15 | 1 << 6;

    pub fn mode() -> usize {
        let mut mode = 0u32;
        // SAFETY: it writes only that variable.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode as usize
    }

    pub unsafe fn set_mode(mode: usize) {
        // SAFETY: the caller's promise.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod imp {
    use std::arch::asm;

    /// FPCR's bit FZ, for both results and operands.
    pub const FLUSH: usize = 1 << 24;

    pub fn mode() -> usize {
        let mode;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub unsafe fn set_mode(mode: usize) {
        // SAFETY: the caller's promise.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod imp {
    pub const FLUSH: usize = 0;

    pub fn mode() -> usize {
        0
    }

    pub unsafe fn set_mode(_: usize) {}
}
