//! Moving data between the caches and memory. An address is only a hint, so it need not be valid.

/// The values in one cache line.
const LINE: usize = 16;

/// Asks for the line at `address` to be brought into the second-level cache.
#[inline(always)]
pub fn hint(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every aarch64 CPU has the instruction, and it never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags))
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// [`hint`] for `len` values, which are too few for the hardware's prefetcher to notice.
#[inline]
pub fn hint_all(start: *const f32, len: usize) {
    (0..len).step_by(LINE).for_each(|at| hint(start.wrapping_add(at)));
}

/// Asks for the line at `address` to be taken from other cores, because it will be written.
#[inline(always)]
pub fn hint_write(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it never faults, and a CPU that lacks it does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags))
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every aarch64 CPU has the instruction, and it never faults.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags))
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Makes what this thread has [streamed](super::Vector::stream) visible to others.
#[inline]
pub fn store_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}
