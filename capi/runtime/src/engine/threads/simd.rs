//! The floating-point mode of a worker.

/// A new thread inherits the mode of the one that starts it, which may be in a kernel that flushes
/// subnormal numbers.
pub(super) fn use_default_mode() {
    // SAFETY: this is the mode that the compiler assumes.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &0x1f80u32, options(nostack, readonly));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("msr fpcr, xzr", options(nostack, nomem));
    }
}
