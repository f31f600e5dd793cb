//! What a plugin implements to provide GPUs.

use std::ffi::c_void;

pub use remx_abi::{Address, Launch};
use remx_abi::{Device, Result, bail};

/// Offer one with [`Offers::gpu_backend`](crate::Offers::gpu_backend).
///
/// Each GPU has one stream, which runs all that is queued on it in order.
///
/// # Safety
/// The host trusts it with memory. A block from `allocate` must have that many bytes, overlap no other
/// and stay valid while its `Memory` lives; `copy` and `zero` must touch only what they are given; and
/// once `wait` has returned, no earlier work may still use the host's memory.
#[allow(unused_variables)]
pub unsafe trait Backend: 'static {
    /// Frees a block when it is dropped, which can be while work on it is still queued.
    type Memory: Send + Sync;
    type Event: Send + Sync;
    type Module: Send + Sync;
    type Recording: Send + Sync;

    /// Whether there is a driver. Asking must not start it.
    fn is_installed() -> bool;

    /// The error says why no GPU can be used.
    fn count() -> Result<usize>;

    /// The bytes that are free, and all of them.
    fn memory(gpu: i32) -> Result<[u64; 2]>;

    /// On a GPU, or pinned. It is aligned to 256 bytes.
    fn allocate(bytes: usize, device: Device) -> Result<(*mut u8, Self::Memory)>;

    /// Gives the memory that it keeps for reuse back to the driver.
    fn release_idle(gpu: i32) -> Result<()> {
        Ok(())
    }

    /// Queues a copy on the GPU of `to`, or else of `from`. A source in host memory must have been
    /// read when this returns, unless it is pinned.
    ///
    /// # Safety
    /// Both must have that many bytes, and not overlap.
    unsafe fn copy(from: Address, to: Address, bytes: usize) -> Result<()>;

    /// # Safety
    /// There must be that many bytes.
    unsafe fn zero(start: Address, bytes: usize) -> Result<()>;

    /// The driver's own stream. It also makes that GPU this thread's current one.
    fn stream(gpu: i32) -> Result<*mut c_void> {
        bail!("this GPU backend lends no stream")
    }

    /// An event that happens when all that is queued so far has run.
    fn record(gpu: i32) -> Result<Self::Event>;

    fn wait(event: &Self::Event) -> Result<()>;

    /// Makes what is queued from now on wait for the event.
    fn follow(gpu: i32, event: &Self::Event) -> Result<()>;

    /// Returns, once, an error of a kernel that has run.
    fn take_fault(gpu: i32) -> Result<()>;

    /// `exports` names the kernels that are not `extern "C"`.
    fn compile(source: &str, options: &[&str], exports: &[&str]) -> Result<Self::Module> {
        bail!("this GPU backend compiles no source")
    }

    /// # Safety
    /// The arguments must be those of the kernel.
    unsafe fn launch(module: &Self::Module, launch: &Launch) -> Result<()> {
        bail!("this GPU backend compiles no source")
    }

    /// From now on, what this thread queues is recorded and does not run.
    fn begin_capture(gpu: i32) -> Result<()> {
        bail!("this GPU backend records no work")
    }

    /// The recording must keep the memory that was allocated and dropped meanwhile.
    fn end_capture(gpu: i32) -> Result<Self::Recording> {
        bail!("this GPU backend records no work")
    }

    /// # Safety
    /// All other memory that the recorded work uses must still be allocated.
    unsafe fn replay(recording: &Self::Recording) -> Result<()> {
        bail!("this GPU backend records no work")
    }
}
