//! Devices and their memory.

pub mod gpu;
mod memory;

pub use memory::release_idle_memory;
pub(crate) use memory::{Memory, Segment, forget_parents_pool, keep_fewer_idle_blocks};
use remx_abi::{Device, DeviceKind, Result, bail};

/// Refuses a device that nothing can compute on.
pub fn check_device(device: Device) -> Result<()> {
    match device.kind {
        DeviceKind::CPU | DeviceKind::CPU_PINNED | DeviceKind::CPU_SHARED => Ok(()),
        DeviceKind::GPU => gpu::open(device.id).map(drop),
        DeviceKind(code) => bail!("{code} is not the code of a device type"),
    }
}
