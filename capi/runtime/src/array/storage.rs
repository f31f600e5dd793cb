use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Mutex, RwLock};
use remx_abi::{Device, Object};

use super::deferred_error::ErrorSlot;
use super::derived::Derived;
use super::snapshot::Snapshots;
use super::sparse::Sparse;
use crate::device::Memory;

/// The memory of an array and of its views.
pub(crate) struct Storage {
    pub memory: Memory,
    pub bytes: usize,
    pub device: Device,
    /// Held to read or write the memory. Take several in the order of their addresses.
    pub access: RwLock<()>,
    /// Why the contents are not valid, until that has been raised.
    pub failure: ErrorSlot,
    /// State that a kernel hands to its backward pass.
    pub attachment: Mutex<Option<Arc<Object>>>,
    pub derived: Derived,
    pub snapshots: Snapshots,
    /// Whether something outside the engine has its address, and can write unseen.
    pub is_exposed: AtomicBool,
    /// While kernels are timed, the one that last wrote it.
    pub maker: AtomicU64,
    /// Where a sparse array has its elements. Its memory is then empty.
    pub sparse: Option<Box<Sparse>>,
}

impl Storage {
    pub fn new(memory: Memory, bytes: usize, device: Device) -> Self {
        let (access, attachment, derived, snapshots) = Default::default();
        let (failure, is_exposed) = (ErrorSlot::new(memory.is_filled()), memory.is_shared().into());
        Self {
            memory,
            bytes,
            device,
            access,
            failure,
            attachment,
            derived,
            snapshots,
            is_exposed,
            maker: 0.into(),
            sparse: None,
        }
    }
}
