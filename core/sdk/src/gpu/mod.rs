//! Kernels for GPUs, written in CUDA C++ and compiled at run time.
//!
//! A [`Kernel`](crate::kernel::Kernel) whose `DEVICE` is `GPU` gets all operands on one GPU, through
//! [`Call::raw`](crate::Call::raw). It queues its work and returns, and must fill every wanted output.

pub mod backend;

use std::ffi::c_void;
use std::sync::OnceLock;

use remx_abi::{
    Address, Block, Device, DeviceRef, Launch, NamedTable, Object, RStr, Result, error,
};

use crate::host::host;

fn backend() -> Result<DeviceRef> {
    static OPENED: OnceLock<DeviceRef> = OnceLock::new();
    if let Some(&table) = OPENED.get() {
        return Ok(table);
    }
    let offer = host().and_then(|host| host.find()(DeviceRef::NAME.into(), "gpu".into()).into());
    let offer: remx_abi::Offer = offer.ok_or_else(|| error!("no loaded plugin provides GPUs"))?;
    let table = offer.table.open()?;
    Ok(*OPENED.get_or_init(|| table))
}

/// The `CUstream` on which all work of a GPU is queued. That GPU becomes this thread's current one.
pub fn stream(device: Device) -> Result<*mut c_void> {
    backend()?.stream()(device.id).into()
}

/// Queues the zeroing of some bytes on a GPU.
///
/// # Safety
/// They must be the caller's to write.
pub unsafe fn zero(data: *mut u8, bytes: usize, device: Device) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { backend()?.zero()(Address { data, device }, bytes) }.into()
}

/// Scratch memory on a GPU. It may be dropped as soon as the work on it has been queued.
pub struct Buffer(Block);

// SAFETY: it owns its memory, and hands out only a raw pointer.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(bytes: usize, device: Device) -> Result<Self> {
        backend()?.allocate()(bytes, device).into_result().map(Self)
    }

    pub fn data(&self) -> *mut u8 {
        self.0.data
    }
}

/// How many blocks and threads run a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
}

impl Grid {
    /// For a kernel that loops over `count` elements in steps of `gridDim.x * blockDim.x`.
    pub fn covering(count: usize) -> Self {
        let blocks = count.div_ceil(256).clamp(1, 1 << 20) as u32;
        Self { blocks: [blocks, 1, 1], threads: [256, 1, 1], shared_bytes: 0 }
    }
}

/// The value of one of a kernel's parameters: a number, a pointer or a `repr(C)` struct.
pub trait Argument {
    fn address(&self) -> *const c_void;
}

impl<T: Copy> Argument for T {
    fn address(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }
}

/// Compiled source. The result is cached on disk.
pub struct Module(Object);

impl Module {
    /// The kernels must be `extern "C"`.
    pub fn compile(source: &str) -> Result<Self> {
        let none: &[RStr] = &[];
        backend()?.compile()(source.into(), none.into(), none.into()).into_result().map(Self)
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// The arguments must have the types of its parameters, and it must stay within their memory.
    pub unsafe fn launch(
        &self,
        kernel: &str,
        device: Device,
        grid: Grid,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let addresses: Vec<_> = arguments.iter().map(|&value| Argument::address(value)).collect();
        let launch = Launch {
            gpu: device.id,
            kernel: kernel.into(),
            grid: grid.blocks,
            block: grid.threads,
            shared_bytes: grid.shared_bytes,
            arguments: addresses[..].into(),
        };
        // SAFETY: this backend made the module, and the caller vouches for the rest.
        unsafe { backend()?.launch()(&self.0, &launch) }.into()
    }
}
