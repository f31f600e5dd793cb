//! The allocators behind `OpResource`.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};

use remx_sdk::gpu::{self, Buffer};
use remx_sdk::{Device, Result, error};

use crate::entry_points::Object;
use crate::exceptions::throw;

/// Aligned for any vector instruction.
#[repr(align(64))]
struct Line {
    _bytes: [u8; 64],
}

/// The memory that one call asks for. Each request gets a block of its own, until the call ends.
pub struct Workspace {
    blocks: Mutex<Vec<Vec<Line>>>,
    buffers: Mutex<Vec<Buffer>>,
    gpu: Option<Device>,
    /// Null on the CPU.
    pub stream: Object,
}

impl Workspace {
    pub fn new(gpu: Option<Device>) -> Result<Self> {
        let stream = gpu.map_or(Ok(std::ptr::null_mut()), gpu::stream)?;
        Ok(Self { blocks: Mutex::default(), buffers: Mutex::default(), gpu, stream })
    }

    fn allocate_on_gpu(&self, size: c_int) -> Result<Object> {
        let gpu = self.gpu.ok_or_else(|| error!("alloc_gpu is not available on the CPU"))?;
        let bytes = size.try_into().map_err(|_| error!("alloc_gpu cannot provide {size} bytes"))?;
        let buffer = Buffer::new(bytes, gpu)?;
        let data = buffer.data().cast();
        self.buffers.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
        Ok(data)
    }

    fn allocate(&self, size: c_int) -> Result<Object> {
        let refusal = || error!("alloc_cpu cannot provide {size} bytes");
        let lines = usize::try_from(size).map_err(|_| refusal())?.div_ceil(size_of::<Line>());
        let mut block = Vec::<Line>::new();
        block.try_reserve_exact(lines).map_err(|_| refusal())?;
        let data = block.as_mut_ptr().cast();
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner).push(block);
        Ok(data)
    }
}

/// # Safety
/// `workspace` must point to a [`Workspace`].
pub unsafe extern "C-unwind" fn allocate_cpu(workspace: *const c_void, size: c_int) -> Object {
    // SAFETY: the caller's promise.
    let workspace = unsafe { &*workspace.cast::<Workspace>() };
    workspace.allocate(size).unwrap_or_else(|error| throw(error))
}

/// # Safety
/// As for [`allocate_cpu`].
pub unsafe extern "C-unwind" fn allocate_gpu(workspace: *const c_void, size: c_int) -> Object {
    // SAFETY: the caller's promise.
    let workspace = unsafe { &*workspace.cast::<Workspace>() };
    workspace.allocate_on_gpu(size).unwrap_or_else(|error| throw(error))
}
