use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use remx_abi::{Device, Object};

use super::derived::Derived;
use super::memory::Memory;
use super::sparse::Sparse;
use crate::engine::Spoilage;

/// The memory of an array and of its views.
pub(crate) struct Storage {
    pub memory: Memory,
    pub bytes: usize,
    pub device: Device,
    /// Held to read or write the memory. Take several in the order of their addresses.
    pub access: RwLock<()>,
    /// Why the contents are not valid, until that has been raised.
    pub failure: Spoilage,
    /// State that a kernel hands to its backward pass.
    pub attachment: Mutex<Option<Arc<Object>>>,
    pub derived: Derived,
    /// Where a sparse array has its elements. Its memory is then empty.
    pub sparse: Option<Box<Sparse>>,
}

impl Storage {
    pub fn new(memory: Memory, bytes: usize, device: Device) -> Self {
        let (access, failure, attachment) = Default::default();
        let derived = Derived::new(memory.is_shared());
        Self { memory, bytes, device, access, failure, attachment, derived, sparse: None }
    }
}
